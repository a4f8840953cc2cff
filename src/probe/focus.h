#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <functional>
#include <span>

#include "base/clock.h"
#include "base/event.h"
#include "base/memory_reader.h"
#include "unwind/backtrace.h"

namespace heapspy {

// A block that the calls in focus have made. Its free is an ordinary event.
struct FollowedBlock {
  Address address;
  std::uint64_t size = 0;
  Seconds time{};  // To well within a microsecond.
  std::uint64_t thread = 0;
  Address sp;  // Of the allocator's caller.
  // If its thread waits: lets it go on. False if it had not waited for this long.
  std::function<bool()> release_thread;
};

// A block just before it is freed. All of this is valid only during the call that delivers it.
struct ExaminedBlock {
  static constexpr std::size_t most_callers = 5;
  static std::span<const Address> first_callers(std::span<const Address> frames) {
    return frames.first(std::min(frames.size(), most_callers));
  }

  Address address;
  std::uint64_t size = 0;  // Usable. If this is 0, the words may go on past the block's end.
  Seconds time{};
  FunctionId function{};
  ByteView words;
  bool has_callers = false;  // It has if it may point to a followed block.
  absl::FunctionRef<std::span<const Address>()> callers;  // Up to `most_callers`.
};

class FocusListener {
 public:
  virtual ~FocusListener() = default;
  virtual void note(const FollowedBlock& block) = 0;
  virtual void note(const ExaminedBlock& block) = 0;
};

// Has a probe report every block from one chain of calls, for as long as it is allowed to.
class Focus {
 public:
  static constexpr std::size_t most_calls = 12;

  struct Allowance {
    Seconds time{};               // Of the target's threads, from now on.
    bool examines_frees = false;  // For pointers to the followed blocks.
    bool waits = false;           // The thread that makes the next block waits until it is noted.
  };

  virtual ~Focus() = default;

  virtual void set_listener(FocusListener* listener) = 0;
  // Innermost first, as in a Backtrace. Returns how many of them can be told apart. Without any,
  // the sampler has the whole budget again.
  virtual std::size_t aim(std::span<const Address> calls) = 0;
  // False once code has been loaded or unloaded.
  virtual bool is_aimed() const = 0;
  virtual void allow(const Allowance& allowance) = 0;
  // While frees are examined, each at this address is delivered. False if that was asked for
  // already. Only the latest thousand or so are remembered.
  virtual bool ask_about_owner(Address block) = 0;
  virtual Seconds spent() const = 0;
  // How long ago the allowance ran out. 0 if it has not.
  virtual Seconds time_stopped() const = 0;
};

}  // namespace heapspy
