#pragma once

#include <libelf.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory_reader.h"
#include "symbols/mapped_file.h"
#include "symbols/symbol.h"

namespace heapspy {

// Addresses here are the ELF file's own. Adding a module's bias gives the run-time address.

struct Segment {
  std::uint64_t address = 0;
  std::uint64_t memory_size = 0;
  std::uint64_t file_offset = 0;
  std::uint64_t file_size = 0;
  std::uint64_t initialised_size = 0;  // What `file_size` would be, if all of the file were here.
  bool writable = false;
  bool executable = false;
};

struct Section {
  std::uint64_t address = 0;
  Elf_Data* data = nullptr;

  ByteView bytes() const { return {static_cast<const std::uint8_t*>(data->d_buf), data->d_size}; }
};

// The file into which `dwz -5` has moved what several have in common.
struct Supplement {
  std::string path;
  std::string id;  // Its checksum, which serves as its build id.
  bool is_this_file = false;
};

// In hexadecimal. Empty unless the size is a plausible one.
std::string build_id_text(const void* id, ssize_t size);

// An ELF file, which may be damaged or hostile. Knows nothing of debug information.
class ElfImage {
 public:
  // Null if it is not ELF.
  static std::shared_ptr<ElfImage> open(const Descriptor& file);
  static std::shared_ptr<ElfImage> from_bytes(Bytes bytes);

  Elf* handle() const { return elf_.get(); }
  const std::vector<Segment>& segments() const { return segments_; }
  std::optional<std::uint64_t> unwind_index_address() const { return unwind_index_; }
  // The .ARM.exidx table.
  const std::optional<Segment>& exception_index() const { return exception_index_; }
  std::uint64_t entry_point() const { return entry_point_; }
  // Rather than a library.
  bool is_program() const { return is_program_; }
  // Empty if there is none.
  std::string build_id() const;

  ByteView file_bytes() const { return bytes_; }
  // From `address` to the end of its segment's bytes in the file, if the segment is read-only.
  ByteView constant_bytes_at(std::uint64_t address) const { return bytes_at(address, false); }
  // The same if it is writable: what a variable holds when the program starts.
  ByteView initial_bytes_at(std::uint64_t address) const { return bytes_at(address, true); }
  // Where these bytes are in the read-only segments, up to a few dozen places.
  std::vector<std::uint64_t> find_constant(std::string_view wanted) const;
  std::optional<Section> section(std::string_view name) const;
  // An ELFCOMPRESS number, if the section is compressed and libdw has not unpacked it.
  std::optional<std::uint32_t> packing_of(std::string_view name) const;
  std::optional<Supplement> supplement() const;

  bool has_dwarf() const {
    return section(".debug_info") || section(".zdebug_info") || section(".debug_str");
  }

  // The functions and variables that it defines, from the dynamic and the full symbol table.
  void for_each_symbol(const std::function<void(const Symbol&)>& visit) const;
  bool has_cached_symbols() const { return cached_symbols_ != nullptr; }

  // The name whose address the loader stores in this word. Empty if there is none.
  std::string_view import_at(std::uint64_t address) const;

 private:
  ElfImage() = default;
  bool parse(std::span<std::uint8_t> bytes);
  ByteView bytes_at(std::uint64_t address, bool is_writable) const;
  // Null unless it has contents.
  Elf_Scn* find_section(std::string_view name) const;

  std::unique_ptr<MappedFile> file_;
  const std::vector<Symbol>* cached_symbols_ = nullptr;
  Bytes copy_;
  ByteView bytes_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::vector<Segment> segments_;
  std::optional<std::uint64_t> unwind_index_;
  std::optional<Segment> exception_index_;
  std::uint64_t entry_point_ = 0;
  bool is_program_ = false;
  // The file may be from another machine than this one.
  bool is_for_arm_ = false;
};

}  // namespace heapspy
