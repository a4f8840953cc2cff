#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <deque>
#include <span>
#include <string>

#include "base/memory_reader.h"

namespace heapspy::lua {

// The target's memory, fetched a page at a time, for following many small pointers. What cannot be
// read is zero. So is everything past a few megabytes, which bounds any walk over corrupt data.
class PagedMemory final : public MemoryReader {
 public:
  // Both forget what it has read. The second is for a source that is at hand, and has gaps.
  void start(const MemoryReader& source);
  void start_without_pages(const MemoryReader& source);

  std::size_t read_some(Address address, std::span<std::byte> into) const override;

  template <typename Plain>
  Plain get(Address address) const {
    return read<Plain>(address).value_or(Plain{});
  }
  Address pointer(Address address) const { return get<Address>(address); }
  std::uint8_t byte(Address address) const { return get<std::uint8_t>(address); }
  // Up to its first zero.
  std::string text(Address address, std::size_t longest) const;

 private:
  using Page = std::array<std::byte, 4096>;

  const Page* page_at(Address start) const;

  const MemoryReader* source_ = nullptr;
  bool uses_pages_ = true;
  mutable std::deque<Page> pages_;
  mutable std::size_t pages_used_ = 0;
  mutable absl::flat_hash_map<Address, const Page*> fetched_;
};

}  // namespace heapspy::lua
