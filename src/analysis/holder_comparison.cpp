#include "analysis/holder_comparison.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "report/holder_identity.h"
#include "report/holder_phrases.h"

namespace heapspy {
namespace {

// The trees of both reports, laid over each other.
class JoinedTrees {
 public:
  JoinedTrees(const Report& older, const Report& newer) {
    std::vector<Unplaced> small;
    for (const auto& [side, report] : {std::pair(before, &older), std::pair(now, &newer)}) {
      for (const Report::Process& process : report->processes) {
        if (process.scan && process.scan->holders) add_scan(side, *process.scan, small);
      }
    }
    add_up();
    add_small_holders(small);
    count_moved();
  }

  bool has_both() const { return reports_[before].has_holders && reports_[now].has_holders; }

  std::vector<Report::SizeChange> changes() const {
    std::vector<Id> chosen;
    choose_below(top, chosen);
    std::vector<Report::SizeChange> changes;
    Report::SizeChange unknown{std::string(unknown_holder)};
    for (const Id id : chosen) {
      const auto& [old, current] = places_[id].sides;
      Report::SizeChange change = change_at(id);
      const bool is_unknown =
          current.is_holder() ? current.is_mostly_unknown() : old.is_mostly_unknown();
      if (is_unknown ||
          (may_have_moved(id, before) && old.bytes <= 2 * reports_[now].unknown_bytes)) {
        unknown.bytes_before += old.bytes;
        unknown.bytes += current.bytes;
        unknown.blocks_before += old.blocks;
        unknown.blocks += current.blocks;
      } else if (is_worth_listing(id, change)) {
        changes.push_back(std::move(change));
      }
    }
    if (unknown.bytes != unknown.bytes_before) changes.push_back(std::move(unknown));
    std::ranges::stable_sort(changes, std::greater(), &Report::SizeChange::growth);
    return changes;
  }

 private:
  using Id = std::size_t;
  static constexpr Id top = 0;
  static constexpr std::size_t before = 0;
  static constexpr std::size_t now = 1;
  // A tree leaves out the branches that have less than this part of it.
  static constexpr std::uint64_t finest_part = 1000;

  // A place in one of the reports, over all its processes.
  struct Side {
    bool is_present = false;
    std::uint64_t own_bytes = 0;  // These include the children that the tree leaves out.
    std::uint64_t bytes = 0;
    std::uint64_t blocks = 0;
    std::uint64_t holder_bytes = 0;  // Of the holders that are exactly here.
    std::uint64_t unknown_bytes = 0;
    bool is_guessed = false;
    bool has_holders_below = false;

    bool is_holder() const { return holder_bytes > 0; }
    bool is_mostly_unknown() const { return unknown_bytes > holder_bytes / 2; }
  };
  struct Place {
    Id parent = top;
    std::map<std::string, Id> children;
    std::string path;
    std::array<Side, 2> sides;
  };
  struct Totals {
    bool has_holders = false;
    std::uint64_t holder_bytes = 0;
    std::uint64_t unknown_bytes = 0;
    std::map<std::string, std::uint64_t> small_holders;  // Too small for the tree.
    std::uint64_t moved_bytes = 0;                       // See may_have_moved.
  };
  struct Unplaced {
    std::size_t side;
    const Holder* holder;
  };

  Id child_of(Id parent, std::string step) {
    const auto [found, is_new] = places_[parent].children.try_emplace(std::move(step), size());
    const Id id = found->second;
    if (is_new) places_.push_back({.parent = parent});
    return id;
  }
  Id size() const { return places_.size(); }

  // The latest spelling is kept, but a thread's id only if all have the same.
  void name(Id id, const std::string& path) {
    std::string& known = places_[id].path;
    known = known.empty() || known == path ? path : without_thread_id(path);
    by_path_.try_emplace(without_thread_id(path), id);
  }

  void mark(Id id, std::size_t side, const Holder& holder) {
    name(id, holder.path);
    places_[id].sides[side].holder_bytes += holder.bytes();
    places_[id].sides[side].unknown_bytes += is_known(holder) ? 0 : holder.bytes();
    while (id != top) {
      id = places_[id].parent;
      places_[id].sides[side].has_holders_below = true;
    }
  }

  void add_scan(std::size_t side, const Report::Scan& scan, std::vector<Unplaced>& small) {
    reports_[side].has_holders = true;
    const HolderTree tree(scan);
    std::vector<Id> ids;
    for (HolderTree::Id branch = 0; branch < tree.size(); ++branch) {
      const auto parent = tree.parent_of(branch);
      const Id id = tree.is_remainder(branch)
                        ? top
                        : child_of(parent ? ids[*parent] : top, tree.step_of(branch));
      ids.push_back(id);
      if (id != top && (tree[branch].path || places_[id].path.empty()))
        name(id, tree.path_of(branch));
      Side& here = places_[id].sides[side];
      here.is_present = true;
      here.own_bytes += tree[branch].bytes;
      here.bytes += tree[branch].bytes;
      here.blocks += tree[branch].blocks;
    }
    if (!scan.holders) return;
    for (const Holder& holder : *scan.holders) {
      reports_[side].holder_bytes += holder.bytes();
      reports_[side].unknown_bytes += is_known(holder) ? 0 : holder.bytes();
      const auto branch = tree.branch_of(holder);
      if (!branch || ids[*branch] == top) {
        small.push_back({side, &holder});
        continue;
      }
      mark(ids[*branch], side, holder);
      places_[ids[*branch]].sides[side].is_guessed |= !holder.certain;
    }
  }

  void add_up() {
    for (Id id = size() - 1; id != top; --id) {
      for (const std::size_t side : {before, now}) {
        Side& above = places_[places_[id].parent].sides[side];
        above.bytes += places_[id].sides[side].bytes;
        above.blocks += places_[id].sides[side].blocks;
      }
    }
  }

  void add_small_holders(std::span<const Unplaced> small) {
    for (const auto& [side, holder] : small) {
      const std::string path = without_thread_id(holder->path);
      const auto known = by_path_.find(path);
      const Id id = known != by_path_.end() ? known->second : child_of(top, path);
      mark(id, side, *holder);
      Side& here = places_[id].sides[side];
      here.is_present = true;
      here.bytes += holder->bytes();
      here.blocks += std::max<std::uint64_t>(holder->blocks, 1);
      reports_[side].small_holders[path] += holder->bytes();
    }
  }

  // A guessed holder that the other report has little of may only go by another name there.
  bool may_have_moved(Id id, std::size_t side) const {
    const Side& here = places_[id].sides[side];
    return here.is_guessed && places_[id].sides[1 - side].bytes < here.bytes / 2;
  }

  void count_moved() {
    for (Id id = 1; id < size(); ++id) {
      for (const std::size_t side : {before, now})
        reports_[side].moved_bytes += may_have_moved(id, side) ? places_[id].sides[side].bytes : 0;
    }
  }

  // Earlier releases had one root "cache" for the statics "users.c: cache" and "rooms.c: cache".
  std::uint64_t bytes_of_namesakes(Id root, std::size_t side) const {
    const std::string& path = places_[root].path;
    const std::size_t colon = path.rfind(": ");
    if (colon == std::string::npos) return 0;
    const auto found = places_[top].children.find(path.substr(colon + 2));
    if (found == places_[top].children.end()) return 0;
    const auto& sides = places_[found->second].sides;
    return sides[1 - side].is_present ? 0 : sides[side].bytes;
  }

  // The most that a place can have in a report that does not list it.
  std::uint64_t bound_at(Id id, std::size_t side) const {
    const Totals& totals = reports_[side];
    const std::uint64_t all = places_[top].sides[side].bytes;
    std::optional<Id> nearest;
    bool is_in_holder = false;
    Id root = id;
    for (Id above = places_[id].parent; above != top; above = places_[above].parent) {
      if (!nearest && places_[above].sides[side].is_present) nearest = above;
      root = above;
      is_in_holder |= places_[above].sides[side].is_holder();
    }
    std::uint64_t bound =
        std::min(all / finest_part, places_[nearest.value_or(top)].sides[side].own_bytes);
    if (!is_in_holder) {
      std::uint64_t unlisted = all - std::min(all, totals.holder_bytes);
      const std::string path = without_thread_id(places_[id].path);
      for (auto inside = totals.small_holders.lower_bound(path);
           inside != totals.small_holders.end() && inside->first.starts_with(path); ++inside)
        unlisted += inside->second;
      bound = std::min(bound, unlisted);
    }
    return nearest ? bound : bound + totals.moved_bytes + bytes_of_namesakes(root, side);
  }

  Report::SizeChange change_at(Id id) const {
    const auto& [old, current] = places_[id].sides;
    return {places_[id].path, old.is_present ? old.bytes : bound_at(id, before),
            current.is_present ? current.bytes : bound_at(id, now), old.blocks, current.blocks};
  }

  bool is_worth_listing(Id id, const Report::SizeChange& change) const {
    const auto& [old, current] = places_[id].sides;
    // What is no holder in either report gains and loses blocks as the trees are cut.
    const std::uint64_t noise =
        old.is_holder() || current.is_holder() ? 0 : places_[top].sides[now].bytes / finest_part;
    return (current.is_present && change.growth() > static_cast<double>(noise)) ||
           (old.is_present && -change.growth() > static_cast<double>(noise));
  }

  void choose_below(Id id, std::vector<Id>& chosen) const {
    for (const auto& [step, child] : places_[id].children) choose(child, chosen);
  }

  // The newer report's holders are preferred, unless they miss how the older one's has changed.
  void choose(Id id, std::vector<Id>& chosen) const {
    const auto& [old, current] = places_[id].sides;
    const bool has_more = current.has_holders_below || (old.has_holders_below && !old.is_holder());
    if (current.is_holder() || !has_more) return chosen.push_back(id);
    const std::size_t first = chosen.size();
    choose_below(id, chosen);
    if (!old.is_holder()) return;
    double explained = 0;
    double moved = 0;
    for (const Id inner : std::span(chosen).subspan(first)) {
      const double growth = change_at(inner).growth();
      if (places_[inner].sides[now].is_holder()) explained += growth;
      if (!places_[inner].sides[now].is_present) moved += std::abs(growth);
    }
    const double growth = change_at(id).growth();
    if (std::abs(growth - explained) + moved <= std::abs(growth) / 4) return;
    chosen.resize(first);
    chosen.push_back(id);
  }

  std::vector<Place> places_ = std::vector<Place>(1);  // Each after its parent.
  std::map<std::string, Id> by_path_;
  std::array<Totals, 2> reports_;
};

}  // namespace

std::optional<std::vector<Report::SizeChange>> compare_holders(const Report& older,
                                                               const Report& newer) {
  const JoinedTrees trees(older, newer);
  return trees.has_both() ? std::optional(trees.changes()) : std::nullopt;
}

}  // namespace heapspy
