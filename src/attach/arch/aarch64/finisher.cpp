#include "attach/finisher.h"

#include <cstddef>
#include <stdexcept>

#include "isa_arch/assembler.h"

namespace heapspy {

const std::uint64_t Finisher::call_end = 16;

// A system call keeps the flags and every register but x0, so the way back is a direct branch.
std::optional<Bytes> Finisher::code(Address place, Address pc) {
  using enum Registers::Number;
  using enum a64::Assembler::Access;
  using enum a64::Assembler::Operation;
  if (!a64::within_reach(place, pc)) return std::nullopt;
  a64::Assembler code(place);
  a64::Assembler::Label has_result;
  a64::Assembler::Label done;
  code.data(signature);
  const Address again = code.here();
  code.access(load, x0, a64::sp, offsetof(Frame, arguments));
  code.emit(a64::system_call);
  const bool is_as_promised = code.here() == place + call_end;

  // An interrupted recvmmsg leaves this error in its socket, for the next call to get.
  code.add(x0, x0, erestartsys);
  code.jump_unless_zero(x0, has_result);
  code.jump(again);
  code.bind(has_result);
  code.add(x0, x0, -erestartsys);
  code.jump_if_zero(x0, done);
  code.extract_bits(x1, x0, 63, 1);
  code.jump_unless_zero(x1, done);
  code.access(load, x1, a64::sp, offsetof(Frame, done));
  code.compute(add, x1, x1, x0);
  code.access(store, x1, a64::sp, offsetof(Frame, done));
  code.access(load, x1, a64::sp, offsetof(Frame, second_after));
  code.compute(subtract, x1, x1, x0);
  code.jump_unless_zero(x1, done);
  code.access(store, x1, a64::sp, offsetof(Frame, second_after));
  code.access(load, x1, a64::sp, offsetof(Frame, second));
  code.access(load, x2, a64::sp, offsetof(Frame, second) + word_size);
  code.jump(again);

  code.bind(done);
  code.access(load, x0, a64::sp, offsetof(Frame, done));
  for (const auto number : {x1, x2, x3})
    code.access(load, number, a64::sp, offsetof(Frame, arguments) + word_size * number);
  code.add(a64::sp, a64::sp, sizeof(Frame));
  code.jump(pc);
  if (!is_as_promised || code.code().size() > size)
    throw std::logic_error("the finisher does not fit its layout");
  return code.code();
}

}  // namespace heapspy
