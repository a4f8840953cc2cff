#pragma once

// Code in a cave through which a thread does the rest of a transfer that a stop has cut short. It
// makes the same system call again, adds up the results, and goes back to where the program's own
// call would have returned. It needs no tracer, so it works on after heapspy has gone. An error or
// EINTR ends it with the count so far, as it would have ended the program's call.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "attach/transfer.h"
#include "base/memory_reader.h"

namespace heapspy {

struct Finisher {
  static constexpr std::size_t size = 128;
  // It starts with this. A later release may meet one, so another frame needs another signature.
  static constexpr std::array<std::uint8_t, 8> signature = {'h', 'e', 'a', 'p', 's', 'p', 'y', 'F'};

  static bool is_start_of_one(ByteView bytes) {
    return bytes.size() >= signature.size() &&
           std::ranges::equal(bytes.first(signature.size()), signature);
  }
  static bool is_at(const MemoryReader& memory, Address place) {
    return is_start_of_one(memory.read_bytes(place, signature.size()));
  }

  // On the thread's stack, below the red zone.
  struct alignas(16) Frame {
    std::uint64_t done;
    std::uint64_t second_after;
    std::array<std::uint64_t, 2> second;
    // The program's own, which the thread gets back.
    std::array<std::uint64_t, 4> arguments;
    std::uint64_t call;
    std::uint64_t pc;
    std::uint64_t flags;
    Remainder::Scratch scratch;
  };

  // From its start to just after its system call.
  static const std::uint64_t call_end;

  // Empty if none at `place` could go back to `pc`. One may serve for other returns too.
  static std::optional<Bytes> code(Address place, Address pc);
};

}  // namespace heapspy
