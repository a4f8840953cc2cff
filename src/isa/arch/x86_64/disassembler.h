#pragma once

#include <Zydis/Zydis.h>

#include <array>

#include "base/memory_reader.h"

namespace heapspy::x86 {

struct Instruction {
  ZydisDecodedInstruction decoded{};
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  Address end;
};

// Stops at the first bytes that are no instruction.
template <typename Visit>
void for_each_instruction(ByteView code, Address from, const Visit& visit) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  Instruction next{.end = from};
  while (!code.empty() &&
         ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &next.decoded,
                                             next.operands.data()))) {
    code = code.subspan(next.decoded.length);
    next.end = next.end + next.decoded.length;
    visit(next);
  }
}

}  // namespace heapspy::x86
