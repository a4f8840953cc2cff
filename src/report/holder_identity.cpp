#include "report/holder_identity.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace heapspy {
namespace {

// FNV-1a, which can go on from a parent's hash. A branch's name lacks the "->" or "." before it.
constexpr std::uint64_t hash_of_nothing = 0xcbf29ce484222325;

std::uint64_t hash_letters(std::string_view text, std::uint64_t hash) {
  for (const char letter : text) {
    if (std::string_view(" ->.").find(letter) == std::string_view::npos)
      hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  }
  return hash;
}

}  // namespace

HolderTree::HolderTree(const Report::Scan& scan) {
  // No scan makes a deeper tree. A file that has one must not cost time by the square of that.
  constexpr std::uint32_t deepest = 64;
  if (scan.holder_tree) branches_ = *scan.holder_tree;
  std::vector<std::uint64_t> hashes;
  std::vector<std::uint32_t> depths;
  for (Id id = 0; id < size(); ++id) {
    const HolderBranch& branch = branches_[id];
    std::optional<Id> parent = branch.parent < id ? branch.parent : std::nullopt;
    if (parent && depths[*parent] == deepest) parent = parents_[*parent];
    parents_.push_back(parent);
    depths.push_back(parent ? depths[*parent] + 1 : 0);
    hashes.push_back(hash_letters(branch.path.value_or(branch.name),
                                  parent && !branch.path ? hashes[*parent] : hash_of_nothing));
    by_letters_.try_emplace(hashes.back(), id);
  }
}

bool HolderTree::is_remainder(Id id) const {
  return !parents_[id] && !branches_[id].path && branches_[id].name == "smaller holders";
}

std::string HolderTree::step_of(Id id) const {
  const std::string step = branches_[id].id.value_or(branches_[id].name);
  return parents_[id] ? step : without_thread_id(step);
}

std::string HolderTree::path_of(Id id) const {
  const HolderBranch& branch = branches_[id];
  const std::optional<Id> parent = parents_[id];
  if (branch.path || !parent) return branch.path.value_or(branch.name);
  return path_of(*parent) + (branch.name.starts_with('[') ? "" : ".") + branch.name;
}

std::optional<HolderTree::Id> HolderTree::branch_of(const Holder& holder) const {
  if (holder.branch && *holder.branch < size()) return holder.branch;
  const auto found = by_letters_.find(hash_letters(holder.path, hash_of_nothing));
  return found != by_letters_.end() ? std::optional(found->second) : std::nullopt;
}

std::string without_thread_id(const std::string& path) {
  for (const auto& [kind, words] : {std::pair(RootKind::stack, "a thread's stack"),
                                    {RootKind::registers, "a thread's registers"},
                                    {RootKind::thread_local_data, "thread-local data"}}) {
    std::string lead = root_words(kind, 0);
    lead.pop_back();
    if (!path.starts_with(lead)) continue;
    return words +
           path.substr(std::min(path.find_first_not_of("0123456789", lead.size()), path.size()));
  }
  return path;
}

}  // namespace heapspy
