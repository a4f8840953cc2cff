#include "probe_arch/displaced_code.h"

#include "probe_arch/copy_writer.h"

namespace heapspy {

DisplacedCode displace(ByteView code, Address from, std::size_t /*length*/, Address to) {
  CopyWriter out(from, to.align_down(word_size));
  const Address next = from == instruction_at(from) ? move_arm(code, out) : move_thumb(code, out);
  return std::move(out).finish(next);
}

std::size_t patch_offset(ByteView /*function*/) {
  return 0;
}

// Literals lie among the instructions, so a branch back to the start cannot be looked for.
void check_patchable(ByteView code, std::size_t /*size*/, std::size_t /*length*/) {
  for (const ByteView trap : {trap_instruction(Address()), trap_instruction(Address(thumb_bit))}) {
    if (std::ranges::equal(code.first(std::min(code.size(), trap.size())), trap))
      throw Immovable("it already has a breakpoint, from a debugger or a uprobe");
  }
}

// The undefined instructions that the kernel turns into SIGTRAP. The short one also serves for the
// first half of a wide instruction.
ByteView trap_instruction(Address place) {
  static constexpr std::uint32_t arm = 0xe7f001f0;
  static constexpr std::uint16_t thumb = 0xde01;
  return place == instruction_at(place) ? bytes_of(arm) : bytes_of(thumb);
}

std::optional<Address> target_of_jump(ByteView /*code*/, Address /*from*/) {
  return std::nullopt;
}

// Literals lie among the instructions. Traps see for themselves which calls are nested.
std::vector<Branch> branches_in(ByteView /*code*/, Address /*from*/) {
  return {};
}

}  // namespace heapspy
