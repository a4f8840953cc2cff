#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <string>
#include <vector>

#include "symbols/debug_files.h"

namespace heapspy {

// The files over which a module's DWARF is spread: its own, the one that dwz shares among several
// modules, and those of split DWARF.
class DwarfFiles {
 public:
  struct Unit {
    Dwarf_Die lines;     // It has the unit's addresses and line table.
    Dwarf_Die contents;  // The same entry, unless the unit is split.
  };

  // `image` is the module at `path`, or its debug file.
  DwarfFiles(std::shared_ptr<ElfImage> image, const std::string& path, DebugFiles& debug_files);

  // Empty if there is no DWARF, or none of it can be read.
  const std::vector<Unit>& units() const { return units_; }
  const std::vector<Dwarf*>& all() const { return all_; }
  // Why some of it is left out. Empty if none is.
  const std::string& why_unread() const { return why_unread_; }

 private:
  struct File {
    std::shared_ptr<ElfImage> image;
    Descriptor descriptor;
    std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf{nullptr, dwarf_end};
  };

  bool open(File& file, std::shared_ptr<ElfImage> image);
  bool open_shared(const std::string& path, DebugFiles& debug_files);
  void reopen_by_name(const std::string& path);
  void list_units();
  void add_split_units(const std::string& path);

  File shared_;
  File own_;
  std::vector<Unit> units_;
  std::vector<Dwarf*> all_;
  std::string why_unread_;
};

}  // namespace heapspy
