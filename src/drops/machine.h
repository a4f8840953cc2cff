#pragma once

// What hardware breakpoints need to know of the processor.

#include <cstdint>
#include <optional>
#include <span>

#include "base/memory_reader.h"
#include "base_arch/registers.h"

namespace heapspy {

struct SampledRegisters {
  Registers registers;
  std::uint64_t flags = 0;
};

// For perf_event_attr::sample_regs_user. 0 where heapspy has no use for hardware breakpoints.
std::uint64_t sampled_register_mask();
// `words` has one for each bit of that mask.
SampledRegisters read_sampled_registers(std::span<const std::uint64_t> words);

// Whether the conditional branch at the start of `code` is about to be taken.
std::optional<bool> is_branch_taken(ByteView code, const SampledRegisters& state);
// The memory that the instruction at the start of `code` is about to write. Null if there is none.
Address written_address(ByteView code, const Registers& registers);
// Where the indirect call or jump at the start of `code` is about to go. Null if that is not known.
Address indirect_target(ByteView code, const Registers& registers, const MemoryReader& memory);

}  // namespace heapspy
