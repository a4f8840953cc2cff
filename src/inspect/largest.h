#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

namespace heapspy {

// Keeps the few items with the most `bytes`, of any number that are offered.
template <typename Item>
class Largest {
 public:
  explicit Largest(std::size_t most) : most_(most) {}

  bool wants(std::uint64_t bytes) const {
    return items_.size() < most_ || bytes > items_.front().bytes;
  }
  void offer(Item item) {
    if (!wants(item.bytes)) return;
    items_.push_back(std::move(item));
    std::ranges::push_heap(items_, std::greater(), &Item::bytes);
    if (items_.size() <= most_) return;
    std::ranges::pop_heap(items_, std::greater(), &Item::bytes);
    items_.pop_back();
  }
  std::vector<Item> sorted() && {
    std::ranges::sort_heap(items_, std::greater(), &Item::bytes);
    return std::move(items_);
  }

 private:
  std::size_t most_;
  std::vector<Item> items_;  // A heap, with the smallest in front.
};

}  // namespace heapspy
