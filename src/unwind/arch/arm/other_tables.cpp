#include "unwind_arch/other_tables.h"

#include <gelf.h>

#include <algorithm>

#include "unwind_arch/exception_index.h"

namespace heapspy {
namespace {

// libdw unpacks all the debug sections of a file at once, which for the C library is more than a
// small board has room for. So it gets a file with this one alone.
std::shared_ptr<ElfImage> extract_debug_frame(const ElfImage& source) {
  constexpr std::string_view names("\0.debug_frame\0", 14);
  struct {
    Elf32_Ehdr file;
    std::array<Elf32_Shdr, 3> sections;
    std::array<char, 16> names;
  } head{};
  const auto section = source.section(".debug_frame");
  const Elf32_Ehdr* const original = elf32_getehdr(source.handle());
  if (!section || original == nullptr) return nullptr;
  head.file = *original;
  head.file.e_phoff = head.file.e_phnum = 0;
  head.file.e_shoff = sizeof head.file;
  head.file.e_shnum = head.sections.size();
  head.file.e_shstrndx = 1;
  std::ranges::copy(names, head.names.begin());
  head.sections[1] = {.sh_type = SHT_STRTAB,
                      .sh_offset = sizeof head - sizeof head.names,
                      .sh_size = sizeof head.names};
  head.sections[2] = {.sh_name = 1,
                      .sh_type = SHT_PROGBITS,
                      .sh_flags = section->data->d_type == ELF_T_CHDR ? SHF_COMPRESSED : 0U,
                      .sh_offset = sizeof head,
                      .sh_size = section->bytes().size()};
  Bytes file(sizeof head + section->bytes().size());
  std::ranges::copy(section->bytes(), std::ranges::copy(bytes_of(head), file.begin()).out);
  return ElfImage::from_bytes(std::move(file));
}

}  // namespace

std::optional<FrameLayout> OtherTables::layout_at(std::uint64_t file_address) const {
  if (auto layout = read_exception_index(*module_.image, file_address)) return layout;
  if (starts_thread(file_address)) return FrameLayout::outermost();
  return read_frame_layout(debug_frames(), file_address);
}

// The index says of these only that it cannot go on, as it does of any function without a table.
bool OtherTables::starts_thread(std::uint64_t file_address) const {
  constexpr std::uint64_t start_up_code = 64;
  const std::uint64_t entry = module_.image->entry_point();
  const bool is_library = module_.path.find(".so") != std::string::npos;
  const ByteView next = module_.image->constant_bytes_at(file_address + 1);
  const auto goes_on_with = [&](ByteView code) {
    return std::ranges::equal(next.first(std::min(next.size(), code.size())), code);
  };
  // If _start's call came back, it would call abort; and clone's, the system call exit.
  constexpr std::array<std::uint32_t, 2> exit_in_arm = {0xe3a07001, 0xef000000};
  constexpr std::array<std::uint16_t, 3> exit_in_thumb = {0xf04f, 0x0701, 0xdf00};
  return (!is_library && file_address - entry < start_up_code) ||
         goes_on_with(bytes_of(exit_in_arm)) || goes_on_with(bytes_of(exit_in_thumb));
}

Dwarf_CFI* OtherTables::debug_frames() const {
  if (!debug_frames_) {
    auto& [image, dwarf] = debug_frames_.emplace();
    image = extract_debug_frame(*module_.image);
    const auto separate = !image && find_debug_file_ ? find_debug_file_(module_) : nullptr;
    if (separate) image = extract_debug_frame(*separate);
    if (image) dwarf.reset(dwarf_begin_elf(image->handle(), DWARF_C_READ, nullptr));
  }
  return dwarf_getcfi(debug_frames_->dwarf.get());
}

}  // namespace heapspy
