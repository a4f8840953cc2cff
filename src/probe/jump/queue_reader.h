#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "base/clock.h"
#include "base/memory_reader.h"
#include "probe/stub/layout.h"

namespace heapspy {

// One record, copied out of the target's reach.
class Delivery {
 public:
  const stub::Record& record() const { return record_; }
  // The top of the thread's stack; all of it, unless the thread was to wait.
  ByteView stack() const { return stack_; }
  // Pieces of a runtime's state, if it took any along.
  ByteView state() const { return state_; }
  bool was_to_wait() const { return phase_ != stub::Record::ready; }
  bool thread_waits() const { return phase_ == stub::Record::waiting; }

  // The address in a record that comes a little later. It may be stale, or anything at all.
  Address address_ahead() const { return address_ahead_; }

  // Lets a waiting thread go on. False if it had gone on already, so that what was read from its
  // live stack cannot be trusted.
  bool release_thread();

 private:
  friend class QueueReader;
  Delivery(stub::Queue& queue, std::uint32_t index, stub::Record::Phase phase);

  stub::Record& slot_;
  std::uint32_t index_;
  stub::Record::Phase phase_;
  stub::Record record_;
  ByteView stack_;
  ByteView state_;
  Address address_ahead_;
};

// heapspy's end of the queue. A writer may be held up, for ever, between reserving a record and
// finishing it. Passing over such a record is safe: its thread has not yet freed or handed out the
// block, so no later record can depend on it.
class QueueReader {
 public:
  using Handler = absl::FunctionRef<void(Delivery&)>;

  explicit QueueReader(stub::Queue& queue) : queue_(queue) {}

  // Returns early when a writer needs us.
  void sleep(Seconds timeout, bool wakes_at_thread_change = false);
  // Delivers every record that was finished before the call, and perhaps more.
  void drain(Handler handle);

  // Records that had to be given up. Any of them may have been a free.
  std::uint64_t lost() const { return lost_; }

 private:
  struct Unfinished {
    stub::Queue::Position position;
    Deadline patience;
  };

  bool deliver(stub::Queue::Position& position, Handler handle);
  void revisit_unfinished(stub::Queue::Position head, Handler handle);
  void rewind_stacks();
  void publish_tail();

  stub::Queue& queue_;
  stub::Queue::Position next_{};
  std::vector<Unfinished> unfinished_;
  std::uint64_t lost_ = 0;
};

}  // namespace heapspy
