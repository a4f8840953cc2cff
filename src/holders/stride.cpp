#include "holders/stride.h"

#include <algorithm>
#include <vector>

namespace heapspy {

std::optional<std::size_t> find_period(const std::bitset<stride_words>& is_pointer) {
  constexpr std::size_t least_repeats = 8;
  constexpr double least_share = 0.75;
  if (is_pointer.count() < 2 * least_repeats) return std::nullopt;
  std::size_t first = 0;
  std::size_t last = stride_words - 1;
  while (!is_pointer[first]) ++first;
  while (!is_pointer[last]) --last;
  std::vector<double> shares;
  std::size_t with_room = is_pointer.count();  // Those that are that far before the last.
  for (std::size_t distance = 1; distance * least_repeats <= last - first; ++distance) {
    with_room -= is_pointer[last - distance + 1] ? 1 : 0;
    shares.push_back(static_cast<double>((is_pointer & (is_pointer >> distance)).count()) /
                     static_cast<double>(with_room));
  }
  const double best = shares.empty() ? 0 : std::ranges::max(shares);
  if (best < least_share) return std::nullopt;
  const std::size_t period =
      std::ranges::find_if(shares, [&](double share) { return share >= 0.9 * best; }) -
      shares.begin() + 1;
  // An array of pointers has no slots to speak of.
  return period > 1 ? std::optional(period) : std::nullopt;
}

}  // namespace heapspy
