#include "isa/effect.h"

#include <cstring>

namespace heapspy {
namespace {

// The patterns are from the Arm Architecture Reference Manual's index by encoding.
struct Encoding {
  std::uint32_t word = 0;

  bool is(std::uint32_t mask, std::uint32_t pattern) const { return (word & mask) == pattern; }
  unsigned bits(unsigned lowest, unsigned count) const {
    return (word >> lowest) & ((1U << count) - 1);
  }
  std::int64_t signed_bits(unsigned lowest, unsigned count) const {
    return static_cast<std::int32_t>(word << (32 - lowest - count)) >> (32 - count);
  }
  unsigned first() const { return bits(0, 5); }
  unsigned base() const { return bits(5, 5); }
  // In most fields, the stack pointer's number means a register that is always zero.
  static std::optional<WordPlace> unless_zero(unsigned number) {
    return number != Registers::stack_pointer ? std::optional(WordPlace{number}) : std::nullopt;
  }
};

void note_written(Effect& effect, unsigned number) {
  if (Encoding::unless_zero(number)) effect.written.set(number);
}

void decode_control(Encoding code, Address address, Effect& effect) {
  using enum Effect::Flow;
  using enum Effect::Condition;
  const auto go = [&](Effect::Flow flow, unsigned lowest, unsigned count) {
    effect.flow = flow;
    effect.target = address + static_cast<std::uint64_t>(4 * code.signed_bits(lowest, count));
  };
  if (code.is(0xfc000000, 0x14000000)) {  // b
    go(jump, 0, 26);
  } else if (code.is(0xfc000000, 0x94000000) || code.is(0xfeff0000, 0xd63f0000)) {  // bl, blr
    effect.flow = call;
  } else if (code.is(0xffff0000, 0xd65f0000)) {  // ret
    effect.flow = leave;
  } else if (code.is(0xfe000000, 0xd6000000)) {  // br
    effect.flow = computed_jump;
  } else if (code.is(0xff000000, 0x54000000)) {  // b.cond
    go(branch, 5, 19);
    if (code.bits(1, 3) == 0) effect.condition = code.bits(0, 1) == 0 ? zero : not_zero;
  } else if (code.is(0x7e000000, 0x34000000)) {  // cbz, cbnz
    go(branch, 5, 19);
    effect.condition = code.bits(24, 1) == 0 ? zero : not_zero;
    effect.tested = WordPlace{code.first()};
  } else if (code.is(0x7e000000, 0x36000000)) {  // tbz, tbnz
    go(branch, 5, 14);
  } else if (code.is(0xff000000, 0xd4000000)) {  // brk and the like
    effect.flow = trap;
  } else if (code.is(0xffe00000, 0xd5200000)) {  // mrs
    note_written(effect, code.first());
  }
}

void decode_transfer(Encoding code, Effect& effect) {
  const bool is_pair = code.is(0x3a000000, 0x28000000);
  const bool is_store = is_pair ? code.bits(22, 1) == 0 : code.is(0x20c00000, 0x20000000);
  const bool is_atomic = code.is(0x3f200c00, 0x38200000);
  const bool moves_base = is_pair ? code.bits(23, 1) == 1 : code.is(0x3b200400, 0x38000400);
  if (moves_base) effect.written.set(code.base());
  if (code.bits(26, 1) == 0 && (!is_store || is_atomic)) {  // To general registers.
    note_written(effect, code.first());
    if (is_pair) note_written(effect, code.bits(10, 5));
  }
  WordPlace memory{code.base()};
  if (code.is(0xff800000, 0xf9000000)) memory.offset = 8 * code.bits(10, 12);    // ldr, str
  if (code.is(0xffa00c00, 0xf8000000)) memory.offset = code.signed_bits(12, 9);  // ldur, stur
  if (!memory.offset) return;
  if (Encoding::unless_zero(code.first())) {
    using enum Effect::Transfer::Kind;
    effect.transfer = {.kind = is_store ? store : load,
                       .value = code.first(),
                       .base = code.base(),
                       .offset = static_cast<std::uint64_t>(*memory.offset)};
  }
  effect.destination = is_store ? memory : Encoding::unless_zero(code.first());
  effect.source = is_store ? Encoding::unless_zero(code.first()) : memory;
}

void decode_arithmetic(Encoding code, Address at, Effect& effect) {
  constexpr auto address = Effect::Transfer::Kind::address;
  if (code.is(0x9f000000, 0x90000000)) {  // adrp
    const auto pages = static_cast<std::uint64_t>(4 * code.signed_bits(5, 19) + code.bits(29, 2));
    effect.transfer = {address, code.first(), {}, {}, at.align_down(4096).value() + 4096 * pages};
  } else if (code.is(0xffc00000, 0x91000000)) {  // add, with a constant
    effect.transfer = {address, code.first(), code.base(), {}, code.bits(10, 12)};
  }
  const bool is_move = code.is(0xffe0ffe0, 0xaa0003e0);
  // More than do, which only forgets a test.
  effect.sets_flags = code.bits(29, 1) == 1 && !is_move;
  if (code.is(0x3f800000, 0x11000000) || code.is(0x3fe00000, 0x0b200000)) {  // add, sub: also to sp
    effect.written.set(code.first());
  } else if (!code.is(0x3fe00000, 0x3a400000)) {  // ccmp and ccmn have flags in that field.
    note_written(effect, code.first());
  }
  if (code.is(0xfffffc1f, 0xf100001f)) effect.tested = WordPlace{code.base()};  // cmp with 0
  if (!is_move) return;
  effect.destination = Encoding::unless_zero(code.first());
  effect.source = Encoding::unless_zero(code.bits(16, 5));
}

}  // namespace

std::optional<Effect> decode_effect(ByteView code, Address address) {
  Encoding encoding;
  if (code.size() < sizeof encoding.word) return std::nullopt;
  std::memcpy(&encoding.word, code.data(), sizeof encoding.word);
  Effect effect{.next = address + sizeof encoding.word};
  if (encoding.is(0x1c000000, 0x14000000)) {
    decode_control(encoding, address, effect);
  } else if (encoding.is(0x0a000000, 0x08000000)) {
    decode_transfer(encoding, effect);
  } else if (encoding.is(0x1c000000, 0x10000000) || encoding.is(0x0e000000, 0x0a000000)) {
    decode_arithmetic(encoding, address, effect);
  } else if (encoding.is(0x0e000000, 0x0e000000)) {  // Floating point and vectors.
    effect.sets_flags = true;
    // Conversions, and moves of a vector's element.
    if (encoding.is(0x5f20fc00, 0x1e200000) || encoding.is(0xbfe0ec00, 0x0e002c00))
      note_written(effect, encoding.first());
  } else {
    return std::nullopt;
  }
  return effect;
}

}  // namespace heapspy
