#include <bit>

#include "probe_arch/copy_writer.h"

namespace heapspy {
namespace {

// It adds a constant to the pc, or subtracts one.
bool is_adr(std::uint32_t bits) {
  return (bits & 0x0fff0000) == 0x028f0000 || (bits & 0x0fff0000) == 0x024f0000;
}

// Errs on the side of yes.
bool arm_depends_on_place(std::uint32_t bits) {
  const auto is_pc = [bits](int lowest) { return (bits >> lowest & 15) == 15; };
  const bool is_store = (bits & 1 << 20) == 0;
  switch (bits >> 25 & 7) {
    case 0:  // Arithmetic on registers, the rarer loads and stores, and bx.
      if ((bits & 0x0ffffff0) == 0x012fff10) return is_pc(0);
      return is_pc(16) || is_pc(0) || (bits & 0x0ff000f0) == 0x01200070;
    case 1:  // Arithmetic on a constant; movw and movt have part of theirs there.
      return is_pc(16) && (bits & 0x0fb00000) != 0x03000000;
    case 2:  // Loads and stores.
      return is_pc(16) || (is_store && is_pc(12));
    case 3:  // The same with an index; or media instructions, among them the undefined one.
      if ((bits & 1 << 4) != 0) return (bits & 0x0ff000f0) == 0x07f000f0;
      return is_pc(16) || (is_store && is_pc(12));
    case 4:  // Several registers at once.
      return is_store && (bits & 1 << 15) != 0;
    case 6:  // Floating-point loads and stores.
      return is_pc(16);
    default:  // Other floating-point work, and svc.
      return (bits >> 24 & 15) == 15;
  }
}

}  // namespace

Address move_arm(ByteView code, CopyWriter& out) {
  const auto bits = instruction_in<std::uint32_t>(code);
  const std::uint32_t condition = bits >> 28;
  const std::uint32_t result = bits >> 12 & 15;
  const Address next = out.from() + sizeof bits;
  const Address pc = next + sizeof bits;
  const bool is_branch = (bits >> 25 & 7) == 5;
  const Address target = pc + 4 * sign_extend(bits, 24);
  if (condition > CopyWriter::always) {
    if (!is_branch) refuse_to_move(bits);
    out.set(Registers::lr, next);  // blx, into Thumb code.
    out.branch(target + (bits >> 23 & 2) + thumb_bit);
  } else if (is_branch) {
    if ((bits & 1 << 24) != 0) out.set(Registers::lr, next, condition);
    out.branch(target, condition);
  } else if ((bits & 0x0ffffff0) == 0x012fff30 && (bits & 15) < Registers::lr) {
    out.call_register(bits & 15, next, condition);
  } else if ((bits & 0x0f7f0000) == 0x051f0000 && result < Registers::stack_pointer) {
    const std::uint32_t distance = bits & 0xfff;
    out.load_literal(result, (bits & 1 << 23) != 0 ? pc + distance : pc - distance, condition);
  } else if (is_adr(bits) && result < Registers::stack_pointer) {
    const std::uint32_t distance = std::rotr(bits & 0xff, static_cast<int>(bits >> 7 & 30));
    out.set(result, (bits & 1 << 23) != 0 ? pc + distance : pc - distance, condition);
  } else if (arm_depends_on_place(bits)) {
    refuse_to_move(bits);
  } else {
    out.emit_arm(bits, out.from());
  }
  out.leave_for(next);
  return next;
}

}  // namespace heapspy
