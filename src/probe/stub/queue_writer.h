#pragma once

// The target's end of the queue. It takes no lock, so a signal handler can enter it anew, and it
// never waits without a deadline.

#include "probe/stub/kernel_calls.h"
#include "probe/stub/layout.h"

namespace heapspy::stub {

// False in a forked child, and once heapspy has died.
inline bool is_watched(Region& region) {
  if (load(region.own.armed) == 0) return false;
  if ((load(region.header.owner) & owner_id_mask) != 0) return true;
  store(region.own.armed, 0);
  store(region.shared.focus.examines_frees, 0);
  return false;
}

class QueueWriter {
 public:
  explicit QueueWriter(Region& region)
      : region_(region), settings_(region.shared.settings), queue_(region.shared.queue) {}

  // When it first had to wait for heapspy, or 0.
  std::uint64_t waiting_since() const { return waiting_since_; }

  // Null if there is no room. That counts as a dropped event, unless the caller has another way.
  Record* reserve(Record::Kind kind, std::uint32_t stack_size, bool is_last_resort = true) {
    kind_ = kind;
    // Frees keep the last quarter of the ring: losing one costs more than losing a sample.
    const std::uint32_t limit = stack_size != 0 || kind == Record::Kind::allocated ||
                                        kind >= Record::Kind::allocated_briefly
                                    ? Queue::capacity / 4 * 3
                                    : Queue::capacity;
    std::uint32_t last_progress = 0;
    std::uint64_t deadline = 0;
    while (is_watched(region_)) {
      const std::uint64_t packed_tail = load(queue_.tail);
      const std::uint64_t packed_head = load(queue_.head);
      const auto tail = Queue::Position::unpack(packed_tail);
      const auto head = Queue::Position::unpack(packed_head);
      // A copy never wraps around the end of the ring.
      const std::uint32_t to_end = Queue::stack_capacity - head.offset % Queue::stack_capacity;
      const std::uint32_t start = stack_size > to_end ? head.offset + to_end : head.offset;
      const Queue::Position next{head.index + 1, start + padded(stack_size)};
      const std::uint32_t records_used = next.index - tail.index;
      const std::uint32_t bytes_used = next.offset - tail.offset;

      if (records_used <= limit && bytes_used <= Queue::stack_capacity) {
        if (!replace(queue_.head, packed_head, next.pack())) continue;
        index_ = head.index;
        filling_up_ = records_used > Queue::capacity / 8 || bytes_used > Queue::stack_capacity / 8;
        Record& record = queue_.records[index_ % Queue::capacity];
        record.kind = kind;
        record.stack_offset = start;
        record.stack_size = stack_size;
        record.state_size = 0;
        record.known_stack = KnownStacks::unknown;
        prefetch_to_write(&queue_.records[(index_ + 4) % Queue::capacity]);
        reserved_ = next.pack();
        return &record;
      }
      if (packed_tail != load(queue_.tail)) continue;
      const std::uint32_t progress = load(queue_.progress);
      if (deadline == 0 || progress != last_progress) deadline = ticks() + settings_.longest_wait;
      last_progress = progress;
      if (!await_room(packed_tail, deadline)) break;
    }
    if (is_last_resort) count_drop();
    return nullptr;
  }

  // Gives back the room that the record has not used, unless another has been reserved since.
  void trim(const Record& record) {
    replace(queue_.head, reserved_,
            Queue::Position{index_ + 1, record.stack_offset + padded(record.stack_size)}.pack());
  }

  // With any `patience`, in ticks, returns when heapspy has dealt with the record.
  void commit(Record& record, std::uint64_t patience = 0) {
    const bool stand_still = patience != 0;
    const std::uint32_t waiting = Queue::state_of(index_, Record::waiting);
    if (!replace(record.state, Queue::state_of(index_, Record::vacant),
                 stand_still ? waiting : Queue::state_of(index_, Record::ready))) {
      count_drop();  // We took so long that heapspy gave up on this record.
      return;
    }
    if (stand_still || filling_up_) wake_reader();
    if (!stand_still) return;
    const std::uint64_t deadline = ticks() + patience;
    while (load(record.state) == waiting && is_watched(region_)) {
      if (!sleep_until(record.state, waiting, deadline)) {
        replace(record.state, waiting, Queue::state_of(index_, Record::gave_up));
      }
    }
  }

 private:
  static constexpr std::uint32_t padded(std::uint32_t size) {
    return (size + cache_line - 1) & ~std::uint32_t{cache_line - 1};
  }

  void wake_reader() {
    if (load(queue_.reader_asleep) != 0 && replace(queue_.reader_asleep, 1U, 0U)) {
      enter_kernel(region_.shared.confinement, [this] { wake(queue_.reader_asleep); });
    }
  }

  bool await_room(std::uint64_t tail, std::uint64_t deadline) {
    wake_reader();
    if (settings_.mode == Mode::budget) return false;
    replace(queue_.writers_asleep, 0U, 1U);
    return load(queue_.tail) != tail || sleep_until(queue_.writers_asleep, 1, deadline);
  }

  // Sleeps in slices, so that heapspy's death is noticed soon. False once the deadline has passed.
  bool sleep_until(std::uint32_t& word, std::uint32_t expected, std::uint64_t deadline) {
    const std::uint64_t now = ticks();
    if (now >= deadline) store(queue_.reader_late, 1);
    if (now >= deadline || load(queue_.reader_late) != 0) return false;
    constexpr std::uint64_t slice = 10'000;
    const std::uint64_t left = (deadline - now) / (settings_.ticks_per_microsecond | 1) + 1;
    if (waiting_since_ == 0) waiting_since_ = now;
    // Where it may not sleep, its caller's loop spins.
    enter_kernel(region_.shared.confinement,
                 [&] { sleep_on(word, expected, left < slice ? left : slice); });
    return true;
  }

  void count_drop() {
    if (load(region_.own.armed) == 0) return;
    const bool is_free = kind_ >= Record::Kind::freed && kind_ <= Record::Kind::resize_failed;
    add(is_free ? queue_.dropped_frees : queue_.dropped_others, 1);
  }

  Region& region_;
  const Settings& settings_;
  Queue& queue_;
  Record::Kind kind_{};
  std::uint32_t index_ = 0;
  std::uint64_t reserved_ = 0;
  bool filling_up_ = false;
  std::uint64_t waiting_since_ = 0;
};

}  // namespace heapspy::stub
