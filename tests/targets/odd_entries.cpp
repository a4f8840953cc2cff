// Functions whose first instructions are awkward to move, to be hooked with --alloc and --free.
// "run N" calls each N times. "spin" starts a thread that spends its time inside one's first bytes.

#include <atomic>

#include "target.h"

asm(R"(
.macro function name
  .p2align 4
  .globl \name
  .type \name, @function
  \name: .cfi_startproc
.endm
.macro end name
  .cfi_endproc
  .size \name, . - \name
.endm
.text
function with_endbr;     endbr64; mov %rdi, %rdi; nop; nop; jmp take;                end with_endbr
function early_branch;   test %edi, %edi; jz 1f; jmp take; 1: xor %eax, %eax; ret;   end early_branch
function rip_relative;   mov take_pointer(%rip), %rax; jmp *%rax;                    end rip_relative
function early_call;     push %rax; .cfi_def_cfa_offset 16; call take; pop %rcx; ret; end early_call
function loop_to_byte_2; mov $3, %al; 1: dec %al; jnz 1b; jmp take;                  end loop_to_byte_2
function slow_start;     nop; pause; pause; jmp take;                                end slow_start
function one_byte;       ret;                                                        end one_byte
function one_byte_tight; ret;                                                        end one_byte_tight
                         xor %eax, %eax; xor %ecx, %ecx; ret
.data
take_pointer: .quad take
.text
)");

extern "C" {
using Allocate = void*(std::size_t);
Allocate with_endbr, early_branch, rip_relative, early_call, loop_to_byte_2, slow_start;
void one_byte(void*);
void one_byte_tight(void*);
}

// The blocks are never touched, so any distinct addresses will do.
SITE void* take(std::size_t size) {
  static std::atomic<std::uintptr_t> next = 1 << 20;
  return reinterpret_cast<void*>(next.fetch_add(size));
}

int main() {
  serve([](Command command) {
    for (long round = 0; round < command.number; ++round) {
      for (Allocate* allocate :
           {with_endbr, early_branch, rip_relative, early_call, loop_to_byte_2}) {
        void* const block = used(allocate)(32);
        require(block != nullptr, "a block");
        if (round % 2 == 0) one_byte(block), one_byte_tight(block);
      }
      require(early_branch(0) == nullptr, "the branch is taken");
    }
    if (command.word == "spin") {
      start_thread([](void*) -> void* {
        while (true) require(slow_start(1) != nullptr, "a block");
      });
    }
    say("done");
  });
  _exit(0);
}
