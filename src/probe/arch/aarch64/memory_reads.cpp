#include "probe/memory_reads.h"

#include <array>
#include <cstring>

#include "isa_arch/assembler.h"

namespace heapspy {

MemoryReads find_memory_reads(ByteView code, Address from) {
  constexpr std::int64_t page = 4096;
  MemoryReads reads;
  // A variable's address is built up in a register, by adrp and add.
  std::array<Address, 32> addresses{};
  for (std::size_t offset = 0; offset + a64::instruction_size <= code.size();
       offset += a64::instruction_size) {
    a64::Instruction bits = 0;
    std::memcpy(&bits, &code[offset], sizeof bits);
    Address& result = addresses.at(bits & 31);
    const Address base = addresses.at(bits >> 5 & 31);
    const std::uint64_t amount = bits >> 10 & 0xfff;
    if ((bits & 0x9f000000) == 0x90000000) {
      const std::int64_t pages =
          std::int64_t{static_cast<std::int32_t>(bits << 8) >> 13} * 4 + (bits >> 29 & 3);
      result = (from + offset).align_down(page) + pages * page;
    } else if (bits >> 22 == 0x244 && base) {  // add
      result = base + amount;
    } else if ((bits >> 22 == 0x3e5 || bits >> 10 == 0x3237ff) && base) {  // ldr or ldar
      reads.pointer_variables.push_back(bits >> 22 == 0x3e5 ? base + 8 * amount : base);
    } else if (bits >> 22 == 0x2e5) {  // ldr of 32 bits
      reads.int_fields.push_back(4 * amount);
    }
  }
  return reads;
}

}  // namespace heapspy
