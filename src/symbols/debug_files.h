#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "symbols/module.h"

namespace heapspy {

struct DebugSearch {
  std::vector<std::string> directories;  // Searched in full, whatever the files are called.
  std::optional<std::string> sysroot;
  bool debuginfod = false;

  bool is_requested() const { return !directories.empty() || sysroot || debuginfod; }
};

// Finds the separate files that hold a module's symbols and DWARF. A file is taken only if its
// build id matches or, for a module without one, the checksum in its debug link.
class DebugFiles {
 public:
  // Says what is going on, and returns false if the user would rather not wait for it.
  using Progress = std::function<bool(const std::string&)>;

  explicit DebugFiles(DebugSearch search = {}, Progress progress = {})
      : search_(std::move(search)), progress_(std::move(progress)) {}

  // Also looks inside this directory, as if it were the root. It stays usable if the target exits.
  void add_root(Descriptor directory) { target_root_ = std::move(directory); }
  const Descriptor& target_root() const { return target_root_; }
  // In the target's root, if there is one.
  Descriptor open_in_target(const std::string& path) const;
  // The same or, for a core, under the sysroot or on this machine.
  Descriptor open_programs_file(const std::string& path) const;

  // Null if there is none.
  std::shared_ptr<ElfImage> find(const Module& module);
  // `hints` are paths at which it may be.
  std::shared_ptr<ElfImage> find(const std::string& build_id, std::vector<std::string> hints);
  // For a module on another machine: a copy of it, or else its debug file. One without a build id
  // is looked for by its path and name alone, and has to pass the test.
  using Test = std::function<bool(const ElfImage&)>;
  std::shared_ptr<ElfImage> find_copy(const std::string& path, const std::string& build_id,
                                      const Test& looks_alike);

  // For a module of a core: the file itself, with its code. `is_right` has to check the build id.
  struct Loadable {
    std::shared_ptr<ElfImage> image;
    std::optional<std::string> other_build;  // A file that is where it should be, and is not it.
  };
  Loadable find_loadable(const std::string& path, const std::string& build_id,
                         const Test& is_right);

  // What stood in the way of finding the file with this build id. Empty if it is just not there.
  std::string why_missing(const std::string& build_id) const;
  bool tell(const std::string& message) const { return !progress_ || progress_(message); }

 private:
  std::shared_ptr<ElfImage> try_paths(const std::vector<std::string>& paths, const Test& is_right,
                                      const std::string& build_id);
  const std::multimap<std::string, std::string>& index();
  // A file that was found where one for this build id should be, and belongs to another build.
  std::optional<std::string> rejected_for(const std::string& build_id) const;

  DebugSearch search_;
  Progress progress_;
  Descriptor target_root_;
  std::optional<std::multimap<std::string, std::string>> index_;
  std::map<std::string, std::string> rejected_;
  std::map<std::string, int> debuginfod_errors_;
};

// The symbols that some distributions keep compressed in a stripped file. Null if it has none.
std::shared_ptr<ElfImage> open_mini_debug_info(const ElfImage& image);

}  // namespace heapspy
