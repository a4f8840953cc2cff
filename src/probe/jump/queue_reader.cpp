#include "probe/jump/queue_reader.h"

#include <algorithm>
#include <optional>

#include "attach/wait.h"
#include "probe/stub/kernel_calls.h"

namespace heapspy {
namespace {

using stub::Queue;
using stub::Record;

constexpr std::uint32_t look_ahead = 8;  // In records.

std::uint32_t vacant_after(std::uint32_t index) {
  return Queue::state_of(index + Queue::capacity, Record::vacant);
}

}  // namespace

Delivery::Delivery(Queue& queue, std::uint32_t index, Record::Phase phase)
    : slot_(queue.records.at(index % Queue::capacity)),
      index_(index),
      phase_(phase),
      record_(slot_),
      address_ahead_(stub::load(queue.records.at((index + look_ahead) % Queue::capacity).address)) {
  // From here on the compiler may not go back to the shared record.
  asm volatile("" : : "r"(&record_) : "memory");
  const ByteView rest =
      ByteView(queue.stacks).subspan(record_.stack_offset % Queue::stack_capacity);
  stack_ = rest.first(std::min<std::size_t>(rest.size(), record_.stack_size));
  state_ = stack_.last(std::min<std::size_t>(stack_.size(), record_.state_size));
  stack_ = stack_.first(stack_.size() - state_.size());
}

bool Delivery::release_thread() {
  if (!thread_waits()) return false;
  phase_ = Record::gave_up;
  const bool was_waiting =
      stub::replace(slot_.state, Queue::state_of(index_, Record::waiting), vacant_after(index_));
  stub::wake(slot_.state);
  return was_waiting;
}

void QueueReader::sleep(Seconds timeout, bool wakes_at_thread_change) {
  stub::replace(queue_.reader_asleep, stub::load(queue_.reader_asleep), 1U);
  // A writer that wanted us before it could see the flag has not woken us.
  const auto head = Queue::Position::unpack(stub::load(queue_.head));
  const std::uint32_t backlog = head.index - next_.index;
  bool wanted = backlog > Queue::capacity / 8 ||
                (unfinished_.empty() && stub::load(queue_.writers_asleep) != 0);
  const auto is_waiting = [&](std::uint32_t index) {
    return stub::load(queue_.records.at(index % Queue::capacity).state) ==
           Queue::state_of(index, Record::waiting);
  };
  for (std::uint32_t step = 0; step < backlog && !wanted; ++step) {
    wanted = is_waiting(next_.index + step);
  }
  for (const Unfinished& record : unfinished_) wanted |= is_waiting(record.position.index);
  // Nothing tells us when a record that holds up the ring is finished.
  if (!unfinished_.empty()) timeout = std::min(timeout, Seconds(0.001));
  if (!wanted && timeout > Seconds::zero()) {
    std::optional<WakeAtThreadChange> waking;
    if (wakes_at_thread_change) waking.emplace(queue_.reader_asleep);
    stub::sleep_on(queue_.reader_asleep, 1, static_cast<std::uint64_t>(timeout.count() * 1e6));
  }
  stub::store(queue_.reader_asleep, 0);
}

void QueueReader::drain(Handler handle) {
  constexpr std::uint32_t batch = 256;
  const auto head = Queue::Position::unpack(stub::load(queue_.head));
  if (head.index - next_.index > Queue::capacity) {
    // Only a stray write in the target can do this.
    ++lost_;
    unfinished_.clear();
    next_ = head;
    for (std::uint32_t index = head.index; index != head.index + Queue::capacity; ++index) {
      stub::store(queue_.records.at(index % Queue::capacity).state,
                  Queue::state_of(index, Record::vacant));
    }
  }
  revisit_unfinished(head, handle);
  while (next_.index != head.index) {
    __builtin_prefetch(&queue_.records.at((next_.index + 2 * look_ahead) % Queue::capacity));
    if (!deliver(next_, handle) && unfinished_.size() < Queue::capacity)
      unfinished_.push_back({next_, Deadline(Seconds(1))});
    if (++next_.index % batch == 0) publish_tail();
  }
  // A writer may have given back room since the head was read.
  if (const auto latest = Queue::Position::unpack(stub::load(queue_.head));
      latest.index == next_.index && unfinished_.empty())
    next_ = latest;
  rewind_stacks();
  publish_tail();
  if (stub::load(queue_.reader_late) != 0) stub::store(queue_.reader_late, 0);
}

// False if the record is not finished. Otherwise the offset moves to the end of its stack copy.
bool QueueReader::deliver(Queue::Position& position, Handler handle) {
  const std::uint32_t index = position.index;
  std::uint32_t& state = queue_.records.at(index % Queue::capacity).state;
  const std::uint32_t phase = stub::load(state) - Queue::state_of(index, Record::vacant);
  if (phase == Record::vacant || phase > Record::gave_up) return false;
  Delivery delivery(queue_, index, static_cast<Record::Phase>(phase));
  handle(delivery);
  delivery.release_thread();
  stub::store(state, vacant_after(index));
  position.offset = delivery.record().stack_offset + delivery.record().stack_size;
  return true;
}

void QueueReader::revisit_unfinished(Queue::Position head, Handler handle) {
  std::erase_if(unfinished_, [&](const Unfinished& record) {
    const auto [index, offset] = record.position;
    if (Queue::Position position = record.position; deliver(position, handle)) return true;
    const bool is_in_the_way = head.index - index > Queue::capacity / 2 ||
                               head.offset - offset > Queue::stack_capacity / 2;
    if (!is_in_the_way || !record.patience.passed()) return false;
    ++lost_;
    stub::store(queue_.records.at(index % Queue::capacity).state, vacant_after(index));
    return true;
  });
}

// The first write to each page of the ring costs the target a fault, which is dearer than the rest
// of a sample. So an empty ring starts again from its first page. Until the tail follows, only the
// part that has been used is free, so that has to be room enough for any copy.
void QueueReader::rewind_stacks() {
  const std::uint32_t used = next_.offset % Queue::stack_capacity;
  if (!unfinished_.empty() || used < Queue::longest_copy + 2 * stub::StatePiece::capacity) return;
  const Queue::Position start{next_.index, next_.offset + (Queue::stack_capacity - used)};
  if (stub::replace(queue_.head, next_.pack(), start.pack())) next_ = start;
}

void QueueReader::publish_tail() {
  const Queue::Position tail = unfinished_.empty() ? next_ : unfinished_.front().position;
  stub::store(queue_.progress, next_.index + tail.index);
  const std::uint64_t before = __atomic_exchange_n(&queue_.tail, tail.pack(), __ATOMIC_SEQ_CST);
  // Writers that wake to a full ring would only take the processor from the one that holds it up.
  if (!unfinished_.empty() && before == tail.pack()) return;
  if (__atomic_exchange_n(&queue_.writers_asleep, 0, __ATOMIC_SEQ_CST) != 0) {
    // A few fill the ring as fast as a crowd would. The rest keep their place in the line.
    constexpr long few = 2;
    if (stub::wake(queue_.writers_asleep, few) == few) stub::store(queue_.writers_asleep, 1);
  }
}

}  // namespace heapspy
