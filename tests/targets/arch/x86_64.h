#pragma once

inline constexpr unsigned long long address_bits = (1ULL << 47) - 1;

inline auto& interrupted_pc(void* context) {
  return static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
}

inline void trap() {
  asm volatile("int3");
}
inline constexpr int trap_length_to_skip = 0;

[[gnu::noinline]] inline bool spin() {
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

inline long give_back_keeping(void* block, long kept) {
  asm volatile(
      "mov %0, %%r10; mov %0, %%r11; mov %0, %%rax; call give_back; add %%r10, %%rax; sub "
      "%%r11, %%rax; mov %%rax, %0"
      : "+b"(kept)
      : "D"(block)
      : "rax", "r10", "r11", "memory", "cc");
  return kept;
}
