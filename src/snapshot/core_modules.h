#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/notice.h"
#include "snapshot/core_file.h"
#include "symbols/debug_files.h"
#include "unwind/code_map.h"

namespace heapspy {

// The program and the libraries of a core's process. A core has the first page of each, with its
// build id, but none of its code or constants. Those come from a file of the same build.
class CoreModules final : public CodeMap {
 public:
  // `program` is the path of the program's file, if the user has given it.
  CoreModules(const CoreFile& core, DebugFiles& files, const std::optional<std::string>& program,
              const ScanProgress& progress);

  // By address. One whose file was not found has an image of its first page.
  std::vector<const Module*> loaded() const;
  const Module& module(ModuleId id) const { return all_.at(raw(id) - 1); }
  // The one with any segment at this address, or null.
  const Module* owner_of(Address address) const;
  // One for each file that was not found, or is from another build.
  const std::vector<Notice>& notices() const { return notices_; }

  const Module* module_at(Address address) override;
  bool is_code(Address address) override;
  unsigned generation() const override { return 0; }

 private:
  // As libdw finds it.
  struct Sighting {
    AddressRange range;
    std::string name;
    std::string build_id;
  };

  std::vector<Sighting> list_with_libdw() const;
  std::optional<Module> place(const Sighting& sighting) const;
  std::shared_ptr<ElfImage> find_image(const Module& module, const Sighting& sighting);

  const CoreFile& core_;
  DebugFiles& files_;
  std::optional<std::string> program_path_;
  std::shared_ptr<ElfImage> program_;
  std::deque<Module> all_;
  std::vector<AddressRange> extents_;  // Of each of those.
  std::vector<Notice> notices_;
};

}  // namespace heapspy
