#include "probe/jump/swapped_pointers.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/fault_point.h"
#include "target/stack_check.h"

namespace heapspy {
namespace {

using Swap = stub::Swaps::Swap;

std::span<const Swap> list_of(const stub::Swaps& swaps) {
  return std::span(swaps.swaps).first(swaps.count);
}

const Swap* swap_entered_at(const stub::Swaps& swaps, std::uint64_t word) {
  const std::span<const Swap> list = list_of(swaps);
  if (list.empty() || word - list.front().entry >= stub::island_size) return nullptr;
  const auto found = std::ranges::find(list, word, &Swap::entry);
  return found != list.end() ? &*found : nullptr;
}

// Returns how many there were.
std::size_t restore_copies(const Process& process, const stub::Swaps& swaps) {
  // A program that embeds the runtime may have gigabytes of variables.
  constexpr std::uint64_t reach = 16 << 20;
  const std::uint64_t slot = swaps.swaps.front().slot;
  const Address end(std::min(swaps.data_end, slot + reach));
  std::vector<std::uint64_t> words(8192);
  std::size_t count = 0;
  for (Address at = Address(std::max(swaps.data_start, slot - std::min(slot, reach))).align_up(8);
       at < end;) {
    const auto room = std::span(words).first(std::min<std::uint64_t>(words.size(), (end - at) / 8));
    const std::size_t got = process.read_some(at, std::as_writable_bytes(room)) / 8;
    for (std::size_t index = 0; index < got; ++index) {
      const Swap* const swap = swap_entered_at(swaps, words[index]);
      if (swap == nullptr) continue;
      process.write(at + 8 * index, bytes_of(swap->original));
      ++count;
    }
    at = got != 0 ? at + 8 * got : (at + 1).align_up(page_size);
  }
  return count;
}

}  // namespace

bool has_swaps_applied(const MemoryReader& memory, const stub::Swaps& swaps) {
  return std::ranges::any_of(list_of(swaps), [&](const Swap& swap) {
    return memory.read<std::uint64_t>(Address(swap.slot)) == swap.entry;
  });
}

std::optional<std::string_view> undo_swaps(Pause& pause, const stub::Swaps& swaps) {
  const Process& process = pause.process();
  for (const Swap& swap : list_of(swaps)) {
    if (process.read<std::uint64_t>(Address(swap.slot)) != swap.entry) continue;
    process.write(Address(swap.slot), bytes_of(swap.original));
    fault_point("remove.swapped_back");
  }
  const bool was_copied = restore_copies(process, swaps) != 0;
  const AddressRange code{Address(swaps.code_start), Address(swaps.code_end)};
  std::optional<std::string_view> reason;
  for (const Swap& swap : list_of(swaps)) {
    const auto now = process.read<Address>(Address(swap.outer_slot));
    if (!now || now->value() == swap.original) continue;
    if (!code.contains(*now)) return "another tool has wrapped the allocator, and may call it";
    if (was_copied && swap.outer_slot == swap.slot) reason = "tracemalloc has saved pointers to it";
  }
  return reason;
}

bool holds_swapped_pointer(Target& target, Pause& pause, const stub::Swaps& swaps) {
  std::vector<AddressRange> entries;
  for (const Swap& swap : list_of(swaps))
    entries.push_back({Address(swap.entry), Address(swap.entry + 1)});
  return has_in_registers(target, pause, entries);
}

}  // namespace heapspy
