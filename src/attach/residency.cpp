#include "attach/residency.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "attach/procfs.h"
#include "base_arch/registers.h"

namespace heapspy {

namespace {

constexpr std::uint64_t present_or_swapped = 3ULL << 62;
constexpr std::uint64_t from_file = 1ULL << 61;
// From MADV_GUARD_INSTALL, which glibc 2.42 uses for stacks. Such a page also shows as swapped.
constexpr std::uint64_t is_guard = 1ULL << 58;

}  // namespace

Residency::Residency(Pid pid)
    : page_map_(Descriptor::open(
          proc_path(find_live_thread(pid).value_or(leader_of(pid)), "pagemap"), O_RDONLY)) {}

std::optional<double> Residency::share_of(AddressRange range) const {
  constexpr std::uint64_t run = 512;
  constexpr std::uint64_t most_runs = 16;

  const std::uint64_t pages = range.size() / page_size;
  // Each run stands for its own stretch of the range.
  const std::uint64_t stretch = std::max(run, (pages + most_runs - 1) / most_runs);
  double resident = 0;
  std::array<std::uint64_t, run> entries{};
  for (std::uint64_t first = 0; first < pages; first += stretch) {
    const std::uint64_t covered = std::min(stretch, pages - first);
    const std::span looked_at = std::span(entries).first(std::min(run, covered));
    const std::uint64_t page =
        range.start.value() / page_size + first + (covered - looked_at.size()) / 2;
    if (pread(page_map_.get(), entries.data(), looked_at.size_bytes(),
              static_cast<off_t>(page * sizeof page)) <= 0) {
      return std::nullopt;
    }
    const auto count = std::ranges::count_if(
        looked_at, [](std::uint64_t entry) { return (entry & present_or_swapped) != 0; });
    resident += static_cast<double>(count * covered) / static_cast<double>(looked_at.size());
  }
  return pages > 0 ? resident / static_cast<double>(pages) : 0;
}

void Residency::find_occupied(const Mapping& mapping, std::vector<AddressRange>& occupied) const {
  std::vector<std::uint64_t> entries(
      std::min<std::uint64_t>(mapping.range.size() / page_size, 8192));
  for (Address page = mapping.range.start; page < mapping.range.end;) {
    const std::size_t count =
        std::min<std::uint64_t>(entries.size(), (mapping.range.end - page) / page_size);
    const std::span batch = std::span(entries).first(count);
    const auto offset = static_cast<off_t>(page.value() / page_size * sizeof(std::uint64_t));
    // What cannot be told is taken to be occupied.
    if (std::cmp_not_equal(pread(page_map_.get(), batch.data(), batch.size_bytes(), offset),
                           batch.size_bytes())) {
      occupied.push_back({page, mapping.range.end});
      return;
    }
    for (const std::uint64_t entry : batch) {
      if ((entry & present_or_swapped) != 0 && (entry & is_guard) == 0 &&
          (mapping.shared || (entry & from_file) == 0)) {
        if (occupied.empty() || occupied.back().end != page) occupied.push_back({page, page});
        occupied.back().end = page + page_size;
      }
      page = page + page_size;
    }
  }
}

}  // namespace heapspy
