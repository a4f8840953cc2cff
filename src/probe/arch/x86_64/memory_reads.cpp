#include "probe/memory_reads.h"

#include "isa_arch/disassembler.h"

namespace heapspy {

MemoryReads find_memory_reads(ByteView code, Address from) {
  MemoryReads reads;
  x86::for_each_instruction(code, from, [&](const x86::Instruction& instruction) {
    const ZydisDecodedOperand& source = instruction.operands[1];
    if (instruction.decoded.mnemonic != ZYDIS_MNEMONIC_MOV ||
        source.type != ZYDIS_OPERAND_TYPE_MEMORY)
      return;
    const bool is_variable = source.mem.base == ZYDIS_REGISTER_RIP;
    if (is_variable && source.size == 64)
      reads.pointer_variables.push_back(instruction.end + source.mem.disp.value);
    if (!is_variable && source.size == 32) reads.int_fields.push_back(source.mem.disp.value);
  });
  return reads;
}

}  // namespace heapspy
