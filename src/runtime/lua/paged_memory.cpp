#include "runtime/lua/paged_memory.h"

#include <algorithm>
#include <cstring>

namespace heapspy::lua {

void PagedMemory::start(const MemoryReader& source) {
  source_ = &source;
  pages_used_ = 0;
  uses_pages_ = true;
  fetched_.clear();
}

void PagedMemory::start_without_pages(const MemoryReader& source) {
  source_ = &source;
  uses_pages_ = false;
}

const PagedMemory::Page* PagedMemory::page_at(Address start) const {
  constexpr std::size_t most_pages = 512;
  if (const auto known = fetched_.find(start); known != fetched_.end()) return known->second;
  if (fetched_.size() >= most_pages || start < Address(1 << 16) || start >= Address(1ULL << 47))
    return nullptr;
  Page& page = pages_used_ < pages_.size() ? pages_[pages_used_] : pages_.emplace_back();
  const bool is_readable = source_->read_some(start, page) == page.size();
  pages_used_ += is_readable ? 1 : 0;
  return fetched_[start] = is_readable ? &page : nullptr;
}

std::size_t PagedMemory::read_some(Address address, std::span<std::byte> into) const {
  if (!uses_pages_) return source_->read_some(address, into);
  std::size_t done = 0;
  while (done < into.size()) {
    const Address start = (address + done).align_down(sizeof(Page));
    const Page* const page = page_at(start);
    if (page == nullptr) break;
    const std::size_t offset = address + done - start;
    const std::size_t count = std::min(into.size() - done, page->size() - offset);
    std::memcpy(&into[done], &page->at(offset), count);
    done += count;
  }
  return done;
}

std::string PagedMemory::text(Address address, std::size_t longest) const {
  constexpr std::size_t piece = 64;
  std::string text;
  while (text.size() < longest) {
    const Bytes bytes = read_bytes(address + text.size(), std::min(piece, longest - text.size()));
    const auto end = std::ranges::find(bytes, 0);
    text.append(bytes.begin(), end);
    if (end != bytes.end() || bytes.empty()) break;
  }
  return text;
}

}  // namespace heapspy::lua
