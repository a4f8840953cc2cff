#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "symbols/go_table.h"
#include "symbols/module.h"
#include "unwind_arch/other_tables.h"

namespace heapspy {

// How to get from a frame to its caller, where that is a register plus constants.
struct Rule {
  enum class Kind : std::uint8_t {
    unknown,
    from_stack_pointer,
    from_frame_pointer,
    outermost,
    complex,   // The stepper has to work it out each time.
    no_table,  // Such as generated code, which may keep a frame pointer.
    chained,   // It does keep one, and that may lead to another stack.
    missing,
  };

  static constexpr std::uint32_t largest_frame = (1 << 24) - 1;

  std::uint32_t frame_end : 24 = 0;  // From the register to the caller's stack pointer.
  Kind kind : 8 = Kind::unknown;
  std::int16_t frame_pointer = 0;   // From there to the saved frame pointer; 0 if unchanged.
  std::int16_t return_address = 0;  // From there to the return address.
};

// One module's .eh_frame, and whatever else the processor has for the purpose.
class UnwindTables {
 public:
  explicit UnwindTables(const Module& module, const DebugFileFinder& find_debug_file = {});

  const Module& module() const { return module_; }

  // Empty if no table covers the address.
  std::optional<FrameLayout> layout_at(Address pc) const;
  // Taken from the table itself: one observed step cannot tell a fixed frame from one with alloca.
  Rule rule_at(Address pc) const;

  // From the start of the function that holds the address to the start of the next. Empty if the
  // index does not tell.
  AddressRange function_at(Address pc) const;
  // Whether a function starts here. A cold part is in the index too, but starts with its function's
  // frame already made.
  bool is_entry(Address pc) const;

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
  OtherTables other_tables_;
  std::optional<GoTable> go_table_;
  std::vector<IndexEntry> built_index_;
  ByteView index_;
  Address index_base_;
};

}  // namespace heapspy
