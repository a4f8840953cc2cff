#include "unwind/frame_layout.h"

#include <dwarf.h>

#include <cstdlib>
#include <memory>

namespace heapspy {
namespace {

FrameLayout::Saved locate(Dwarf_Frame* frame, int number) {
  using enum FrameLayout::Saved::Where;
  std::array<Dwarf_Op, 3> storage{};
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_register(frame, number, storage.data(), &operations, &count) != 0)
    return {elsewhere};
  if (count == 0) return {operations == nullptr ? unchanged : undefined};
  if (count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
      operations[1].atom == DW_OP_plus_uconst) {
    return {in_frame, static_cast<std::int64_t>(operations[1].number)};
  }
  return {elsewhere};
}

}  // namespace

std::optional<FrameLayout> read_frame_layout(Dwarf_CFI* table, std::uint64_t file_address) {
  Dwarf_Frame* found = nullptr;
  if (table == nullptr || dwarf_cfi_addrframe(table, file_address, &found) != 0) return {};
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, std::free);
  FrameLayout layout;
  const int return_column = dwarf_frame_info(found, nullptr, nullptr, &layout.is_signal_frame);
  if (return_column < 0 || return_column >= Registers::count) return {};
  layout.return_column = static_cast<Registers::Number>(return_column);
  for (int number = 0; number < Registers::count; ++number)
    layout.saved.at(number) = locate(found, number);

  Dwarf_Op* end = nullptr;
  std::size_t count = 0;
  layout.base.reset();
  if (dwarf_frame_cfa(found, &end, &count) == 0 && count == 1 && end->atom == DW_OP_bregx &&
      end->number < Registers::count) {
    layout.base = static_cast<Registers::Number>(end->number);
    layout.frame_end = static_cast<std::int64_t>(end->number2);
  }
  return layout;
}

}  // namespace heapspy
