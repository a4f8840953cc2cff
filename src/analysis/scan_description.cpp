#include "analysis/scan_description.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/rounding.h"
#include "base/units.h"

namespace heapspy {
namespace {

std::string name_root(const HoldingPath& path, FrameNamer& namer) {
  switch (path.root) {
    case RootKind::global:
      return namer.name_variable(path.address).value_or("global data");
    case RootKind::thread_local_data:
      return fmt::format("thread-local data of thread {}", raw(path.thread));
    case RootKind::stack:
      return fmt::format("stack of thread {}", raw(path.thread));
    case RootKind::registers:
      return fmt::format("registers of thread {}", raw(path.thread));
    case RootKind::kernel:
      return "an epoll registration";
    case RootKind::other:
      break;
  }
  return fmt::format("other memory at {:#x}", path.address.value());
}

std::vector<std::string> describe_path(const HoldingPath& path, FrameNamer& namer) {
  std::vector<std::string> words = {name_root(path, namer)};
  for (const HoldingPath::Step& step : path.steps) {
    std::string text = fmt::format("{} of {}", namer.name_type(step.type).value_or("heap block"),
                                   format_bytes(static_cast<double>(step.size)));
    if (step.chain > 1)
      text +=
          fmt::format(" (a chain of {})", format_count(static_cast<double>(step.chain), "block"));
    words.push_back(std::move(text));
  }
  return words;
}

std::optional<std::uint64_t> if_any(double amount) {
  return whole(amount) > 0 ? std::optional(whole(amount)) : std::nullopt;
}

}  // namespace

void add_fates(const ScanResult& scan, FrameNamer& namer, std::span<Report::Site> sites) {
  for (std::size_t index = 0; index < scan.sites.size(); ++index) {
    const SiteFate& fate = scan.sites[index];
    Report::Site& site = sites[index];
    if (fate.checked_bytes > 0) site.lost_bytes = std::min(whole(fate.lost_bytes), site.live_bytes);
    site.indirectly_lost_bytes = if_any(fate.indirectly_lost_bytes);
    site.older_lost_bytes = if_any(fate.older_lost_bytes);
    site.older_lost_blocks = if_any(fate.older_lost_blocks);
    site.pinned_bytes = if_any(fate.pinned_bytes);
    if (fate.held_by && site.verdict != Verdict::lost)
      site.held_by = describe_path(*fate.held_by, namer);
    if (fate.lost_through && *fate.lost_through != index) {
      site.structure = sites[*fate.lost_through].structure =
          sites[*fate.lost_through].structure.value_or(*fate.lost_through);
    }
  }
}

std::optional<Report::Scan> describe_scan(const Observations& seen, FrameNamer& namer) {
  if (!seen.scan) return std::nullopt;
  const ScanResult& result = *seen.scan;
  Report::Scan scan{.lost_bytes = result.lost_bytes,
                    .lost_blocks = result.lost_blocks,
                    .in_use_bytes = result.census.in_use_bytes,
                    .allocator_free_bytes = result.census.free_bytes,
                    .whole_heap = result.is_complete && seen.uses_glibc(),
                    .indirectly_lost_bytes = result.indirectly_lost_bytes,
                    .in_use_blocks = result.census.in_use_blocks};
  auto& groups = scan.lost_groups.emplace();
  for (const LostGroup& group : result.lost_groups) {
    groups.push_back(
        {group.size, namer.name_type(group.type), group.blocks, group.indirect_blocks});
    if (!group.sample.empty())
      groups.back().contents = fmt::format("{:02x}", fmt::join(group.sample, ""));
  }
  if (*scan.whole_heap) return scan;
  if (result.sites.empty() && (!seen.uses_glibc() || result.census.in_use_blocks == 0))
    return std::nullopt;
  SiteFate sampled;
  for (const SiteFate& fate : result.sites) {
    sampled.checked_bytes += fate.checked_bytes;
    sampled.lost_bytes += fate.lost_bytes;
    sampled.lost_blocks += fate.lost_blocks;
  }
  scan.lost_bytes = std::max(scan.lost_bytes, whole(sampled.lost_bytes));
  scan.lost_blocks = std::max(scan.lost_blocks, whole(sampled.lost_blocks));
  scan.in_use_bytes = std::max(scan.in_use_bytes, whole(sampled.checked_bytes));
  return scan;
}

std::vector<std::string> limits_of_scan(const Observations& seen) {
  std::vector<std::string> sentences;
  if (seen.scan_obstacle && !seen.scan) {
    sentences.push_back(
        fmt::format("There was no scan, so lost memory is not told from held memory: {}.",
                    *seen.scan_obstacle));
  } else if (seen.scan_obstacle) {
    sentences.push_back(fmt::format("The last scan was after {}; there was no later one: {}.",
                                    format_duration(seen.scanned_at), *seen.scan_obstacle));
  }
  if (!seen.scan || (seen.scan->is_complete && seen.uses_glibc())) return sentences;
  const std::string cause =
      !seen.uses_glibc()
          ? fmt::format("heapspy cannot walk the heap of {}",
                        seen.allocator == "custom" ? "this allocator" : seen.allocator)
      : seen.scan->is_glibc
          ? "Part of the heap could not be walked, because it was being changed, is corrupt, or is "
            "mixed with other memory"
          : "glibc's heap is not in use yet, or has a layout that heapspy does not know";
  sentences.push_back(
      cause +
      ". There, only blocks that a watch has sampled are checked: older ones and free memory are "
      "not, and a stale pointer in free memory can hide a lost block.");
  return sentences;
}

}  // namespace heapspy
