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
  if (group.targets.empty()) waiting_.push_back(latest_);
  group.targets.push_back(target);
  group.bytes += size;
  return true;
}

std::vector<OpenPointers::Group> OpenPointers::take_waiting() {
  std::ranges::sort(waiting_, std::greater(),
                    [&](Group group) { return std::pair(groups_[raw(group)].bytes, group); });
  return std::exchange(waiting_, {});
}

std::vector<OpenPointers::Target> OpenPointers::take_targets(Group group) {
  groups_[raw(group)].bytes = 0;
  return std::exchange(groups_[raw(group)].targets, {});
}

}  // namespace heapspy
