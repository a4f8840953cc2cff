#include <bit>

#include "probe_arch/copy_writer.h"

namespace heapspy {
namespace {

struct Thumb {
  std::uint16_t first;
  std::uint16_t second = 0;

  Thumb(ByteView code, std::size_t offset) : first(instruction_in<std::uint16_t>(code, offset)) {
    if (is_wide()) second = instruction_in<std::uint16_t>(code, offset + sizeof first);
  }

  bool is_wide() const { return first >= 0xe800; }
  std::size_t length() const { return is_wide() ? 4 : 2; }
  bool has(std::uint16_t mask, std::uint16_t value) const { return (first & mask) == value; }
  bool is_wide_branch() const { return has(0xf800, 0xf000) && second >= 0x8000; }
  bool is_hint_or_barrier() const { return has(0xffef, 0xf3af) && (second & 0xd000) == 0x8000; }
  // How many instructions an IT makes conditional.
  int block_length() const {
    return has(0xff00, 0xbf00) && first % 16 != 0 ? 4 - std::countr_zero(first) : 0;
  }

  // Errs on the side of yes.
  bool depends_on_place() const {
    if (is_wide_branch()) return !is_hint_or_barrier();
    if (is_wide()) {
      const bool is_load = has(0xfe00, 0xe800) || has(0xfe00, 0xf800) || has(0xee00, 0xec00);
      const bool is_adr = has(0xfb5f, 0xf20f);
      const bool is_table_branch = has(0xfff0, 0xe8d0);
      return (is_load && first % 16 == 15) || is_adr || is_table_branch;
    }
    const bool reads_pc = has(0xfc78, 0x4478) || has(0xfe87, 0x4487);
    return reads_pc || has(0xff80, 0x4780) /* blx */ || has(0xf800, 0x4800) /* ldr */ ||
           has(0xf800, 0xa000) /* adr */ || has(0xf500, 0xb100) /* cbz */ ||
           has(0xff00, 0xbe00) /* bkpt */ || first >= 0xd000 /* b, udf and svc */;
  }
};

// False if it is none.
bool move_wide_branch(Thumb code, Address next, CopyWriter& out) {
  const std::uint32_t sign = code.first >> 10 & 1;
  const std::uint32_t j1 = code.second >> 13 & 1;
  const std::uint32_t j2 = code.second >> 11 & 1;
  const std::uint32_t low = (code.second & 0x7ff) << 1;
  const bool is_call = (code.second & 0x4000) != 0;
  const bool stays_thumb = (code.second & 0x1000) != 0;
  if (!is_call && !stays_thumb) {
    const std::uint32_t condition = code.first >> 6 & 15;
    if (condition >= CopyWriter::always) return false;
    out.branch(
        next + sign_extend(sign << 20 | j2 << 19 | j1 << 18 | (code.first & 63) << 12 | low, 21),
        condition);
    return true;
  }
  const std::int64_t distance = sign_extend(
      sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | (code.first & 0x3ff) << 12 | low,
      25);
  if (is_call) out.set(Registers::lr, next);
  out.branch((stays_thumb ? next : next.align_down(word_size)) + distance);
  return true;
}

// False if there is no way.
bool redo_in_arm(Thumb code, Address next, CopyWriter& out) {
  const Address pc = out.from() + 4;
  const Address literals = pc.align_down(word_size);
  const std::uint32_t low_register = code.first >> 8 & 7;
  const std::uint32_t byte = code.first & 0xff;
  if (code.is_wide_branch()) return move_wide_branch(code, next, out);
  if (code.has(0xff7f, 0xf85f) && code.second >> 12 < Registers::stack_pointer) {
    const std::uint32_t distance = code.second & 0xfff;
    out.load_literal(code.second >> 12, byte >= 0x80 ? literals + distance : literals - distance);
  } else if (code.has(0xf800, 0x4800)) {
    out.load_literal(low_register, literals + 4 * byte);
  } else if (code.has(0xf800, 0xa000)) {
    out.set(low_register, literals + 4 * byte);
  } else if (code.has(0xff80, 0x4780) && (code.first >> 3 & 15) < Registers::lr) {
    out.call_register(code.first >> 3 & 15, next);
  } else if (code.has(0xf000, 0xd000) && code.first < 0xde00) {
    out.branch(pc + 2 * sign_extend(byte, 8), code.first >> 8 & 15);
  } else if (code.has(0xf800, 0xe000)) {
    out.branch(pc + 2 * sign_extend(code.first, 11));
  } else {
    return false;
  }
  return true;
}

// ARM code cannot test a register and leave the flags, so this stays in Thumb.
void move_compare_and_branch(Thumb code, Address next, CopyWriter& out) {
  constexpr std::uint16_t distance_bits = 0x02f8;
  constexpr std::uint16_t past_first_exit = 4 << 3;
  out.emit_thumb(static_cast<std::uint16_t>((code.first & ~distance_bits) | past_first_exit),
                 out.from());
  out.leave_thumb_for(next);
  out.leave_thumb_for(next + 2 + ((code.first >> 2 & 0x3e) | (code.first >> 3 & 0x40)));
}

}  // namespace

Address move_thumb(ByteView code, CopyWriter& out) {
  const Thumb first(code, 0);
  const Address next = out.from() + first.length();
  if (first.has(0xf500, 0xb100)) {
    move_compare_and_branch(first, next, out);
    return next;
  }
  if (first.depends_on_place()) {
    if (!redo_in_arm(first, next, out)) refuse_to_move(first.first);
    out.leave_for(next);
    return next;
  }
  std::size_t offset = 0;
  for (int left = first.block_length(); left >= 0; --left) {
    const Thumb instruction(code, offset);
    if (instruction.depends_on_place()) refuse_to_move(first.first);
    out.emit_thumb(code.subspan(offset, instruction.length()), out.from() + offset);
    offset += instruction.length();
  }
  out.leave_thumb_for(out.from() + offset);
  return out.from() + offset;
}

}  // namespace heapspy
