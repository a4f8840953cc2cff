#include "probe_arch/runtime_path.h"

namespace heapspy::x86 {
namespace {

using stub::Region;
using enum Registers::Number;

Operand new_block_flag() {
  return mem(reg(r11), offsetof(Region, shared.has_new_block), 1);
}

}  // namespace

void note_new_block(HookAssembler& out) {
  out.mov(new_block_flag(), imm(1));
}

void pick_out_recycled_births(HookAssembler& out, std::span<const RecycledType> types) {
  Assembler::Label no_birth;
  Assembler::Label reused;
  Assembler::Label found;
  out.op(ZYDIS_MNEMONIC_TEST, reg(ZYDIS_REGISTER_ESI), reg(ZYDIS_REGISTER_ESI));
  out.branch(ZYDIS_MNEMONIC_JNZ, no_birth, ZYDIS_BRANCH_WIDTH_8);
  out.branch_if_dormant(no_birth);
  out.op(ZYDIS_MNEMONIC_CMP, new_block_flag(), imm(0));
  out.branch(ZYDIS_MNEMONIC_JZ, reused, ZYDIS_BRANCH_WIDTH_8);
  out.mov(new_block_flag(), imm(0));
  out.bind(no_birth);
  out.emit(ZYDIS_MNEMONIC_RET);
  out.bind(reused);
  for (const RecycledType& type : types) {
    Assembler::Label another;
    out.mov(reg(rax), imm(type.type.value()));
    out.op(ZYDIS_MNEMONIC_CMP, reg(rax), mem(reg(rdi), 8));
    out.branch(ZYDIS_MNEMONIC_JNZ, another, ZYDIS_BRANCH_WIDTH_8);
    if (type.has_items) out.mov(reg(rsi), mem(reg(rdi), 16));
    out.lea(reg(ZYDIS_REGISTER_ESI), mem(reg(ZYDIS_REGISTER_NONE), reg(rsi), 8, type.size));
    if (type.header != 0) out.op(ZYDIS_MNEMONIC_SUB, reg(rdi), imm(type.header));
    out.branch(ZYDIS_MNEMONIC_JMP, found);
    out.bind(another);
  }
  out.emit(ZYDIS_MNEMONIC_RET);
  out.bind(found);
}

void leave_if_small(HookAssembler& out, const Signature& signature, const PointerSwap& swap) {
  Assembler::Label large;
  out.mov(reg(rax), argument(signature.size));
  if (signature.count != 0) out.op(ZYDIS_MNEMONIC_IMUL, reg(rax), argument(signature.count));
  out.op(ZYDIS_MNEMONIC_SUB, reg(rax), imm(1));
  out.op(ZYDIS_MNEMONIC_CMP, reg(rax), imm(swap.largest_own_block));
  out.branch(ZYDIS_MNEMONIC_JNB, large, ZYDIS_BRANCH_WIDTH_8);
  out.jump(swap.original);
  out.bind(large);
}

void identify_running_call(HookAssembler& out, const CallPath& path) {
  Assembler::Label no_call;
  out.mov(reg(r10), frame(0));
  out.op(ZYDIS_MNEMONIC_SHL, reg(r10), imm(24));
  for (const std::uint64_t& offset : path.loads) {
    if (&offset != &path.loads.front()) {
      out.mov(reg(rax), mem(reg(rax), offset));
    } else if (path.is_thread_local) {
      out.emit(ZYDIS_MNEMONIC_MOV, {reg(rax), mem(reg(ZYDIS_REGISTER_NONE), offset)},
               ZYDIS_ATTRIB_HAS_SEGMENT_FS);
    } else {
      out.mov(reg(rax), imm(offset));
      out.mov(reg(rax), mem(reg(rax)));
    }
    out.op(ZYDIS_MNEMONIC_TEST, reg(rax), reg(rax));
    out.branch(ZYDIS_MNEMONIC_JLE, no_call, ZYDIS_BRANCH_WIDTH_8);
  }
  const auto add_fields = [&] {
    for (const std::uint8_t field : path.position_fields)
      out.op(ZYDIS_MNEMONIC_ADD, reg(r10), mem(reg(rax), field));
  };
  add_fields();
  out.mov(reg(rax), mem(reg(rax), path.caller_field));
  out.op(ZYDIS_MNEMONIC_TEST, reg(rax), reg(rax));
  out.branch(ZYDIS_MNEMONIC_JLE, no_call, ZYDIS_BRANCH_WIDTH_8);
  out.op(ZYDIS_MNEMONIC_ROL, reg(r10), imm(11));
  add_fields();
  out.bind(no_call);
}

void add_position(HookAssembler& out) {
  using stub::Positions;
  const auto eax = reg(ZYDIS_REGISTER_EAX);
  const auto r10d = reg(ZYDIS_REGISTER_R10D);
  constexpr std::uint64_t first_place = 8 - 8 * Positions::first_stack_word;
  constexpr std::uint64_t kept = first_place + 8 * Registers::callee_saved.size();
  Assembler::Label unknown;
  Assembler::Label known;
  out.mov(frame(kept), reg(r10));
  for (std::size_t n = 0; n < Registers::callee_saved.size(); ++n)
    out.mov(frame(first_place + 8 * n), reg(Registers::callee_saved.at(n)));
  // Positions::key_of
  out.lea(reg(r10), frame(8));
  out.op(ZYDIS_MNEMONIC_SHL, reg(r10), imm(17));
  out.mov(reg(rax), frame(0));
  out.op(ZYDIS_MNEMONIC_AND, eax, imm(0xfff));
  out.op(ZYDIS_MNEMONIC_SHL, eax, imm(8));
  out.op(ZYDIS_MNEMONIC_OR, reg(r10), reg(rax));
  out.emit(ZYDIS_MNEMONIC_IMUL, {reg(rax), reg(r10), imm(Positions::multiplier)});
  out.op(ZYDIS_MNEMONIC_SHR, reg(rax), imm(Positions::place_shift));
  out.op(ZYDIS_MNEMONIC_AND, eax, imm(Positions::place_slots - 1));
  out.op(ZYDIS_MNEMONIC_XOR, reg(r10),
         mem(reg(r11), reg(rax), 8, offsetof(Region, shared.positions.places)));
  out.op(ZYDIS_MNEMONIC_CMP, reg(r10), imm(Positions::place_count));
  out.branch(ZYDIS_MNEMONIC_JNB, unknown, ZYDIS_BRANCH_WIDTH_8);
  out.mov(reg(r10), mem(reg(rsp), reg(r10), 8, first_place));
  out.emit(ZYDIS_MNEMONIC_IMUL, {eax, r10d, imm(Positions::multiplier)});
  out.op(ZYDIS_MNEMONIC_SHR, eax, imm(32 - Positions::value_bits));
  out.op(ZYDIS_MNEMONIC_CMP, reg(r10),
         mem(reg(r11), reg(rax), 8, offsetof(Region, shared.positions.values)));
  out.branch(ZYDIS_MNEMONIC_JZ, known, ZYDIS_BRANCH_WIDTH_8);
  out.bind(unknown);
  out.op(ZYDIS_MNEMONIC_XOR, r10d, r10d);
  out.bind(known);
  out.op(ZYDIS_MNEMONIC_SHL, reg(r10), imm(10));
  out.op(ZYDIS_MNEMONIC_ADD, reg(r10), frame(kept));
}

}  // namespace heapspy::x86
