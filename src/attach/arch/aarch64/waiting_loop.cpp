#include "attach/waiting_loop.h"

#include "isa_arch/assembler.h"

namespace heapspy {

// x0 is 0 at both ends.
std::optional<Bytes> make_waiting_loop(Address place, Address pc) {
  constexpr a64::Instruction back_one_unless_x0_is_zero = 0xb5ffffe0;
  if (!a64::within_reach(place, pc)) return std::nullopt;
  a64::Assembler code(place);
  code.set(Registers::x0, 1U << 30);
  code.add(Registers::x0, Registers::x0, -1);
  code.emit(back_one_unless_x0_is_zero);
  code.jump(pc);
  return code.code();
}

}  // namespace heapspy
