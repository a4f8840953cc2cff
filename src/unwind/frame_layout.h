#pragma once

#include <elfutils/libdw.h>

#include <array>
#include <cstdint>
#include <optional>

#include "base/frame_state.h"

namespace heapspy {

enum class StepOutcome : std::uint8_t { caller, interrupted_code, outermost, failed };

// Where code that keeps a frame pointer has that point to: the caller's, and the return address.
enum class FrameRecord : std::uint8_t { none, at_end_of_frame, anywhere_in_frame };

// What an unwind table of any format says about one frame.
struct FrameLayout {
  // Where the caller's value of a register is.
  struct Saved {
    enum class Where : std::uint8_t { unchanged, undefined, in_frame, elsewhere };

    Where where = Where::unchanged;
    std::int64_t offset = 0;  // From the frame's end.
  };

  // The frame ends this far from a register. Empty if it takes an expression to say where.
  std::optional<Registers::Number> base = Registers::stack_pointer;
  std::int64_t frame_end = 0;
  std::array<Saved, Registers::count> saved{};
  Registers::Number return_column = Registers::link.value_or(Registers::program_counter);
  bool is_signal_frame = false;

  const Saved& return_address() const { return saved.at(return_column); }

  static FrameLayout outermost() {
    FrameLayout layout;
    layout.saved.at(layout.return_column).where = Saved::Where::undefined;
    return layout;
  }
};

// From .eh_frame or .debug_frame. Empty if the table is null, or does not cover the address.
std::optional<FrameLayout> read_frame_layout(Dwarf_CFI* table, std::uint64_t file_address);

}  // namespace heapspy
