#include "drops/shared_values.h"

#include <algorithm>
#include <cstring>
#include <optional>

namespace heapspy {
namespace {

std::optional<std::uint64_t> number_in(const Bytes& block, std::size_t offset, std::size_t width) {
  if (offset + width > block.size()) return std::nullopt;
  std::uint64_t number = 0;
  std::memcpy(&number, &block[offset], width);
  return number;
}

std::optional<std::uint64_t> common_number(std::span<const Bytes> blocks, std::size_t offset,
                                           std::size_t width) {
  const auto first = number_in(blocks.front(), offset, width);
  const auto has_it = [&](const Bytes& block) { return number_in(block, offset, width) == first; };
  return std::ranges::all_of(blocks, has_it) ? first : std::nullopt;
}

}  // namespace

std::vector<DropEvidence::Value> find_shared_values(std::span<const Bytes> kept,
                                                    std::span<const Bytes> freed,
                                                    const std::set<std::int64_t>& count_offsets) {
  constexpr std::size_t fewest_compared = 5;
  constexpr std::uint64_t first_letter = ' ';
  std::vector<DropEvidence::Value> values;
  if (kept.size() < fewest_compared || freed.size() < fewest_compared) return values;
  for (std::uint32_t offset = 0; offset < compared_bytes; ++offset) {
    const auto value = common_number(kept, offset, 1);
    const auto has_it = [&](const Bytes& block) { return number_in(block, offset, 1) == value; };
    const auto freed_value = common_number(freed, offset, 1);
    // The last put need not store its zero.
    const bool is_count =
        value > 0U && count_offsets.contains(offset) && freed_value <= 1U && freed_value;
    if (!value || *value >= first_letter || (!is_count && std::ranges::any_of(freed, has_it)))
      continue;
    std::uint32_t width = 1;
    while (width < word_size && offset % (2 * width) == 0 &&
           common_number(kept, offset, 2 * std::size_t{width}) == value)
      width *= 2;
    values.push_back({.offset = offset,
                      .width = width,
                      .value = static_cast<std::uint32_t>(*value),
                      .blocks = static_cast<std::uint32_t>(kept.size()),
                      .is_count = is_count});
    if (freed_value && *freed_value < first_letter) values.back().freed_value = *freed_value;
  }
  return values;
}

}  // namespace heapspy
