#pragma once

inline constexpr unsigned long long address_bits = (1ULL << 32) - 1;

inline auto& interrupted_pc(void* context) {
  return static_cast<ucontext_t*>(context)->uc_mcontext.arm_pc;
}

inline void trap() {
#ifdef __thumb__
  asm volatile(".inst.n 0xde01; .inst.n 0x46c0");
#else
  asm volatile(".inst 0xe7f001f0");
#endif
}
inline constexpr int trap_length_to_skip = 4;

[[gnu::noinline]] inline bool spin() {
  register long changed asm("r4") = 0;
  asm volatile(
      ".irp r,r0,r1,r2,r3,r5,r12,lr; mov \\r, #0x12; .endr\n"
      "mov r4, #0x30000\n"
      "1: subs r4, r4, #1; bne 1b\n"
      ".irp r,r0,r1,r2,r3,r5,r12,lr; eor \\r, \\r, #0x12; orr r4, r4, \\r; .endr\n"
      : "=r"(changed)
      :
      : "r0", "r1", "r2", "r3", "r5", "r12", "lr", "memory", "cc");
  return changed == 0;
}

inline long give_back_keeping(void* block, long kept) {
  asm volatile("mov r2, %0; mov r3, %0; mov r0, %1; bl give_back; add %0, r2, r2; sub %0, %0, r3"
               : "+r"(kept)
               : "r"(block)
               : "r0", "r2", "r3", "r12", "lr", "memory", "cc");
  return kept;
}
