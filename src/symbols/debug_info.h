#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "symbols/dwarf_files.h"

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
  // `image` is the module at `path`, or its debug file.
  DebugInfo(std::shared_ptr<ElfImage> image, const std::string& path, DebugFiles& debug_files);

  bool empty() const { return units_.empty(); }
  const std::string& why_unread() const { return files_.why_unread(); }

  // Innermost first, so all but the last are inlined. Empty if the address is not described.
  std::vector<SourceFrame> frames_at(std::uint64_t address);
  // The one whose code it is, rather than a call that was inlined there.
  std::optional<Dwarf_Die> function_at(std::uint64_t address);
  // That one, and then each call that was inlined there, the innermost last.
  std::vector<Dwarf_Die> functions_at(std::uint64_t address);
  const std::vector<Dwarf*>& files() const { return files_.all(); }

 private:
  struct Extent {
    std::uint64_t start;
    std::uint64_t end;
    Dwarf_Die entry;
  };
  using Index = std::vector<Extent>;

  static void add_extents(Index& index, Dwarf_Die entry);
  static void add_functions(Index& index, Dwarf_Die parent, int depth);
  static const Extent* find(const Index& index, std::uint64_t address);
  const Index& functions_of(const Extent& unit);

  DwarfFiles files_;
  Index units_;
  std::map<const void*, Dwarf_Die> split_units_;  // By their skeletons.
  std::map<const void*, Index> functions_;
};

}  // namespace heapspy
