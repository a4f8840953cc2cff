#include "pools/slot_size.h"

#include <algorithm>
#include <span>
#include <vector>

#include "attach/residency.h"
#include "base_arch/registers.h"
#include "holders/stride.h"

namespace heapspy {
namespace {

// An untouched page reads as zeros. Reading it through the process would give the process one.
std::vector<MachineWord> read_words(const Process& process, const Residency& residency,
                                    AddressRange window) {
  std::vector<MachineWord> words(static_cast<std::size_t>(window.size() / word_size));
  const std::span bytes = std::as_writable_bytes(std::span(words));
  const auto read_page = [&](const Residency::AnonymousPage& page) {
    const Address start = std::max(page.address, window.start);
    const Address end = std::min(page.address + page_size, window.end);
    process.read_some(start, bytes.subspan(static_cast<std::size_t>(start - window.start),
                                           static_cast<std::size_t>(end - start)));
  };
  residency.for_each_anonymous({window.start.align_down(page_size), window.end.align_up(page_size)},
                               read_page);
  return words;
}

std::optional<std::uint64_t> slot_size_in(std::span<const MachineWord> words, Address start,
                                          AddressRange block, const RangeSet& blocks) {
  std::bitset<stride_words> is_link;
  for (std::size_t index = 0; index < words.size(); ++index)
    is_link[index] = words[index] != 0 && blocks.contains(Address(words[index]));
  const std::uint64_t size = find_period(is_link).value_or(0) * word_size;
  if (size == 0) return std::nullopt;
  std::size_t to_others = 0;
  for (std::size_t index = 0; index < words.size(); ++index) {
    const Address target(words[index]);
    const std::uint64_t own_slot = (start + index * word_size - block.start) / size;
    if (is_link[index] && (!block.contains(target) || (target - block.start) / size != own_slot))
      ++to_others;
  }
  return to_others > is_link.count() / 4 ? std::optional(size) : std::nullopt;
}

}  // namespace

// Slots in use may have no links. Those that are still free are at one end or the other.
std::optional<std::uint64_t> find_slot_size(const Process& process, AddressRange block,
                                            const RangeSet& blocks) {
  const Residency residency(process.pid());
  const AddressRange all{block.start.align_up(word_size), block.end.align_down(word_size)};
  const std::uint64_t length = std::min<std::uint64_t>(all.size(), stride_words * word_size);
  std::optional<std::uint64_t> smallest;
  for (const Address start : {all.start, all.end - length}) {
    const auto size =
        slot_size_in(read_words(process, residency, {start, start + length}), start, block, blocks);
    if (size) smallest = std::min(*size, smallest.value_or(*size));
  }
  return smallest;
}

}  // namespace heapspy
