#pragma once

#include <algorithm>

#include "probe/stub/careful_reader.h"

namespace heapspy::stub {

// Copies the threads of a runtime, going by their shape, or the stack that it has left.
class StateCopier {
 public:
  // `room` has StatePiece::capacity bytes. `moved` is a block that is no longer where it was.
  StateCopier(Shared& shared, std::uint64_t sp, StackWords stack, std::uint8_t* room,
              std::uint64_t moved)
      : shared_(shared),
        shape_(shared.settings.thread_shape),
        reader_(shared, sp, stack, room + room_for_pieces),
        room_(room),
        moved_(moved) {}

  // Does nothing unless the word points to a thread.
  void add_tagged(std::uint64_t word) {
    constexpr std::uint64_t lowest = 1 << 16;
    if (word % 8 != 0 || word < lowest || word >> 47 != 0 || word == last_thread_) return;
    const std::uint32_t start = used_;
    const std::uint8_t* const thread = copy(word, shape_.size);
    if (thread == nullptr || thread[shape_.tag_field] != shape_.tag) {
      used_ = start;
      return;
    }
    last_thread_ = word;
    for (const ThreadShape::Part& part : shape_.parts)
      is_whole_ = is_whole_ && (part.extra == 0 || add_part(thread, part));
  }

  // The one on the roster that is running calls on this native thread, if any is.
  void add_listed(std::uint64_t thread_pointer) {
    const ThreadShape::Roster& roster = shape_.roster;
    std::uint64_t& last_seen = shared_.listed_threads[ListedThreads::slot_of(thread_pointer)];
    if (add_if_running(load(last_seen), thread_pointer)) return;
    std::uint64_t group = reader_.word(roster.first_group);
    std::uint64_t thread = group != 0 ? reader_.word(group + roster.first_thread) : 0;
    for (int left = ListedThreads::most_steps; group != 0 && left > 0; --left) {
      if (thread == 0) {
        group = reader_.word(group + roster.next_group);
        thread = group != 0 ? reader_.word(group + roster.first_thread) : 0;
      } else if (add_if_running(thread, thread_pointer)) {
        store(last_seen, thread);
        return;
      } else {
        thread = reader_.word(thread + roster.next_thread);
      }
    }
  }

  // If the call came through a StackSwitch: the innermost part of the stack that it left, which
  // stands still until the call returns.
  void add_left_stack(StackWords stack) {
    const StackSwitch& way = shared_.stack_switch;
    // From the top, since native frames may have stale words from earlier calls in them.
    std::size_t after = stack.size();
    while (after > 0 && stack[after - 1] - way.code_start >= way.code_size) --after;
    const std::size_t place = after - 1 + load(way.owner_word);
    if (after == 0 || place >= stack.size()) return;
    const std::uint64_t top = reader_.word(stack[place] + way.top_word * sizeof top);
    std::uint64_t from = reader_.word(stack[place] + way.pointer_word * sizeof top);
    while (from < top && copy(from, std::min<std::uint64_t>(top - from, page)) != nullptr)
      from += page;
  }

  bool has_thread() const { return last_thread_ != 0; }
  bool is_whole() const { return is_whole_; }
  std::uint32_t size() const { return used_; }
  std::uint32_t kernel_calls() const { return reader_.kernel_calls(); }

 private:
  static constexpr std::uint32_t room_for_pieces = StatePiece::capacity - page;
  static constexpr std::uint64_t longest_part = 3072;

  static std::uint64_t field(const std::uint8_t* copy, std::uint8_t offset) {
    return *reinterpret_cast<const std::uint64_t*>(copy + offset);
  }

  // A thread that has ended leaves its state behind, and the next may get its thread pointer.
  bool add_if_running(std::uint64_t address, std::uint64_t thread_pointer) {
    const std::uint8_t* const thread = address != 0 ? copy(address, shape_.size) : nullptr;
    if (thread != nullptr && field(thread, shape_.roster.owner) == thread_pointer &&
        add_part(thread, shape_.parts[0])) {
      last_thread_ = address;
    } else {
      used_ = 0;
    }
    return has_thread();
  }

  bool add_part(const std::uint8_t* thread, const ThreadShape::Part& part) {
    const std::uint8_t* const fields =
        part.record_size != 0 ? copy(field(thread, part.record_field), part.record_size) : thread;
    if (fields == nullptr) return false;
    std::uint64_t from = field(fields, part.start_field);
    std::uint64_t size = field(fields, part.end_field) - from + part.extra;
    if (from == 0 || from == moved_) return false;
    from += size - std::min(size, longest_part);
    size = std::min(size, longest_part);
    for (int left = part.most_items; from != 0 && left > 0; --left) {
      const std::uint8_t* const item = copy(from, size);
      if (item == nullptr) return false;
      if (shared_.settings.waits_for_new_code) note_code(field(item, part.code_field) / 8 * 8);
      from = part.link != 0 ? field(item, part.link) : 0;
    }
    return true;
  }

  void note_code(std::uint64_t code) {
    if (code == 0 || shared_.seen_code.find(code) != nullptr) return;
    shared_.seen_code.add(code, ticks() >> 8);
    is_whole_ = false;
  }

  const std::uint8_t* copy(std::uint64_t from, std::uint64_t size) {
    const std::uint32_t start = used_ + sizeof(StatePiece);
    if (start >= room_for_pieces || size > room_for_pieces - start) return nullptr;
    const std::size_t got = reader_.copy(room_ + start, from, size) / 8 * 8;
    if (got == 0) return nullptr;
    *reinterpret_cast<StatePiece*>(room_ + used_) = {from, got};
    used_ = static_cast<std::uint32_t>(start + got);
    return room_ + start;
  }

  Shared& shared_;
  const ThreadShape& shape_;
  CarefulReader reader_;
  std::uint8_t* room_;
  std::uint64_t moved_;
  std::uint32_t used_ = 0;
  std::uint64_t last_thread_ = 0;
  bool is_whole_ = true;
};

}  // namespace heapspy::stub
