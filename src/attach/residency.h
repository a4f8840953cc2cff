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

  // /proc/PID/smaps, in which each guard region has become a mapping that cannot be read. The
  // kernel walks every page table for this, which takes about 10 ms a GiB.
  std::vector<MappingUsage> read_usage() const;

  struct Count {
    std::uint64_t bytes = 0;
    std::uint64_t private_bytes = 0;
  };
  // Empty if the process has gone.
  std::optional<Count> count(AddressRange range) const;

  // Appends the pages that hold something of the process's own, or, in a shared mapping, anything.
  // It calls `check_in` every millisecond or so.
  void find_occupied(const MappingUsage& usage, std::vector<AddressRange>& occupied,
                     const std::function<void()>& check_in) const;
  bool is_occupied(Address page) const;

  struct AnonymousPage {
    Address address;
    bool is_shared = false;
    std::uint64_t frame = 0;  // In physical memory. The kernel gives 0 without CAP_SYS_ADMIN.
  };
  // Those in RAM, in order. False if the process has gone.
  bool for_each_anonymous(AddressRange range,
                          const std::function<void(const AnonymousPage&)>& visit,
                          const std::function<void()>& check_in = {}) const;

 private:
  std::uint64_t entry_of(Address page) const;
  std::optional<Address> next_occupied(AddressRange range) const;
  template <typename Visit, typename IsRestEmpty>
  Address for_each_page(AddressRange range, const Visit& visit, const IsRestEmpty& is_rest_empty,
                        const std::function<void()>& check_in) const;
  void split_at_guards(const MappingUsage& whole, std::vector<MappingUsage>& pieces) const;

  Pid pid_;
  Descriptor page_map_;
};

}  // namespace heapspy
