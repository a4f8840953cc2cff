#pragma once

inline constexpr unsigned long long address_bits = (1ULL << 48) - 1;

inline auto& interrupted_pc(void* context) {
  return static_cast<ucontext_t*>(context)->uc_mcontext.pc;
}

inline void trap() {
  asm volatile("brk 1");
}
inline constexpr int trap_length_to_skip = 4;

[[gnu::noinline]] inline bool spin() {
  register long changed asm("x20") = 0;
  asm volatile(
      ".irp r,0,1,2,3,4,5,6,7,8,9,16,17,19,30; mov x\\r, #0x1234; .endr\n"
      ".irp n,0,1,7,31; fmov d\\n, x0; .endr\n"
      "mov x20, #0x30000; cmp x0, x0\n"
      "1: sub x20, x20, #1; cbnz x20, 1b\n"
      "cset x20, ne; mov x10, #0x1234\n"
      ".irp r,0,1,2,3,4,5,6,7,8,9,16,17,19,30; eor x\\r, x\\r, x10; orr x20, x20, x\\r; .endr\n"
      ".irp n,0,1,7,31; fmov x0, d\\n; eor x0, x0, x10; orr x20, x20, x0; .endr\n"
      : "=r"(changed)
      :
      : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x16", "x17", "x19",
        "x30", "v0", "v1", "v7", "v31", "memory", "cc");
  return changed == 0;
}

inline long give_back_keeping(void* block, long kept) {
  asm volatile(
      ".irp r,6,9,14,15; mov x\\r, %0; .endr; mov x0, %1; bl give_back\n"
      "add %0, x6, x9; add %0, %0, x14; sub %0, %0, x15, lsl 1"
      : "+r"(kept)
      : "r"(block)
      : "x0", "x6", "x9", "x14", "x15", "x16", "x17", "x30", "memory", "cc");
  return kept;
}
