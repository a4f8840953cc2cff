// 32-bit ARM has no jump breakpoints, so it needs no assembler. A library needs one source.
