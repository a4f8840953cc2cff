#include "holders/owners.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <functional>
#include <string>

namespace heapspy {

// A step's id, where it has one, is the same for every thread.
Owners::Owners(const HeapModel& model, const HolderSizes* earlier)
    : tree_(model.tree), summary_(model.summary), ids_(tree_.size()), owners_(tree_.size()) {
  for (Id id = 1; id < tree_.size(); ++id) {
    const RouteStep& step = tree_[id].step;
    const std::string& name = model.graph.text(step.id != Name::none ? step.id : step.text);
    ids_[id] = HolderId{
        std::hash<std::string>()(std::to_string(raw(ids_[tree_[id].parent])) + ' ' + name)};
    owners_[id] = find_owner(id);
    if (step.is_garbage) garbage_ = ids_[owners_[id]];
  }
  if (earlier != nullptr) measure_changes(*earlier);
}

Owners::Id Owners::find_owner(Id branch) const {
  const Id holder = summary_.holding_branch(branch);
  const PathTree::Branch& found = tree_[holder];
  // A script may make ever more attributes, each of which holds a little.
  constexpr std::uint64_t many = 4;
  if (found.step.is_hidden && found.nodes > many && found.parent != PathTree::top)
    return found.parent;
  // A thread's stack holds unrelated things, so each of those is an owner.
  if (found.step.kind != RouteStep::Kind::nameless_root || found.step.is_internal) return holder;
  while (tree_[branch].depth > 2) branch = tree_[branch].parent;
  return branch;
}

HolderSizes Owners::sizes() const {
  HolderSizes sizes;
  for (Id id = 1; id < tree_.size(); ++id)
    sizes[ids_[id]] += static_cast<std::int64_t>(tree_[id].bytes);
  return sizes;
}

// A guessed step is named after the size of its block, so it changes when an array is enlarged. A
// branch that is new therefore counts for no more than its parent has grown by, and one that has
// gone counts against its parent.
void Owners::measure_changes(const HolderSizes& earlier) {
  HolderSizes below = sizes();
  for (auto& [id, bytes] : below) bytes -= earlier.contains(id) ? earlier.at(id) : 0;
  std::vector<Id> distinct;
  absl::flat_hash_set<HolderId> seen;
  for (Id id = 1; id < tree_.size(); ++id) {
    if (seen.insert(ids_[id]).second) distinct.push_back(id);
  }
  HolderSizes own;
  for (const Id id : distinct) {
    std::int64_t& change = below.at(ids_[id]);
    const Id parent = tree_[id].parent;
    if (!earlier.contains(ids_[id]) && parent != PathTree::top)
      change = std::min(change, std::max<std::int64_t>(below.at(ids_[parent]), 0));
    own[ids_[id]] += change;
    own[ids_[parent]] -= change;
  }
  for (const Id id : distinct) {
    Change& change = changes_[ids_[owners_[id]]];
    const std::int64_t bytes = own.at(ids_[id]);
    change.bytes += bytes;
    if (bytes <= change.fastest_bytes || tree_[id].own_blocks == 0) continue;
    change.fastest = id;
    change.fastest_bytes = bytes;
  }
}

double Owners::growth_of(HolderId owner) const {
  const auto found = changes_.find(owner);
  return found != changes_.end() ? static_cast<double>(found->second.bytes) : 0;
}

SiteHolder Owners::describe(Id branch) const {
  const Id owner = owners_[branch];
  const bool is_on_stack = tree_[owner].depth > tree_[summary_.holding_branch(branch)].depth;
  SiteHolder holder = summary_.as_holder(is_on_stack ? tree_[owner].parent : owner, branch);
  holder.id = ids_[owner];
  if (const auto found = changes_.find(holder.id); found != changes_.end()) {
    const PathTree::Branch& fastest = tree_[found->second.fastest];
    holder.growth = {
        .bytes = found->second.bytes,
        .block_size = fastest.own_bytes / std::max<std::uint64_t>(fastest.own_blocks, 1),
        .is_certain = !is_on_stack && tree_[owner].guessed_bytes <= tree_[owner].bytes / 50};
  }
  return holder;
}

// Blocks may pass through a bounded queue on their way to a holder that grows, and then it is the
// latter. Garbage is the end of any way, but some of it comes and goes in every program. So it
// counts only if it has grown the most.
Owners::Choice Owners::choose_for(const SampledBytes& bytes_in) const {
  Choice choice;
  double all = 0;
  for (const auto& [branch, bytes] : bytes_in) {
    choice.by_owner[ids_[owners_[branch]]] += bytes;
    all += bytes;
  }
  double most_growth = 0;
  for (const auto& [owner, bytes] : choice.by_owner)
    most_growth = std::max(most_growth, growth_of(owner));
  const auto kept_in = [&](HolderId owner) {
    const double kept = std::min(choice.by_owner.at(owner), growth_of(owner));
    return kept > all / 8 && (owner != garbage_ || growth_of(owner) == most_growth) ? kept : 0;
  };
  const auto fitness = [&](const SampledBytes::value_type& entry) {
    const HolderId owner = ids_[owners_[entry.first]];
    return std::tuple(kept_in(owner) > 0 && owner == garbage_, kept_in(owner),
                      choice.by_owner.at(owner), entry.second);
  };
  choice.branch = std::ranges::max_element(bytes_in, {}, fitness)->first;
  // A script may make ever more variables, too. Then it is the module or object that has them.
  const Id owner = owners_[choice.branch];
  const Id parent = tree_[owner].parent;
  double in_parent = 0;
  for (const auto& [branch, bytes] : bytes_in)
    in_parent += tree_[owners_[branch]].parent == parent ? bytes : 0;
  choice.is_parent = tree_[owner].step.is_python && parent != PathTree::top &&
                     choice.by_owner.at(ids_[owner]) < in_parent / 4;
  choice.is_by_growth = kept_in(ids_[owner]) > 0 && !choice.is_parent;
  return choice;
}

// Moves what a site has added to other holders to its chosen one. Left there, that growth would be
// taken for another bug, without samples. A holder keeps the growth that the samples of its own
// sites account for, and garbage keeps all of its growth.
void Owners::pool_growth(const std::map<std::uint32_t, Choice>& choices) {
  std::map<HolderId, double> own;
  for (const auto& [site, choice] : choices) {
    const HolderId chosen = ids_[owners_[choice.branch]];
    own[chosen] += choice.by_owner.at(chosen);
  }
  for (const auto& [site, choice] : choices) {
    const HolderId chosen = ids_[owners_[choice.branch]];
    for (const auto& [other, sampled] : choice.by_owner) {
      const auto bytes =
          static_cast<std::int64_t>(std::min(sampled, growth_of(other) - own[other]));
      if (!choice.is_by_growth || other == chosen || other == garbage_ || bytes <= 0) continue;
      changes_.at(other).bytes -= bytes;
      changes_.at(chosen).bytes += bytes;
      own[chosen] += static_cast<double>(bytes);
    }
  }
}

std::map<std::uint32_t, SiteHolder> Owners::choose(
    const std::map<std::uint32_t, SampledBytes>& sites) {
  std::map<std::uint32_t, Choice> choices;
  for (const auto& [site, bytes_in] : sites) choices[site] = choose_for(bytes_in);
  pool_growth(choices);
  std::map<std::uint32_t, SiteHolder> holders;
  for (const auto& [site, choice] : choices) {
    const Id parent = tree_[owners_[choice.branch]].parent;
    SiteHolder& holder = holders[site] =
        choice.is_parent ? summary_.as_holder(parent, choice.branch) : describe(choice.branch);
    if (choice.is_parent) holder.id = ids_[parent];
  }
  return holders;
}

std::vector<SiteHolder> Owners::most_grown() const {
  constexpr std::size_t most = 16;
  std::multimap<std::pair<std::int64_t, Id>, Id, std::greater<>> by_growth;
  for (const auto& [id, change] : changes_) {
    if (change.bytes > 0 && change.fastest != PathTree::top)
      by_growth.insert({{change.bytes, change.fastest}, change.fastest});
  }
  std::vector<SiteHolder> holders;
  for (const auto& [order, branch] : by_growth) {
    if (holders.size() < most) holders.push_back(describe(branch));
  }
  return holders;
}

}  // namespace heapspy
