/* One read-only image with its entry point first. Anything writable is an error. */
ENTRY(heapspy_slow_path)
SECTIONS {
  .text 0x10000 : { KEEP(*(.text.entry)) *(.text*) *(.rodata*) }
  .data : { *(.data*) *(.bss*) *(.got*) }
  /DISCARD/ : { *(.eh_frame*) *(.note*) *(.comment) }
}
ASSERT(SIZEOF(.data) == 0, "the stub cannot have data of its own")
