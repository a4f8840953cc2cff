#include "symbols/elf_image.h"

#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <gelf.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "symbols/symbol_cache.h"

namespace heapspy {
namespace {

// A position-independent program has the type of a library.
bool is_marked_as_program(Elf* elf, const GElf_Phdr& dynamic) {
  Elf_Data* const table = elf_getdata_rawchunk(elf, static_cast<std::int64_t>(dynamic.p_offset),
                                               dynamic.p_filesz, ELF_T_DYN);
  GElf_Dyn entry{};
  for (int index = 0; gelf_getdyn(table, index, &entry) != nullptr; ++index) {
    if (entry.d_tag == DT_FLAGS_1) return (entry.d_un.d_val & DF_1_PIE) != 0;
  }
  return false;
}

}  // namespace

std::shared_ptr<ElfImage> ElfImage::open(const Descriptor& file) {
  std::shared_ptr<ElfImage> image(new ElfImage);
  image->file_ = MappedFile::map(file);
  image->cached_symbols_ = cached_symbols_of(file);
  return image->file_ && image->parse(image->file_->bytes()) ? image : nullptr;
}

std::shared_ptr<ElfImage> ElfImage::from_bytes(Bytes bytes) {
  std::shared_ptr<ElfImage> image(new ElfImage);
  image->copy_ = std::move(bytes);
  return image->parse(image->copy_) ? image : nullptr;
}

bool ElfImage::parse(std::span<std::uint8_t> bytes) {
  // It writes a global of libelf's, which another thread may be reading.
  [[maybe_unused]] static const unsigned once = elf_version(EV_CURRENT);
  bytes_ = bytes;
  elf_.reset(elf_memory(reinterpret_cast<char*>(bytes.data()), bytes.size()));
  std::size_t count = 0;
  if (!elf_ || elf_kind(handle()) != ELF_K_ELF || elf_getphdrnum(handle(), &count) != 0) {
    return false;
  }
  if (GElf_Ehdr header{}; gelf_getehdr(handle(), &header) != nullptr) {
    entry_point_ = header.e_entry;
    is_program_ = header.e_type == ET_EXEC;
    is_for_arm_ = header.e_machine == EM_ARM;
  }
  constexpr std::size_t most_segments = 256;
  for (int index = 0; index < static_cast<int>(std::min(count, most_segments)); ++index) {
    GElf_Phdr header{};
    if (gelf_getphdr(handle(), index, &header) == nullptr) return false;
    if (header.p_type == PT_DYNAMIC) is_program_ |= is_marked_as_program(handle(), header);
    if (header.p_type == PT_GNU_EH_FRAME) unwind_index_ = header.p_vaddr;
    if (header.p_type == PT_ARM_EXIDX && is_for_arm_)
      exception_index_ = Segment{.address = header.p_vaddr, .memory_size = header.p_memsz};
    if (header.p_type != PT_LOAD) continue;
    const std::uint64_t offset = std::min<std::uint64_t>(header.p_offset, bytes.size());
    segments_.push_back({.address = header.p_vaddr,
                         .memory_size = header.p_memsz,
                         .file_offset = offset,
                         .file_size = std::min(header.p_filesz, bytes.size() - offset),
                         .initialised_size = std::min(header.p_filesz, header.p_memsz),
                         .writable = (header.p_flags & PF_W) != 0,
                         .executable = (header.p_flags & PF_X) != 0});
  }
  return true;
}

std::string build_id_text(const void* id, ssize_t size) {
  constexpr ssize_t longest = 64;
  std::string hex;
  if (size <= 0 || size > longest) return hex;
  for (const std::uint8_t byte : ByteView(static_cast<const std::uint8_t*>(id), size)) {
    hex += fmt::format("{:02x}", byte);
  }
  return hex;
}

std::string ElfImage::build_id() const {
  const void* id = nullptr;
  if (const ssize_t size = dwelf_elf_gnu_build_id(handle(), &id); size > 0)
    return build_id_text(id, size);
  const auto link = supplement();
  return link && link->is_this_file ? link->id : "";
}

// .debug_sup has a version, a flag, a path, and then a checksum after its length.
std::optional<Supplement> ElfImage::supplement() const {
  constexpr std::size_t flag = 2;
  const auto found = section(".debug_sup");
  if (!found || found->bytes().size() <= flag) return std::nullopt;
  std::string_view rest(static_cast<const char*>(found->data->d_buf), found->data->d_size);
  rest.remove_prefix(flag + 1);
  const std::string_view path = take_until(rest, '\0');
  if (rest.empty()) return std::nullopt;
  return Supplement{std::string(path), build_id_text(rest.data() + 1, std::ssize(rest) - 1),
                    found->bytes()[flag] != 0};
}

std::optional<std::uint32_t> ElfImage::packing_of(std::string_view name) const {
  Elf_Scn* const found = find_section(name);
  GElf_Chdr header{};
  if (found == nullptr || gelf_getchdr(found, &header) == nullptr) return std::nullopt;
  return header.ch_type;
}

ByteView ElfImage::bytes_at(std::uint64_t address, bool is_writable) const {
  for (const Segment& segment : segments_) {
    const std::uint64_t offset = address - segment.address;
    if (segment.writable == is_writable && offset < segment.file_size) {
      return bytes_.subspan(segment.file_offset + offset, segment.file_size - offset);
    }
  }
  return {};
}

std::vector<std::uint64_t> ElfImage::find_constant(std::string_view wanted) const {
  constexpr std::size_t most_places = 64;
  constexpr std::size_t stretch = 1 << 20;
  std::vector<std::uint64_t> places;
  for (const Segment& segment : segments_) {
    const ByteView bytes = constant_bytes_at(segment.address);
    for (std::size_t from = 0; from < bytes.size() && places.size() < most_places;) {
      const ByteView part =
          bytes.subspan(from, std::min(bytes.size() - from, stretch + wanted.size()));
      const auto* const found = static_cast<const std::uint8_t*>(
          memmem(part.data(), part.size(), wanted.data(), wanted.size()));
      from += found != nullptr ? found - part.data() + 1 : stretch;
      if (found != nullptr) places.push_back(segment.address + from - 1);
      if (file_ && found == nullptr) MappedFile::drop_pages(part);
    }
  }
  return places;
}

std::optional<Section> ElfImage::section(std::string_view name) const {
  Elf_Scn* const found = find_section(name);
  GElf_Shdr header{};
  if (found == nullptr || gelf_getshdr(found, &header) == nullptr) return std::nullopt;
  return Section{header.sh_addr, elf_getdata(found, nullptr)};
}

Elf_Scn* ElfImage::find_section(std::string_view name) const {
  std::size_t names = 0;
  if (elf_getshdrstrndx(handle(), &names) != 0) return nullptr;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(handle(), section)) != nullptr;) {
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header) == nullptr) continue;
    const char* const found = elf_strptr(handle(), names, header.sh_name);
    if (found == nullptr || found != name) continue;
    Elf_Data* const data = elf_getdata(section, nullptr);
    if (data != nullptr && data->d_buf != nullptr) return section;
  }
  return nullptr;
}

void ElfImage::for_each_symbol(const std::function<void(const Symbol&)>& visit) const {
  if (cached_symbols_ != nullptr) {
    for (const Symbol& symbol : *cached_symbols_) visit(symbol);
    return;
  }
  // A well-formed file has one table of each type.
  for (const unsigned type : {SHT_DYNSYM, SHT_SYMTAB}) {
    GElf_Shdr header{};
    Elf_Scn* section = nullptr;
    while ((section = elf_nextscn(handle(), section)) != nullptr) {
      if (gelf_getshdr(section, &header) != nullptr && header.sh_type == type) break;
    }
    Elf_Data* const table = elf_getdata(section, nullptr);
    GElf_Sym entry{};
    for (int index = 0; gelf_getsym(table, index, &entry) != nullptr; ++index) {
      const int kind = GELF_ST_TYPE(entry.st_info);
      if (entry.st_shndx == SHN_UNDEF || (kind != STT_FUNC && kind != STT_OBJECT)) continue;
      const char* const name = elf_strptr(handle(), header.sh_link, entry.st_name);
      if (name == nullptr) continue;
      // The full table spells out versions, as in "malloc@@GLIBC_2.2.5".
      constexpr std::size_t longest_name = 16384;
      const std::string_view versioned(name, strnlen(name, longest_name));
      const std::uint8_t mode = is_for_arm_ && kind == STT_FUNC ? entry.st_value % 2 : 0;
      visit({.name = versioned.substr(0, versioned.find('@')),
             .address = entry.st_value - mode,
             .size = entry.st_size,
             .is_function = kind == STT_FUNC,
             .is_global = GELF_ST_BIND(entry.st_info) != STB_LOCAL,
             .mode = mode});
    }
  }
}

std::string_view ElfImage::import_at(std::uint64_t address) const {
  for (const char* const table : {".rela.plt", ".rela.dyn"}) {
    const auto relocations = section(table);
    GElf_Rela relocation{};
    for (int index = 0;
         relocations && gelf_getrela(relocations->data, index, &relocation) != nullptr; ++index) {
      if (relocation.r_offset != address) continue;
      const auto symbols = section(".dynsym");
      const auto names = section(".dynstr");
      GElf_Sym symbol{};
      if (!symbols || !names ||
          gelf_getsym(symbols->data, static_cast<int>(GELF_R_SYM(relocation.r_info)), &symbol) ==
              nullptr ||
          symbol.st_name >= names->data->d_size) {
        return {};
      }
      const char* const name = static_cast<const char*>(names->data->d_buf) + symbol.st_name;
      return {name, strnlen(name, names->data->d_size - symbol.st_name)};
    }
  }
  return {};
}

}  // namespace heapspy
