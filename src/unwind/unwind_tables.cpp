#include "unwind/unwind_tables.h"

#include <dwarf.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>
#include <utility>

#include "base_arch/registers.h"
#include "unwind/go_stacks.h"

namespace heapspy {
namespace {

constexpr std::uint8_t relative_to_itself = DW_EH_PE_pcrel | DW_EH_PE_sdata4;

using Where = FrameLayout::Saved::Where;

Rule simplify(const FrameLayout& layout) {
  const auto& return_address = layout.return_address();
  const auto& frame_pointer = layout.saved[Registers::frame_pointer];
  if (return_address.where == Where::undefined) return {.kind = Rule::Kind::outermost};
  if (layout.is_signal_frame ||
      (layout.base != Registers::stack_pointer && layout.base != Registers::frame_pointer) ||
      return_address.where != Where::in_frame ||
      (frame_pointer.where != Where::in_frame && frame_pointer.where != Where::unchanged) ||
      layout.frame_end < 0 || layout.frame_end > Rule::largest_frame ||
      !std::in_range<std::int16_t>(frame_pointer.offset) ||
      !std::in_range<std::int16_t>(return_address.offset)) {
    return {.kind = Rule::Kind::complex};
  }
  return {.frame_end = static_cast<std::uint32_t>(layout.frame_end) & Rule::largest_frame,
          .kind = layout.base == Registers::stack_pointer ? Rule::Kind::from_stack_pointer
                                                          : Rule::Kind::from_frame_pointer,
          .frame_pointer = static_cast<std::int16_t>(frame_pointer.offset),
          .return_address = static_cast<std::int16_t>(return_address.offset)};
}

}  // namespace

UnwindTables::UnwindTables(const Module& module, const DebugFileFinder& find_debug_file)
    : module_(module),
      cfi_(dwarf_getcfi_elf(module.image->handle()), dwarf_cfi_end),
      other_tables_(module, find_debug_file),
      go_table_(GoTable::open(*module.image)) {
  if (!use_linker_index()) build_index();
}

std::optional<FrameLayout> UnwindTables::layout_at(Address pc) const {
  const std::uint64_t address = module_.file_address(pc);
  const auto layout = other_tables_.layout_at(address);
  return layout ? layout : read_frame_layout(cfi_.get(), address);
}

Rule UnwindTables::rule_at(Address pc) const {
  const auto layout = layout_at(pc);
  if (layout) return simplify(*layout);
  const auto rule = go_table_ ? go_rule_at(*go_table_, module_.file_address(pc)) : std::nullopt;
  return rule.value_or(Rule{.kind = Rule::Kind::missing});
}

bool UnwindTables::is_entry(Address pc) const {
  const auto layout = layout_at(pc);
  return layout && function_at(pc).start == pc && layout->base == Registers::stack_pointer &&
         std::cmp_equal(layout->frame_end, Registers::pushed_by_call);
}

AddressRange UnwindTables::function_at(Address pc) const {
  const auto start_of = [this](std::size_t number) {
    IndexEntry entry{};
    std::memcpy(&entry, &index_[number * sizeof entry], sizeof entry);
    return index_base_ + entry.function;
  };
  const std::size_t count = index_.size() / sizeof(IndexEntry);
  std::size_t after = 0;
  for (std::size_t step = std::bit_floor(count); step > 0; step /= 2) {
    if (after + step <= count && start_of(after + step - 1) <= pc) after += step;
  }
  if (after == 0 || !module_.range.contains(pc)) return {};
  return {start_of(after - 1), after < count ? start_of(after) : module_.range.end};
}

bool UnwindTables::use_linker_index() {
  // The one form of .eh_frame_hdr that every linker writes.
  struct Header {
    std::array<std::uint8_t, 4> version_and_encodings;
    std::int32_t eh_frame;
    std::uint32_t count;
  } header{};
  constexpr std::array<std::uint8_t, 4> usual = {1, relative_to_itself, DW_EH_PE_udata4,
                                                 DW_EH_PE_datarel | DW_EH_PE_sdata4};
  const auto address = module_.image->unwind_index_address();
  const ByteView bytes = address ? module_.image->constant_bytes_at(*address) : ByteView();
  if (!address || bytes.size() < sizeof header) return false;
  std::memcpy(&header, bytes.data(), sizeof header);
  const std::size_t size = header.count * sizeof(IndexEntry);
  if (header.version_and_encodings != usual || size > bytes.size() - sizeof header) return false;
  index_ = bytes.subspan(sizeof header, size);
  index_base_ = module_.at(*address);
  return true;
}

// A program linked with -static has no .eh_frame_hdr.
void UnwindTables::build_index() {
  const auto section = module_.image->section(".eh_frame");
  if (!section) return;
  const ByteView bytes = section->bytes();
  const std::uint8_t* const identification = module_.image->file_bytes().data();
  std::set<Dwarf_Off> usable_cies;
  Dwarf_CFI_Entry entry{};
  for (Dwarf_Off offset = 0, next = 0;
       dwarf_next_cfi(identification, section->data, true, offset, &next, &entry) == 0 &&
       next > offset;
       offset = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      // Compilers put the encoding of addresses last.
      const ByteView data(entry.cie.augmentation_data, entry.cie.augmentation_data_size);
      if (!data.empty() && data.back() == relative_to_itself) usable_cies.insert(offset);
    } else if (usable_cies.contains(entry.fde.CIE_pointer) &&
               entry.fde.end - entry.fde.start >= 4) {
      std::int32_t distance = 0;
      std::memcpy(&distance, entry.fde.start, sizeof distance);
      built_index_.push_back({static_cast<std::int32_t>(entry.fde.start - bytes.data() + distance),
                              static_cast<std::int32_t>(offset)});
    }
  }
  std::ranges::sort(built_index_, {}, &IndexEntry::function);
  index_ = {reinterpret_cast<const std::uint8_t*>(built_index_.data()),
            built_index_.size() * sizeof(IndexEntry)};
  index_base_ = module_.at(section->address);
}

}  // namespace heapspy
