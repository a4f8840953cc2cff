#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "symbols/module.h"

namespace heapspy {

// How to get from a frame to its caller, where that is a register plus constants.
struct Rule {
  enum class Kind : std::uint8_t {
    unknown,
    from_stack_pointer,
    from_frame_pointer,
    outermost,
    complex,   // libunwind has to work it out each time.
    no_table,  // Such as generated code, which may keep a frame pointer.
    missing,
  };

  std::int32_t frame_end = 0;      // From the register to the caller's stack pointer.
  std::int16_t frame_pointer = 0;  // From there to the saved frame pointer; 0 if unchanged.
  std::int8_t return_address = 0;  // From there to the return address.
  Kind kind = Kind::unknown;
};

// One module's .eh_frame.
class UnwindTables {
 public:
  explicit UnwindTables(const Module& module);

  const Module& module() const { return module_; }

  // Taken from the table itself: one observed step cannot tell a fixed frame from one with alloca.
  Rule rule_at(Address pc) const;

  // From the start of the function that holds the address to the start of the next. Empty if the
  // index does not tell.
  AddressRange function_at(Address pc) const;

  // The sorted index that libunwind searches: pairs of 32-bit offsets from `index_base`, to a
  // function and to its entry in .eh_frame.
  ByteView index() const { return index_; }
  Address index_base() const { return index_base_; }

 private:
  struct IndexEntry {
    std::int32_t function;
    std::int32_t description;
  };

  bool use_linker_index();
  void build_index();

  const Module& module_;
  std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> cfi_;
  std::vector<IndexEntry> built_index_;
  ByteView index_;
  Address index_base_;
};

}  // namespace heapspy
