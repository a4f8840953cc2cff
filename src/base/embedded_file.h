#pragma once

#include <string_view>

// Defines name(), which gives the contents that the file had when heapspy was built.
// NOLINTBEGIN(modernize-avoid-c-arrays, bugprone-macro-parentheses): only the assembler knows the
// size.
#define HEAPSPY_EMBED(name, path)                                                                  \
  asm(".pushsection .rodata\n" #name "_start: .incbin \"" path "\"\n" #name "_end:\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const char name##_start[];                              \
  extern "C" [[gnu::visibility("hidden")]] const char name##_end[];                                \
  static std::string_view name() {                                                                 \
    return {name##_start, name##_end};                                                             \
  }
// NOLINTEND(modernize-avoid-c-arrays, bugprone-macro-parentheses)
