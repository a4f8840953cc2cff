#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "attach/memory_map.h"
#include "base/address.h"
#include "base/descriptor.h"
#include "base/ids.h"

namespace heapspy {

// Which of a process's pages take up memory, in RAM or in swap.
class Residency {
 public:
  explicit Residency(Pid pid);

  // From 0 to 1. For a range of more than 32 MiB, an estimate from places spread across it.
  // Empty if the process has gone.
  std::optional<double> share_of(AddressRange range) const;

  // Appends the pages that hold something of the process's own, or, in a shared mapping, anything.
  // It calls `check_in` every millisecond or so.
  void find_occupied(const MappingUsage& usage, std::vector<AddressRange>& occupied,
                     const std::function<void()>& check_in) const;
  bool is_occupied(Address page) const;

 private:
  std::optional<Address> next_occupied(AddressRange range) const;

  Descriptor page_map_;
};

}  // namespace heapspy
