#pragma once

#include <string>
#include <vector>

#include "attach/memory_map.h"
#include "scan/process_image.h"
#include "snapshot/core_file.h"
#include "snapshot/core_modules.h"

namespace heapspy {

// The process that a core file was made from. A core does not say which pages were resident, so
// those count as occupied that are not all zeros.
class CoreImage final : public ProcessImage {
 public:
  CoreImage(const CoreFile& core, CoreModules& modules, const ScanProgress& progress);

  std::size_t read_some(Address address, std::span<std::byte> into) const override;
  bool has_vanished(Address page) const override { return !occupied.contains(page); }

  std::vector<std::string> command() const;
  std::vector<MappingUsage> usage() const;
  // Writable memory that was left out. It had never been touched, or was not to be dumped.
  std::uint64_t omitted_bytes() const { return omitted_bytes_; }

 private:
  void make_map(CoreModules& modules);
  void find_occupied(const ScanProgress& progress);
  void find_main_stack_top();
  void add_threads(CoreModules& modules, const ScanProgress& progress);
  std::size_t read_omitted(Address address, std::span<std::byte> into) const;

  const CoreFile& core_;
  const CoreModules& modules_;
  Address main_stack_top_;  // Where argc is. Null if that is not known.
  std::uint64_t omitted_bytes_ = 0;
};

}  // namespace heapspy
