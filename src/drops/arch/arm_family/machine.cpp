#include "drops/machine.h"

namespace heapspy {

std::uint64_t sampled_register_mask() {
  return 0;
}

SampledRegisters read_sampled_registers(std::span<const std::uint64_t> /*words*/) {
  return {};
}

std::optional<bool> is_branch_taken(ByteView /*code*/, const SampledRegisters& /*state*/) {
  return std::nullopt;
}

Address written_address(ByteView /*code*/, const Registers& /*registers*/) {
  return {};
}

Address indirect_target(ByteView /*code*/, const Registers& /*registers*/,
                        const MemoryReader& /*memory*/) {
  return {};
}

}  // namespace heapspy
