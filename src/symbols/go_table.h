#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "symbols/debug_info.h"
#include "symbols/elf_image.h"

namespace heapspy {

// The table from which Go prints its own tracebacks, and which stripping leaves. It reads the
// 64-bit formats of Go 1.18 and later. Addresses are the file's, and the image has to outlive it.
class GoTable {
 public:
  struct Function {
    std::string_view name;
    std::uint64_t start = 0;
    ByteView record;
  };

  static std::optional<GoTable> open(const ElfImage& image);

  // Empty unless the address is in Go code.
  std::optional<Function> function_at(std::uint64_t address) const;
  std::vector<Function> functions_named(std::string_view name) const;
  // Innermost first.
  std::vector<SourceFrame> frames_at(std::uint64_t address) const;

 private:
  GoTable() = default;
  bool read(const ElfImage& image, ByteView module_data);
  std::uint64_t start_of(std::size_t number) const;
  Function function(std::size_t number) const;
  std::optional<std::uint32_t> value_at(const Function& function, std::uint32_t table,
                                        std::uint64_t address) const;
  ByteView inlined_call_at(const Function& function, std::uint64_t address) const;

  bool is_before_1_20_ = false;
  std::uint8_t instruction_unit_ = 1;
  std::uint64_t text_ = 0;
  std::size_t count_ = 0;
  ByteView names_;
  ByteView units_;
  ByteView files_;
  ByteView values_;
  ByteView functions_;
  ByteView function_data_;
};

}  // namespace heapspy
