#include "analysis/global_names.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "base/text.h"
#include "report/holder_identity.h"
#include "report/phrases.h"

namespace heapspy {
namespace {

// Moves each branch that has only an address to a root with its symbol's name.
class GlobalRegrouper {
 public:
  GlobalRegrouper(const Report::Scan& scan, const VariableNamer& name_at) : old_(scan) {
    for (Id id = 0; id < old_.size(); ++id) {
      const HolderBranch& branch = old_[id];
      const auto name =
          branch.address && branch.build_id
              ? name_at({branch.module.value_or(""), *branch.build_id}, *branch.address)
              : std::nullopt;
      name ? add_symbol(id, *name) : add_branch(id);
    }
    drop_emptied_roots();
  }

  bool has_named_any() const { return !symbols_under_.empty(); }
  const std::vector<HolderBranch>& tree() const { return tree_; }

  std::vector<Holder> regroup(const std::vector<Holder>& holders) const {
    std::vector<Holder> result;
    std::map<Id, std::size_t> at_branch;
    const auto add = [&](Holder holder) {
      if (holder.bytes() == 0) return;
      if (const auto branch = holder.branch) {
        const auto [same, is_new] = at_branch.try_emplace(*branch, result.size());
        if (!is_new) return join(result[same->second], holder);
      }
      result.push_back(std::move(holder));
    };
    for (Holder holder : holders) {
      const auto branch = old_.branch_of(holder);
      if (holder.shared_with) rename(*holder.shared_with);
      for (HolderUser& user : holder.used_by) rename(user.path);
      holder.branch = branch ? new_id_[*branch] : std::nullopt;
      if (branch && moves_[*branch]) {
        rename(holder.path);
        holder.named = true;
      }
      const auto symbols = branch ? symbols_under_.find(*branch) : symbols_under_.end();
      if (symbols != symbols_under_.end()) {
        const Holder whole = holder;
        for (const auto& [root, size] : symbols->second) add(split_off(whole, root, size, holder));
      }
      add(std::move(holder));
    }
    std::ranges::stable_sort(result, std::greater(), &Holder::bytes);
    return result;
  }

 private:
  using Id = HolderTree::Id;
  struct Size {
    std::uint64_t bytes = 0;
    std::uint64_t blocks = 0;
  };
  // Where a branch's bytes came from and went to.
  struct Move {
    Id old_root;
    Id new_root;
  };

  void put(Id id, HolderBranch branch, std::optional<Move> move) {
    Id place = static_cast<Id>(tree_.size());
    if (move) place = moved_.try_emplace({branch.parent, branch.name}, place).first->second;
    if (place == tree_.size()) {
      tree_.push_back(std::move(branch));
    } else {
      if (tree_[place].type != branch.type) tree_[place].type.clear();
      tree_[place].bytes += branch.bytes;
      tree_[place].blocks += branch.blocks;
    }
    new_id_.emplace_back(place);
    moves_.push_back(move);
    if (!move) return;
    if (!tree_[place].parent) moves_.back() = move = Move{move->old_root, place};
    new_paths_[old_.path_of(id)] = tree_[place].path.value_or("");
    Size& size = symbols_under_[move->old_root][move->new_root];
    size.bytes += old_[id].bytes;
    size.blocks += old_[id].blocks;
  }

  void add_symbol(Id id, const std::string& name) {
    const HolderBranch& place = old_[id];
    put(id,
        {.name = name,
         .type = place.type,
         .blocks = place.blocks,
         .bytes = place.bytes,
         .path = name},
        Move{old_.parent_of(id).value_or(id), 0});
  }

  void add_branch(Id id) {
    HolderBranch branch = old_[id];
    const auto parent = old_.parent_of(id);
    branch.parent = parent ? new_id_[*parent] : std::nullopt;
    const std::optional<Move> move = parent ? moves_[*parent] : std::nullopt;
    if (move && parent) {
      const std::string above = old_.path_of(*parent);
      std::string path = old_.path_of(id);
      if (path.starts_with(above))
        branch.path = path.replace(0, above.size(), new_paths_.at(above));
    }
    put(id, std::move(branch), move);
  }

  void drop_emptied_roots() {
    std::vector<bool> is_needed(tree_.size(), true);
    for (const auto& [root, symbols] : symbols_under_) {
      if (const auto place = new_id_[root]; place && !moves_[root])
        is_needed[*place] = tree_[*place].bytes > 0;
    }
    for (const HolderBranch& branch : tree_) {
      if (branch.parent) is_needed[*branch.parent] = true;
    }
    for (HolderBranch& branch : std::exchange(tree_, {})) {
      const bool is_kept = is_needed[final_id_.size()];
      final_id_.push_back(is_kept ? std::optional<Id>(tree_.size()) : std::nullopt);
      if (branch.parent) branch.parent = final_id_[*branch.parent];
      if (is_kept) tree_.push_back(std::move(branch));
    }
    for (std::optional<Id>& id : new_id_) id = final_id_[id.value_or(0)];
  }

  void rename(std::string& path) const {
    if (const auto found = new_paths_.find(path); found != new_paths_.end()) path = found->second;
  }

  // The report does not say which of the globals shares or reaches what, so each gets its share of
  // the whole's range, and is as well or as badly known.
  Holder split_off(const Holder& whole, Id root, Size size, Holder& rest) const {
    const std::uint64_t bytes = std::min(size.bytes, rest.bytes());
    const auto take = [&](std::uint64_t of_whole, std::uint64_t& from, std::uint64_t most) {
      const long double share = static_cast<long double>(bytes) /
                                static_cast<long double>(std::max<std::uint64_t>(whole.bytes(), 1));
      const std::uint64_t part =
          std::min({static_cast<std::uint64_t>(std::ceil(share * of_whole)), from, most});
      from -= part;
      return part;
    };
    const HolderBranch& branch = tree_[final_id_[root].value_or(0)];
    Holder part{.path = branch.name,
                .type = branch.type,
                .blocks = std::min(size.blocks, rest.blocks),
                .certain = whole.certain,
                .named = true,
                .branch = final_id_[root]};
    rest.blocks -= part.blocks;
    if (rest.shared_bytes) {
      part.shared_bytes = take(whole.shared_bytes.value_or(0), *rest.shared_bytes, bytes);
      part.shared_with = whole.shared_with;
    }
    part.retained_bytes = std::min(bytes - part.shared_bytes.value_or(0), rest.retained_bytes);
    rest.retained_bytes -= part.retained_bytes;
    if (rest.reachable_bytes)
      part.reachable_bytes =
          take(whole.reachable_bytes.value_or(0), *rest.reachable_bytes, UINT64_MAX);
    rest.entries.reset();
    return part;
  }

  static void join(Holder& total, const Holder& part) {
    if (total.reachable_bytes || part.reachable_bytes) {
      total.reachable_bytes = total.reachable_bytes.value_or(total.bytes()) +
                              part.reachable_bytes.value_or(part.bytes());
    }
    if (part.shared_bytes) total.shared_bytes = total.shared_bytes.value_or(0) + *part.shared_bytes;
    total.blocks += part.blocks;
    total.retained_bytes += part.retained_bytes;
    total.certain &= part.certain;
    total.entries.reset();
  }

  const HolderTree old_;
  std::vector<HolderBranch> tree_;
  std::map<std::pair<std::optional<Id>, std::string>, Id> moved_;
  std::vector<std::optional<Id>> final_id_;  // Once the emptied roots are gone.
  // These two go by the branches of the old tree.
  std::vector<std::optional<Id>> new_id_;
  std::vector<std::optional<Move>> moves_;
  std::map<std::string, std::string> new_paths_;
  std::map<Id, std::map<Id, Size>> symbols_under_;  // By old root, and then by new.
};

// A watch saves a global without a symbol as its module and address, such as "prog+0x4040".
void name_root(Report::Site& site, const std::multimap<std::string, Report::Module>& modules,
               const VariableNamer& name_at) {
  if (!site.holder_path || !site.holder_path->variable) return;
  std::string& variable = *site.holder_path->variable;
  const std::size_t plus = variable.rfind("+0x");
  if (plus == std::string::npos || modules.count(variable.substr(0, plus)) != 1) return;
  const auto address = parse_integer<std::uint64_t>(variable.substr(plus + 3), 16);
  const auto name =
      address ? name_at(modules.find(variable.substr(0, plus))->second, *address) : std::nullopt;
  if (!name) return;
  variable = *name;
  site.held_by = holder_words(*site.holder_path);
  if (!site.holder_type) site.holder = *name;
}

}  // namespace

void name_globals(Report& report, const VariableNamer& name_at) {
  for (Report::Process& process : report.processes) {
    if (!process.scan || !process.scan->holders) continue;
    const GlobalRegrouper regrouper(*process.scan, name_at);
    if (!regrouper.has_named_any()) continue;
    process.scan->holders = regrouper.regroup(*process.scan->holders);
    process.scan->holder_tree = regrouper.tree();
  }
  std::multimap<std::string, Report::Module> modules;
  for (const Report::Module& module : report.modules.value_or(std::vector<Report::Module>()))
    modules.emplace(base_name(module.path), module);
  for (Report::Site& site : report.sites) name_root(site, modules, name_at);
}

}  // namespace heapspy
