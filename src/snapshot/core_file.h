#pragma once

#include <gelf.h>

#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "scan/process_image.h"
#include "snapshot/core_notes.h"

namespace heapspy {

// A core file, which may be cut off, damaged or hostile. As a MemoryReader it has only the bytes
// that are stored in it. They are read when they are asked for, and none is kept.
class CoreFile final : public MemoryReader {
 public:
  struct Segment {
    Mapping mapping;  // Its range and permissions.
    std::uint64_t offset = 0;
    std::uint64_t dumped = 0;  // So many of its first bytes were to be written,
    std::uint64_t stored = 0;  // and so many are there.
  };

  // Unpacks it first, if need be. Throws a UsageError if it is no core for this processor.
  CoreFile(std::string path, const ScanProgress& progress);
  // By its first bytes alone.
  static bool may_be_one(const Descriptor& file);

  const std::string& path() const { return path_; }
  Elf* handle() const { return elf_.get(); }
  const CoreNotes& notes() const { return notes_; }
  // By address.
  const std::vector<Segment>& segments() const { return segments_; }
  const Segment* segment_at(Address address) const;
  // How much shorter it is than its headers say.
  std::uint64_t missing_bytes() const { return missing_bytes_; }

  std::size_t read_some(Address address, std::span<std::byte> into) const override;
  // Appends the pages that are stored, and are not all zeros.
  void find_filled(const Segment& segment, std::vector<AddressRange>& filled,
                   const ScanProgress& progress) const;

 private:
  [[noreturn]] void fail(std::string_view why) const;
  void check_header() const;
  std::vector<GElf_Phdr> sort_headers() const;
  void read_segments();

  std::string path_;
  Descriptor file_;
  std::uint64_t size_ = 0;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::vector<Segment> segments_;
  CoreNotes notes_;
  std::uint64_t missing_bytes_ = 0;
};

}  // namespace heapspy
