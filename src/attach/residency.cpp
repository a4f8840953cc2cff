#include "attach/residency.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "attach/procfs.h"
#include "base_arch/registers.h"

namespace heapspy {

namespace {

constexpr std::uint64_t present_or_swapped = 3ULL << 62;
constexpr std::uint64_t from_file = 1ULL << 61;
// From MADV_GUARD_INSTALL, which glibc 2.42 uses for stacks. Such a page also shows as swapped.
constexpr std::uint64_t is_guard = 1ULL << 58;
constexpr std::uint64_t exclusive_or_swapped = 1ULL << 56 | 1ULL << 62;

bool is_page_occupied(std::uint64_t entry) {
  return (entry & present_or_swapped) != 0 && (entry & is_guard) == 0;
}

// The argument of PAGEMAP_SCAN, which Linux has since 6.7. Older headers lack it.
struct PageMapScan {
  std::uint64_t size = sizeof(PageMapScan);
  std::uint64_t flags = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t walk_end = 0;
  std::uint64_t regions = 0;
  std::uint64_t most_regions = 1;
  std::uint64_t most_pages = 1;
  std::uint64_t inverted = 0;
  std::uint64_t all_of = 0;
  std::uint64_t any_of = 1 << 3 | 1 << 4;  // Present, or swapped.
  std::uint64_t reported = 0;
};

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

bool Residency::is_occupied(Address page) const {
  std::uint64_t entry = 0;
  const auto offset = static_cast<off_t>(page.value() / page_size * sizeof entry);
  return pread(page_map_.get(), &entry, sizeof entry, offset) > 0 && is_page_occupied(entry);
}

// The end of the range if there is none. Empty if the kernel cannot say.
std::optional<Address> Residency::next_occupied(AddressRange range) const {
  std::array<std::uint64_t, 3> region{};
  PageMapScan request{.start = range.start.value(),
                      .end = range.end.value(),
                      .regions = reinterpret_cast<MachineWord>(region.data())};
  const int found = ioctl(page_map_.get(), _IOWR('f', 16, PageMapScan), &request);
  if (found < 0) return std::nullopt;
  return found > 0 ? Address(region[0]) : range.end;
}

void Residency::find_occupied(const MappingUsage& usage, std::vector<AddressRange>& occupied,
                              const std::function<void()>& check_in) const {
  const Mapping& mapping = usage.mapping;
  std::uint64_t own_bytes = 0;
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
      if (is_page_occupied(entry) && (mapping.shared || (entry & from_file) == 0)) {
        own_bytes += (entry & exclusive_or_swapped) != 0 ? page_size : 0;
        if (occupied.empty() || occupied.back().end != page) occupied.push_back({page, page});
        occupied.back().end = page + page_size;
      }
      page = page + page_size;
    }
    check_in();
    if (page == mapping.range.end || is_page_occupied(batch.back())) continue;
    // A reservation can be terabytes long. An older kernel cannot skip its holes, which take about
    // a second for each TiB, so there the search ends when all that smaps counts has been found.
    constexpr std::uint64_t worth_skipping = 16ULL << 30;
    const bool has_all = own_bytes >= std::max(usage.anonymous, usage.resident) &&
                         mapping.range.end - page > worth_skipping;
    page = next_occupied({page, mapping.range.end}).value_or(has_all ? mapping.range.end : page);
  }
}

}  // namespace heapspy
