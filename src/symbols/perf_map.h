#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace heapspy {

// The names that a JIT compiler gives its code, in lines of "START SIZE name". A later line
// replaces earlier ones for the same addresses.
class PerfMap {
 public:
  explicit PerfMap(std::string_view text);

  // Empty if it has none for the address.
  std::string name_at(std::uint64_t address) const;

 private:
  struct Entry {
    std::uint64_t start;
    std::string name;
  };
  std::map<std::uint64_t, Entry> by_end_;
};

}  // namespace heapspy
