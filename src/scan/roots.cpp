#include "scan/roots.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base_arch/registers.h"
#include "scan/memory_window.h"

namespace heapspy {
namespace {

// The C library's record of a thread fits in this.
constexpr std::uint64_t control_block_size = 512 * word_size;

Address control_block_of(Address thread_pointer) {
  return thread_pointer - (control_block_ends_at_thread_pointer ? control_block_size : 0);
}

// A thread's stack has a guard below it, and a control block that says where that starts.
std::optional<Address> stack_bottom(const ProcessImage& image, Address control_block) {
  const Mapping* const stack = find_mapping(image.map, control_block);
  const Mapping* const guard =
      stack != nullptr ? find_mapping(image.map, stack->range.start - 1) : nullptr;
  if (guard == nullptr || guard->readable) return std::nullopt;
  const Bytes block = image.read_bytes(control_block, control_block_size);
  for (std::size_t offset = 0; offset + word_size <= block.size(); offset += word_size) {
    if (guard->range.contains(Address(MemoryWindow::word_at(block, offset))))
      return stack->range.start;
  }
  return std::nullopt;
}

// Where a control block starts, or a little below, if there is one at the top of this stack.
std::optional<Address> find_control_block(const ProcessImage& image, AddressRange stack) {
  constexpr std::uint64_t searched = 4096;
  const Address start = stack.end - searched;
  const Bytes top = image.read_bytes(start, searched);
  for (std::size_t offset = 0; offset + 3 * word_size <= top.size(); offset += word_size) {
    const auto word = [&](int index) {
      return MemoryWindow::word_at(top, offset + index * word_size);
    };
    const Address place = start + offset;
    if constexpr (control_block_ends_at_thread_pointer) {
      // It has the start of the guard, the size of guard and stack, and the size of the guard.
      constexpr std::uint64_t before_those = 640 + 72 * word_size;
      if (word(0) + word(1) == stack.end.value() && word(0) + word(2) == stack.start.value())
        return place - before_those;
    } else if (offset % 64 == 0 && word(0) == place.value() && word(2) == place.value()) {
      return place;
    }
  }
  return std::nullopt;
}

// A stack ends with its mapping, unless the kernel has merged that with the next. A thread that
// ends gives back all but its top few pages, so the end is then soon after the first that is
// occupied.
std::vector<Address> likely_stack_ends(const ProcessImage& image, AddressRange mapping) {
  constexpr std::size_t most_tried = 16;
  std::vector<Address> ends;
  if (image.occupied.contains(mapping.end - page_size)) ends.push_back(mapping.end);
  image.occupied.for_each_part_of(mapping, [&](AddressRange part) {
    for (Address end = part.start + page_size; end <= part.end && ends.size() < most_tried;
         end = end + page_size) {
      ends.push_back(end);
    }
  });
  return ends;
}

// The stacks that the C library keeps for reuse after their threads have ended.
std::vector<AddressRange> find_spare_stacks(const ProcessImage& image) {
  std::vector<Address> in_use;
  in_use.reserve(image.threads.size());
  for (const ProcessImage::Thread& thread : image.threads) in_use.push_back(thread.thread_pointer);
  std::ranges::sort(in_use);
  std::vector<AddressRange> stacks;
  for (std::size_t index = 1; index < image.map.size(); ++index) {
    const Mapping& mapping = image.map[index];
    if (image.map[index - 1].readable || mapping.inode != 0) continue;
    const auto user = std::ranges::lower_bound(in_use, mapping.range.start);
    if (user != in_use.end() && *user < mapping.range.end) continue;
    for (const Address end : likely_stack_ends(image, mapping.range)) {
      const auto block = find_control_block(image, {mapping.range.start, end});
      const auto bottom = block ? stack_bottom(image, *block) : std::nullopt;
      if (!bottom) continue;
      stacks.push_back({*bottom, *block});
      break;
    }
  }
  return stacks;
}

class RootFinder {
 public:
  RootFinder(const ProcessImage& image, const RangeSet& not_roots)
      : image_(image),
        candidates_(image.occupied.without(not_roots).without(image.constants)),
        claimed_(find_spare_stacks(image)) {}

  std::vector<Root> find(std::span<const Address> list_heads) && {
    for (const ProcessImage::Thread& thread : image_.threads) add_thread(thread);
    const RangeSet rest = candidates_.without(RangeSet(claimed_));
    for (const AddressRange range : image_.globals.ranges())
      add(rest, {.kind = RootKind::global, .range = range, .words = {}});
    const RangeSet others = rest.without(image_.globals);
    add(others, {.range = everywhere, .words = {}});
    add_words(RootKind::kernel, std::as_bytes(std::span(image_.kernel_words)), Words::plain);
    add_words(RootKind::other, std::as_bytes(list_heads), Words::of_allocator);
    // A core lists threads in another order than a process does.
    std::ranges::stable_sort(roots_, {},
                             [](const Root& root) { return std::pair(root.kind, root.thread); });
    return std::move(roots_);
  }

 private:
  void add(const RangeSet& from, Root root) {
    if (root.range.start >= root.range.end) return;
    claimed_.push_back(root.range);
    from.for_each_part_of(root.range,
                          [&](AddressRange part) { roots_.emplace_back(root).range = part; });
  }

  void add_words(RootKind kind, std::span<const std::byte> words, Words nature, Tid thread = {}) {
    const auto* const first = reinterpret_cast<const std::uint8_t*>(words.data());
    roots_.push_back({kind, thread, {}, Bytes(first, first + words.size()), nature});
  }

  void add_thread(const ProcessImage::Thread& thread) {
    add_words(RootKind::registers, std::as_bytes(std::span(thread.registers)),
              thread.may_be_allocating ? Words::of_allocator : Words::plain, thread.tid);
    // musl's loader may take the first thread's data from the heap.
    add_words(RootKind::thread_local_data, std::as_bytes(std::span(&thread.thread_pointer, 1)),
              Words::plain, thread.tid);
    const auto add_own = [&](RootKind kind, AddressRange range, Words nature) {
      add(candidates_, {kind, thread.tid, range, {}, nature});
    };
    const Address sp = thread.sp.align_down(word_size);
    constexpr std::uint64_t allocator_frames = 1024;
    const auto copy = std::as_bytes(std::span(thread.stack));
    add_words(RootKind::stack, copy, Words::of_stack, thread.tid);
    if (thread.may_be_allocating) {
      add_own(RootKind::registers, {sp, sp + allocator_frames}, Words::of_allocator);
      add_words(RootKind::registers,
                copy.first(std::min<std::size_t>(copy.size(), allocator_frames)),
                Words::of_allocator, thread.tid);
    }

    const Mapping* const stack = find_mapping(image_.map, sp);
    const bool is_main_stack = stack != nullptr && stack->path == "[stack]";
    const bool is_own_stack = stack != nullptr && stack->range.contains(thread.thread_pointer) &&
                              sp < thread.thread_pointer;
    constexpr std::uint64_t usual_thread_data = 16 << 10;
    const Address control_block = control_block_of(thread.thread_pointer);
    const Mapping* const data = find_mapping(image_.map, thread.thread_pointer);
    AddressRange own{control_block, control_block + control_block_size};
    if (control_block_ends_at_thread_pointer) {
      own.end = own.end + usual_thread_data;
    } else {
      own.start = own.start - usual_thread_data;
    }
    own = data != nullptr ? AddressRange{std::max(data->range.start, own.start),
                                         std::min(data->range.end, own.end)}
                          : AddressRange{};
    if (is_own_stack) {
      const Address top =
          std::clamp(thread.stack_top, sp, thread.thread_pointer).align_down(word_size);
      add_own(RootKind::stack, {sp, top}, Words::of_stack);
      own.start = top;
    }
    add_own(RootKind::thread_local_data, own, Words::plain);
    if (is_main_stack) add_own(RootKind::stack, {sp, stack->range.end}, Words::of_stack);
    if (!thread.has_frames_below &&
        (is_main_stack || (is_own_stack && stack_bottom(image_, control_block)))) {
      claimed_.push_back({stack->range.start, sp});
    }
  }

  const ProcessImage& image_;
  const RangeSet candidates_;
  std::vector<AddressRange> claimed_;  // By a root, or as a part of a stack that has been left.
  std::vector<Root> roots_;
};

}  // namespace

std::vector<Root> find_roots(const ProcessImage& image, const RangeSet& not_roots,
                             std::span<const Address> list_heads) {
  return RootFinder(image, not_roots).find(list_heads);
}

}  // namespace heapspy
