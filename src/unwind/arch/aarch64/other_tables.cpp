#include "unwind_arch/other_tables.h"

#include <algorithm>

#include "base_arch/signal_frame.h"
#include "isa_arch/assembler.h"

namespace heapspy {

std::optional<FrameLayout> OtherTables::layout_at(std::uint64_t file_address) const {
  constexpr std::array<a64::Instruction, 2> sigreturn = {0xd2801168, a64::system_call};
  const auto starts_at = [&](std::uint64_t address) {
    const ByteView code = image_.constant_bytes_at(address);
    return std::ranges::equal(code.first(std::min(code.size(), sizeof sigreturn)),
                              bytes_of(sigreturn));
  };
  // A handler is about to return there, or the thread is at either instruction.
  if (!starts_at(file_address + 1) && !starts_at(file_address) &&
      !starts_at(file_address - a64::instruction_size)) {
    return std::nullopt;
  }
  FrameLayout layout{.return_column = Registers::program_counter, .is_signal_frame = true};
  for (std::uint8_t number = 0; number < Registers::count; ++number) {
    layout.saved.at(number) = {
        FrameLayout::Saved::Where::in_frame,
        static_cast<std::int64_t>(SignalFrame::offset_of(Registers::Number{number}))};
  }
  return layout;
}

}  // namespace heapspy
