// See first_instructions.cpp. Each function gets 32 in x0, and has a landing pad.

.macro function name, pad="bti c"
  .pushsection .data.rel.ro
  .quad starts_with_\name
  .popsection
  .globl starts_with_\name
  .type starts_with_\name, %function
starts_with_\name: \pad
.endm

.macro succeed_if left, right
  cmp \left, \right
  b.eq succeed
  b fail
.endm

.arch armv8.5-a
.globl functions_start, functions_end, code_start, code_end
.section .data.rel.ro, "aw"
.p2align 3
functions_start:

.text
.p2align 16
code_start:
succeed: b take
fail: mov x0, #0; ret
.p2align 3
literal: .quad 32

function branch;         b succeed; b fail
function taken_cbnz;     cbnz x0, succeed; b fail
function untaken_cbz;    cbz x0, fail; b succeed
function taken_tbnz;     tbnz x0, #5, succeed; b fail
function untaken_tbz;    tbz x0, #5, fail; b succeed
function condition;      b.al succeed; b fail
function literal;        ldr x1, literal; succeed_if x1, x0
function short_literal;  ldr w1, literal; succeed_if x1, x0
function adr;            adr x1, literal; ldr x1, [x1]; succeed_if x1, x0
function adrp;           adrp x1, literal; ldr x1, [x1, :lo12:literal]; succeed_if x1, x0
function signing, paciasp
  stp x29, x30, [sp, #-16]!; bl take; ldp x29, x30, [sp], #16; autiasp; ret
function signing_with_key_b, pacibsp
  stp x29, x30, [sp, #-16]!; bl take; ldp x29, x30, [sp], #16; autibsp; ret
.p2align 16
code_end:

.section .data.rel.ro
functions_end:
.section .note.GNU-stack, "", %progbits
