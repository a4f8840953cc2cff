#pragma once

// Seccomp filters for the programs that confine themselves.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <cstddef>

#include "target.h"

namespace filters {

class Program {
 public:
  Program& add(long call, std::uint32_t action) {
    load(offsetof(seccomp_data, nr));
    return answer_if(static_cast<std::uint32_t>(call), action);
  }

  // Only for calls with this second argument.
  Program& add(long call, std::uint32_t argument, std::uint32_t action) {
    load(offsetof(seccomp_data, nr));
    code_.at(length_++) =
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(call), 0, 3);
    load(offsetof(seccomp_data, args) + sizeof(std::uint64_t));
    return answer_if(argument, action);
  }

  Program& end(std::uint32_t action) {
    code_.at(length_++) = BPF_STMT(BPF_RET | BPF_K, action);
    return *this;
  }

  const sock_fprog* get() {
    program_ = {length_, code_.data()};
    return &program_;
  }

 private:
  void load(std::uint32_t offset) {
    code_.at(length_++) = BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset);
  }

  Program& answer_if(std::uint32_t value, std::uint32_t action) {
    code_.at(length_++) = BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1);
    return end(action);
  }

  std::array<sock_filter, 32> code_{};
  unsigned short length_ = 0;
  sock_fprog program_{};
};

// With no function of the C library, as Go would. Only x86-64 has this here.
inline long install_with_own_code([[maybe_unused]] Program& filter) {
  long result = SYS_seccomp;
#ifdef __x86_64__
  asm volatile("syscall"
               : "+a"(result)
               : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(filter.get())
               : "rcx", "r11", "memory");
#endif
  return result;
}

}  // namespace filters
