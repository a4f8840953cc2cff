#pragma once

#include <array>
#include <map>
#include <optional>

#include <cstdint>
#include "runtime/lua/luajit_replay.h"
#include "runtime_arch/code_facts.h"

namespace heapspy::lua {

// The functions that the interpreter calls for some instructions. Traces call them too.
struct JitHelpers {
  Address copy_table;
  Address new_key;
};

// Finds the place in the Lua code that a compiled trace has reached.
class JitTraces {
 public:
  explicit JitTraces(const JitObjects& objects) : objects_(objects), memory_(objects.memory()) {}

  // For the trace that `thread` is running, in a call that will return to `return_address`.
  std::optional<JitPlace> place_of(Address thread, Address return_address,
                                   const JitHelpers& helpers);

 private:
  // The start of a trace's description, up to its number.
  struct Header {
    Address next;
    std::uint8_t marked, tag;
    std::uint16_t snapshot_count;
    std::uint32_t instruction_count;
    std::array<Address, 2> unused;
    Address instructions;
    std::array<std::uint32_t, 2> sizes;
    Address snapshots, entries, start_prototype, start_pc;
    std::uint32_t start_instruction, code_size;
    Address code;
    std::uint32_t loop_offset;
    std::uint16_t children, stack_size, number;

    bool holds(Address return_address) const {
      return tag == 9 && return_address - code - 1 < code_size;
    }
  };
  struct Known {
    std::uint64_t fingerprint = 0;
    JitPlace place;  // With addresses counted from the trace's base.
  };

  std::optional<Header> find_trace(Address vm, Address return_address);
  Address base_of(Address vm, Address thread) const;
  std::optional<JitPlace> work_out(const Header& trace, Address base, Address return_address,
                                   const JitHelpers& helpers) const;

  const JitObjects& objects_;
  const PagedMemory& memory_;
  std::uint64_t trace_list_ = 0;    // Its offset in the VM.
  std::map<Address, Known> known_;  // By return address.
};

}  // namespace heapspy::lua
