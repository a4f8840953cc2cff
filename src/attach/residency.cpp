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
// Where holes cannot be skipped, one that is longer than this is taken for the end.
constexpr std::uint64_t longest_gap = 256 << 20;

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
    : pid_(pid),
      page_map_(Descriptor::open(
          proc_path(find_live_thread(pid).value_or(leader_of(pid)), "pagemap"), O_RDONLY)) {}

std::uint64_t Residency::entry_of(Address page) const {
  std::uint64_t entry = 0;
  const auto offset = static_cast<off_t>(page.value() / page_size * sizeof entry);
  return pread(page_map_.get(), &entry, sizeof entry, offset) > 0 ? entry : 0;
}

bool Residency::is_occupied(Address page) const {
  return is_page_occupied(entry_of(page));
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

// Calls visit(page, entry), except in long holes: a reservation can be terabytes long. An older
// kernel cannot skip those, and takes about a second for each TiB, so there is_rest_empty(page) may
// end the search. Returns the page that could not be read, or the end of the range.
template <typename Visit, typename IsRestEmpty>
Address Residency::for_each_page(AddressRange range, const Visit& visit,
                                 const IsRestEmpty& is_rest_empty,
                                 const std::function<void()>& check_in) const {
  std::vector<std::uint64_t> entries(std::min<std::uint64_t>(range.size() / page_size, 4096));
  for (Address page = range.start; page < range.end;) {
    const std::span batch = std::span(entries).first(
        std::min<std::uint64_t>(entries.size(), (range.end - page) / page_size));
    const auto offset = static_cast<off_t>(page.value() / page_size * sizeof(std::uint64_t));
    if (std::cmp_not_equal(pread(page_map_.get(), batch.data(), batch.size_bytes(), offset),
                           batch.size_bytes()))
      return page;
    for (const std::uint64_t entry : batch) visit(std::exchange(page, page + page_size), entry);
    if (check_in) check_in();
    if (page < range.end && !is_page_occupied(batch.back()))
      page = next_occupied({page, range.end}).value_or(is_rest_empty(page) ? range.end : page);
  }
  return range.end;
}

std::optional<Residency::Count> Residency::count(AddressRange range) const {
  range = {range.start.align_down(page_size), range.end.align_up(page_size)};
  Count count;
  Address last = range.start;
  const auto add = [&](Address page, std::uint64_t entry) {
    if (!is_page_occupied(entry)) return;
    last = page;
    count.bytes += page_size;
    count.private_bytes += (entry & from_file) == 0 ? page_size : 0;
  };
  const auto is_rest_empty = [&](Address page) { return page - last > longest_gap; };
  return for_each_page(range, add, is_rest_empty, {}) == range.end ? std::optional(count)
                                                                   : std::nullopt;
}

void Residency::find_occupied(const MappingUsage& usage, std::vector<AddressRange>& occupied,
                              const std::function<void()>& check_in) const {
  const Mapping& mapping = usage.mapping;
  std::uint64_t own_bytes = 0;
  const auto add = [&](Address page, std::uint64_t entry) {
    if (!is_page_occupied(entry) || (!mapping.shared && (entry & from_file) != 0)) return;
    own_bytes += (entry & exclusive_or_swapped) != 0 ? page_size : 0;
    if (occupied.empty() || occupied.back().end != page) occupied.push_back({page, page});
    occupied.back().end = page + page_size;
  };
  const auto has_all = [&](Address page) {
    constexpr std::uint64_t worth_skipping = 16ULL << 30;
    return own_bytes >= std::max(usage.anonymous, usage.resident) &&
           mapping.range.end - page > worth_skipping;
  };
  // What cannot be told is taken to be occupied.
  const Address unread = for_each_page(mapping.range, add, has_all, check_in);
  if (unread < mapping.range.end) occupied.push_back({unread, mapping.range.end});
}

bool Residency::for_each_anonymous(AddressRange range,
                                   const std::function<void(const AnonymousPage&)>& visit,
                                   const std::function<void()>& check_in) const {
  constexpr std::uint64_t present = 1ULL << 63;
  constexpr std::uint64_t frame_bits = (1ULL << 55) - 1;
  Address last = range.start;
  const auto add = [&](Address page, std::uint64_t entry) {
    if ((entry & (present | from_file)) != present) return;
    last = page;
    visit({page, (entry & exclusive_or_swapped) == 0, entry & frame_bits});
  };
  const auto is_rest_empty = [&](Address page) { return page - last > longest_gap; };
  return for_each_page(range, add, is_rest_empty, check_in) == range.end;
}

void Residency::split_at_guards(const MappingUsage& whole,
                                std::vector<MappingUsage>& pieces) const {
  const std::size_t first = pieces.size();
  const auto add = [&](Address page, std::uint64_t entry) {
    const bool is_usable = (entry & is_guard) == 0;
    if (pieces.size() == first || pieces.back().mapping.readable != is_usable) {
      // A hole that was skipped may lie between the two.
      const bool is_after_guard = pieces.size() > first && is_usable;
      const Address start = is_after_guard ? pieces.back().mapping.range.end : page;
      if (pieces.size() > first) pieces.back().mapping.range.end = start;
      Mapping& piece = pieces.emplace_back(MappingUsage{whole.mapping}).mapping;
      piece.range.start = start;
      piece.readable = piece.writable = is_usable;
    }
    if (!is_usable) pieces.back().mapping.range.end = page + page_size;
    if (is_page_occupied(entry)) pieces.back().resident = pieces.back().anonymous += page_size;
  };
  for_each_page(whole.mapping.range, add, [](Address /*page*/) { return false; }, {});
}

std::vector<MappingUsage> Residency::read_usage() const {
  const Tid tid = find_live_thread(pid_).value_or(leader_of(pid_));
  std::vector<MappingUsage> usage;
  for (MappingUsage& entry : parse_mapping_usage(read_file(proc_path(tid, "smaps")).value_or(""))) {
    // Stacks with guard regions merge into one mapping, which starts with the lowest guard.
    const Mapping& mapping = entry.mapping;
    if (mapping.inode == 0 && mapping.writable && (entry_of(mapping.range.start) & is_guard) != 0) {
      split_at_guards(entry, usage);
    } else {
      usage.push_back(std::move(entry));
    }
  }
  mark_stacks(usage);
  return usage;
}

}  // namespace heapspy
