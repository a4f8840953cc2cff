#include "attach/waiting_loop.h"

#include <array>

namespace heapspy {

// r0 is 0 at both ends. No C library keeps a condition in the flags across fork.
std::optional<Bytes> make_waiting_loop(Address /*place*/, Address pc) {
  const std::array<std::uint32_t, 5> code = {0xe3a00101,  // mov r0, #1 << 30
                                             0xe2500001,  // subs r0, r0, #1
                                             0x1afffffd,  // bne back one
                                             0xe51ff004,  // ldr pc, the next word
                                             static_cast<std::uint32_t>(pc.value())};
  return Bytes(bytes_of(code).begin(), bytes_of(code).end());
}

}  // namespace heapspy
