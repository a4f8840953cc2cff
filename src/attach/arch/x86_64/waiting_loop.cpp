#include "attach/waiting_loop.h"

#include <array>

#include "isa_arch/assembler.h"

namespace heapspy {

// Every system call changes rcx. `loop` keeps the flags.
std::optional<Bytes> make_waiting_loop(Address place, Address pc) {
  constexpr std::array<std::uint8_t, 2> loop_to_itself = {0xe2, 0xfe};
  x86::Assembler code(place);
  code.mov(x86::reg(ZYDIS_REGISTER_ECX), x86::imm(1U << 30));
  code.data(loop_to_itself);
  code.jump(pc);
  return code.code();
}

}  // namespace heapspy
