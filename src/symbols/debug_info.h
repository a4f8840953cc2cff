#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "symbols/debug_files.h"

namespace heapspy {

// One function at an address. What is not known is empty, or 0.
struct SourceFrame {
  std::string symbol;  // Mangled.
  std::string file;
  int line = 0;
  bool inlined = false;
};

// Addresses to lines and inline chains, from DWARF. Only the units that are asked about are read.
class DebugInfo {
 public:
  // Null if the image has no DWARF, or the file with which it shares some cannot be found.
  static std::unique_ptr<DebugInfo> open(std::shared_ptr<ElfImage> image, DebugFiles& debug_files);

  // Innermost first, so all but the last are inlined. Empty if the address is not described.
  std::vector<SourceFrame> frames_at(std::uint64_t address);
  // The one whose code it is, rather than a call that was inlined there.
  std::optional<Dwarf_Die> function_at(std::uint64_t address);
  // That one, and then each call that was inlined there, the innermost last.
  std::vector<Dwarf_Die> functions_at(std::uint64_t address);
  Dwarf* dwarf() const { return own_.dwarf.get(); }

 private:
  struct Extent {
    std::uint64_t start;
    std::uint64_t end;
    Dwarf_Die entry;
  };
  using Index = std::vector<Extent>;

  struct File {
    std::shared_ptr<ElfImage> image;
    std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf{nullptr, dwarf_end};

    bool open(std::shared_ptr<ElfImage> source);
  };

  DebugInfo() = default;
  static void add_extents(Index& index, Dwarf_Die entry);
  static void add_functions(Index& index, Dwarf_Die parent, int depth);
  static const Extent* find(const Index& index, std::uint64_t address);
  const Index& functions_of(const Extent& unit);

  File shared_;  // What dwz has moved out of several files.
  File own_;
  Index units_;
  std::map<const void*, Index> functions_;
};

}  // namespace heapspy
