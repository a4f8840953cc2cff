// See first_instructions.cpp. Each function gets 32 in r0.

.syntax unified

.macro label name
  .type \name, %function
\name:
.endm

// Thumb code is placed off a word boundary, since the pc then counts differently for literals.
.macro function name, padding=0
  .pushsection .data.rel.ro
  .word starts_with_\name
  .popsection
  .p2align 2
  .if \padding
    mov r8, r8
  .endif
  .globl starts_with_\name
  label starts_with_\name
.endm

// A call would overwrite the return address. So it is saved first, by a function that is not
// hooked, which then goes on into one that is.
.macro calling name, instruction:vararg
  .pushsection .data.rel.ro
  .word before_\name
  .popsection
  .p2align 2
  label before_\name
  ldr r2, =return_address
  mov r3, lr
  str r3, [r2]
  ldr r3, =take
  .globl starts_with_\name
  label starts_with_\name
  \instruction
  ldr r2, =return_address
  ldr r2, [r2]
  bx r2
  .ltorg
.endm

.macro common set, padding
  function \set\()_branch, \padding;   b 1f; movs r0, #0; bx lr
                                       1: ldr r3, =take; bx r3; .ltorg
  function \set\()_literal, \padding;  ldr r1, 2f; b 3f; .p2align 2; 2: .word 32
  function \set\()_adr, \padding;      adr r1, 2f; ldr r1, [r1]; b 3f; .p2align 2; 2: .word 32
                                       3: cmp r1, r0; beq 1b; movs r0, #0; bx lr
  function \set\()_push, \padding;     push {r4, lr}; bl take; pop {r4, pc}
  calling \set\()_call_to_arm,         bl in_arm
  calling \set\()_call_to_thumb,       bl in_thumb
  calling \set\()_call_register,       blx r3
.endm

.globl functions_start, functions_end, code_start, code_end
.section .data.rel.ro, "aw"
.p2align 2
functions_start:

.lcomm return_address, 4

.text
code_start:
.arm
label in_arm; b take
.thumb
label in_thumb; ldr r3, =take; bx r3; .ltorg

.arm
common arm, 0
function arm_either_way;    beq 1f; bne 2f; movs r0, #0; bx lr
                            1: bne 3f; b take; 2: b take; 3: movs r0, #0; bx lr
.thumb
common thumb, 1
function thumb_either_way;  beq 1f; bne 2f; b 3f; 1: bne 3f; 2: ldr r3, =take; bx r3
                            3: movs r0, #0; bx lr; .ltorg

#if __ARM_ARCH_ISA_THUMB >= 2
function taken_cbnz, 1;     cbnz r0, 1f; b 2f
function untaken_cbz;       cbz r0, 2f; b 1f
function wide_branch, 1;    b.w 1f; b 2f
function wide_either_way;   beq.w 3f; bne.w 1f; b 2f; 3: bne 2f
                            1: b.w in_thumb; 2: movs r0, #0; bx lr
                            .p2align 2; 4: .word 32
function wide_literal, 1;   ldr.w r1, 4b; cmp r1, r0; beq 1b; b 2b
function wide_push;         push {r4-r9, lr}; pop {r4-r9, lr}; b 1b
function if_then;           itee eq; moveq r1, #32; movne r1, #16; addne r1, r1, #16
                            cmp r1, r0; beq 1b; b 2b
#endif
code_end:

.section .data.rel.ro
functions_end:
.section .note.GNU-stack, "", %progbits
