// Its only thread spins in a leaf that keeps values in every place a debugger might disturb, and
// checks errno across the allocator in between. SIGUSR1 makes it say "intact" and exit.

#include <csignal>

#include "target.h"

namespace {

volatile sig_atomic_t finish;

// True if nothing changed.
[[gnu::noinline]] bool spin() {
  long changed = 0;
  asm volatile(
      ".irp r,rax,rbx,rdx,rsi,rdi,r8,r9,r10,r11,r12,r13,r14; movq $0x1234, %%\\r; .endr\n"
      ".irp n,0,1,7,15; movq %%rax, %%xmm\\n; .endr\n"
      ".irp o,16,64,128; movq %%rax, -\\o(%%rsp); .endr\n"
      "movl $200000, %%ecx; stc; std\n"
      "1: loop 1b\n"
      "pushfq; popq %%rcx; cld\n"
      "notq %%rcx; andq $0x401, %%rcx\n"
      ".irp r,rax,rbx,rdx,rsi,rdi,r8,r9,r10,r11,r12,r13,r14; xorq $0x1234, %%\\r; orq %%\\r, "
      "%%rcx; .endr\n"
      ".irp n,0,1,7,15; movq %%xmm\\n, %%rax; xorq $0x1234, %%rax; orq %%rax, %%rcx; .endr\n"
      ".irp o,16,64,128; movq -\\o(%%rsp), %%rax; xorq $0x1234, %%rax; orq %%rax, %%rcx; .endr\n"
      : "=c"(changed)
      :
      : "rax", "rbx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "xmm0",
        "xmm1", "xmm7", "xmm15", "memory", "cc");
  return changed == 0;
}

}  // namespace

int main() {
  static_cast<void>(std::signal(SIGUSR1, [](int) { finish = 1; }));
  say("ready");
  while (finish == 0) {
    require(spin(), "registers, flags and the red zone are kept");
    *used(&errno) = EDOM;
    std::free(used(std::realloc(used(std::malloc(100)), 5000)));
    require(*used(&errno) == EDOM, "errno is kept");
  }
  say("intact");
}
