#include "types/thread_data.h"

#include <gelf.h>

#include <algorithm>
#include <optional>

#include "base_arch/registers.h"

namespace heapspy {
namespace {

std::optional<GElf_Phdr> find_header(Elf* elf, unsigned type) {
  constexpr int most_headers = 256;
  GElf_Phdr header{};
  for (int index = 0; index < most_headers && gelf_getphdr(elf, index, &header) != nullptr;
       ++index) {
    if (header.p_type == type) return header;
  }
  return std::nullopt;
}

// The word in which the loader has put the library's number.
std::optional<std::uint64_t> find_number_slot(const ElfImage& image) {
  const auto relocations = image.section(".rela.dyn");
  GElf_Rela relocation{};
  for (int index = 0; relocations && gelf_getrela(relocations->data, index, &relocation) != nullptr;
       ++index) {
    const auto type = GELF_R_TYPE(relocation.r_info);
    if (type == R_X86_64_DTPMOD64 && GELF_R_SYM(relocation.r_info) == 0) return relocation.r_offset;
  }
  return std::nullopt;
}

}  // namespace

Address find_thread_data(const Module& module, Address thread_pointer, const MemoryReader& memory) {
  const auto data = find_header(module.image->handle(), PT_TLS);
  if (!data || !thread_pointer) return {};
  // The ABI puts the program's own next to the thread pointer.
  if (module.image->is_program()) {
    const std::uint64_t alignment = std::max<std::uint64_t>(data->p_align, 1);
    return control_block_ends_at_thread_pointer
               ? thread_pointer + Address(2 * word_size).align_up(alignment).value()
               : thread_pointer - Address(data->p_memsz).align_up(alignment).value();
  }
  // glibc's table of each library's has two words to an entry, and its length before the first.
  const auto slot = find_number_slot(*module.image);
  const std::uint64_t number = slot ? memory.read_pointer(module.at(*slot)).value() : 0;
  const Address table = memory.read_pointer(thread_pointer + word_size);
  if (number == 0 || number > memory.read_pointer(table - 2 * word_size).value()) return {};
  const Address start = memory.read_pointer(table + number * 2 * word_size);
  return start.value() != ~MachineWord{0} ? start : Address();
}

}  // namespace heapspy
