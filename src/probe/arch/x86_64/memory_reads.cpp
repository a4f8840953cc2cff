#include "probe_arch/memory_reads.h"

#include <Zydis/Zydis.h>

#include <array>

namespace heapspy {

MemoryReads find_memory_reads(ByteView code, Address from) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  MemoryReads reads;
  while (!code.empty() && ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(),
                                                              &instruction, operands.data()))) {
    code = code.subspan(instruction.length);
    from = from + instruction.length;
    const ZydisDecodedOperand& source = operands[1];
    if (instruction.mnemonic != ZYDIS_MNEMONIC_MOV || source.type != ZYDIS_OPERAND_TYPE_MEMORY)
      continue;
    const bool is_variable = source.mem.base == ZYDIS_REGISTER_RIP;
    if (is_variable && source.size == 64)
      reads.pointer_variables.push_back(from + source.mem.disp.value);
    if (!is_variable && source.size == 32) reads.int_fields.push_back(source.mem.disp.value);
  }
  return reads;
}

}  // namespace heapspy
