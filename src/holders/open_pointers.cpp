#include "holders/open_pointers.h"

#include <algorithm>

#include "base/heap_census.h"

namespace heapspy {

bool OpenPointers::add(OpenPointer pointer, Target target, std::uint64_t size) {
  constexpr std::uint64_t longest_header = 8 * word_size;
  constexpr std::uint64_t largest_with_links = 64 << 10;
  const bool may_be_link = pointer.link() != nullptr && size <= largest_with_links &&
                           pointer.offset + pointer.link()->size <= size;
  if (pointer.offset > longest_header && !may_be_link) return false;
  pointer.size_class = size_class_of(size);
  if (latest_ == Group::none || (*this)[latest_] != pointer) {
    auto known = ids_.find(pointer);
    if (known == ids_.end()) {
      if (groups_.size() == UINT16_MAX) return false;
      known = ids_.emplace(pointer, static_cast<Group>(groups_.size())).first;
      groups_.push_back({pointer});
    }
    latest_ = known->second;
  }
  Waiting& group = groups_[raw(latest_)];
  if (group.targets.empty()) waiting_.at(pointer.link() != nullptr ? 1 : 0).push_back(latest_);
  ++group.ever;
  group.targets.push_back(target);
  group.bytes += size;
  return true;
}

std::vector<OpenPointers::Group> OpenPointers::take_waiting(bool with_link) {
  std::vector<Group>& waiting = waiting_.at(with_link ? 1 : 0);
  std::ranges::sort(waiting, std::greater(),
                    [&](Group group) { return std::pair(groups_[raw(group)].bytes, group); });
  return std::exchange(waiting, {});
}

std::optional<OpenPointers::Group> OpenPointers::usual_size_of(Group group) const {
  constexpr std::uint64_t far_more = 8;
  OpenPointer smaller = (*this)[group];
  --smaller.size_class;
  const auto found = ids_.find(smaller);
  const bool is_usual = found != ids_.end() &&
                        groups_[raw(found->second)].ever >= far_more * groups_[raw(group)].ever;
  return is_usual ? std::optional(found->second) : std::nullopt;
}

std::vector<OpenPointers::Target> OpenPointers::take_targets(Group group) {
  groups_[raw(group)].bytes = 0;
  return std::exchange(groups_[raw(group)].targets, {});
}

}  // namespace heapspy
