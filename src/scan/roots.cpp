#include "scan/roots.h"

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "base_arch/registers.h"
#include "scan/memory_window.h"

namespace heapspy {
namespace {

// The C library's record of a thread lies at its thread pointer, and fits in this.
constexpr std::uint64_t control_block_size = page_size;

// A thread's stack has a guard below it, and a control block that says where that starts.
std::optional<Address> stack_bottom(const Snapshot& snapshot, Address thread_pointer) {
  const Mapping* const stack = find_mapping(snapshot.map, thread_pointer);
  const Mapping* const guard =
      stack != nullptr ? find_mapping(snapshot.map, stack->range.start - 1) : nullptr;
  if (guard == nullptr || guard->readable) return std::nullopt;
  const Bytes block = snapshot.memory->read_bytes(thread_pointer, control_block_size);
  for (std::size_t offset = 0; offset + 8 <= block.size(); offset += 8) {
    if (guard->range.contains(Address(MemoryWindow::word_at(block, offset))))
      return stack->range.start;
  }
  return std::nullopt;
}

// The stacks that the C library keeps for reuse after their threads have ended.
std::vector<AddressRange> find_spare_stacks(const Snapshot& snapshot) {
  std::vector<Address> in_use;
  in_use.reserve(snapshot.threads.size());
  for (const Snapshot::Thread& thread : snapshot.threads) in_use.push_back(thread.thread_pointer);
  std::ranges::sort(in_use);
  std::vector<AddressRange> stacks;
  for (std::size_t index = 1; index < snapshot.map.size(); ++index) {
    const Mapping& mapping = snapshot.map[index];
    const Address last_page = mapping.range.end - page_size;
    if (snapshot.map[index - 1].readable || mapping.inode != 0 ||
        !snapshot.occupied.contains(last_page))
      continue;
    // A control block starts with its own address.
    const Bytes top = snapshot.memory->read_bytes(last_page, page_size);
    for (std::size_t offset = 0; offset + 24 <= top.size(); offset += 64) {
      const Address block = last_page + offset;
      if (MemoryWindow::word_at(top, offset) != block.value() ||
          MemoryWindow::word_at(top, offset + 16) != block.value() ||
          std::ranges::binary_search(in_use, block)) {
        continue;
      }
      if (const auto bottom = stack_bottom(snapshot, block)) stacks.push_back({*bottom, block});
    }
  }
  return stacks;
}

class RootFinder {
 public:
  RootFinder(const Snapshot& snapshot, const Heap& heap)
      : snapshot_(snapshot), heap_(heap), claimed_(find_spare_stacks(snapshot)) {}

  std::vector<Root> find() && {
    for (const Snapshot::Thread& thread : snapshot_.threads) add_thread(thread);
    const RangeSet rest = candidates_.without(RangeSet(claimed_));
    for (const AddressRange range : snapshot_.globals.ranges())
      add(rest, {.kind = RootKind::global, .range = range, .words = {}});
    const RangeSet others = rest.without(snapshot_.globals);
    add(others, {.range = {Address(), Address(~0ULL)}, .words = {}});
    add_words(RootKind::kernel, std::as_bytes(std::span(snapshot_.kernel_words)), false);
    add_words(RootKind::other, std::as_bytes(std::span(heap_.fast_bins)), true);
    std::ranges::stable_sort(roots_, {}, &Root::kind);
    return std::move(roots_);
  }

 private:
  void add(const RangeSet& from, Root root) {
    if (root.range.start >= root.range.end) return;
    claimed_.push_back(root.range);
    from.for_each_part_of(root.range,
                          [&](AddressRange part) { roots_.emplace_back(root).range = part; });
  }

  void add_words(RootKind kind, std::span<const std::byte> words, bool may_hold_chunks,
                 Tid thread = {}) {
    const auto* const first = reinterpret_cast<const std::uint8_t*>(words.data());
    roots_.push_back({kind, thread, {}, Bytes(first, first + words.size()), may_hold_chunks});
  }

  void add_thread(const Snapshot::Thread& thread) {
    add_words(RootKind::registers, std::as_bytes(std::span(thread.registers)),
              thread.may_be_allocating, thread.tid);
    const auto add_own = [&](RootKind kind, AddressRange range, bool may_hold_chunks = false) {
      add(candidates_, {kind, thread.tid, range, {}, may_hold_chunks});
    };
    const Address sp = thread.sp.align_down(8);
    constexpr std::uint64_t allocator_frames = 1024;
    if (thread.may_be_allocating) add_own(RootKind::registers, {sp, sp + allocator_frames}, true);

    const Mapping* const stack = find_mapping(snapshot_.map, sp);
    const bool is_main_stack = stack != nullptr && stack->path == "[stack]";
    const bool is_own_stack = stack != nullptr && stack->range.contains(thread.thread_pointer) &&
                              sp < thread.thread_pointer;
    const Address control_block_end = thread.thread_pointer + control_block_size;
    if (is_own_stack) {
      const Address top = std::clamp(thread.stack_top, sp, thread.thread_pointer).align_down(8);
      add_own(RootKind::stack, {sp, top});
      add_own(RootKind::thread_local_data, {top, control_block_end});
    } else {
      constexpr std::uint64_t usual_thread_data = 16 << 10;
      const Mapping* const data = find_mapping(snapshot_.map, thread.thread_pointer);
      if (data != nullptr) {
        add_own(RootKind::thread_local_data,
                {std::max(data->range.start, thread.thread_pointer - usual_thread_data),
                 std::min(data->range.end, control_block_end)});
      }
    }
    if (is_main_stack) add_own(RootKind::stack, {sp, stack->range.end});
    if (!thread.has_frames_below &&
        (is_main_stack || (is_own_stack && stack_bottom(snapshot_, thread.thread_pointer)))) {
      claimed_.push_back({stack->range.start, sp});
    }
  }

  const Snapshot& snapshot_;
  const Heap& heap_;
  const RangeSet candidates_ = snapshot_.occupied.without(heap_.not_roots);
  std::vector<AddressRange> claimed_;  // By a root, or as a part of a stack that has been left.
  std::vector<Root> roots_;
};

}  // namespace

std::vector<Root> find_roots(const Snapshot& snapshot, const Heap& heap) {
  return RootFinder(snapshot, heap).find();
}

}  // namespace heapspy
