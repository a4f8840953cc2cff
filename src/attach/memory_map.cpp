#include "attach/memory_map.h"

#include <algorithm>
#include <array>
#include <optional>

#include "attach/procfs.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {
namespace {

std::optional<Mapping> parse_mapping(std::string_view line) {
  const auto start = parse_integer<std::uint64_t>(take_until(line, '-'), 16);
  const auto end = parse_integer<std::uint64_t>(take_until(line, ' '), 16);
  const std::string_view permissions = take_until(line, ' ');
  const auto offset = parse_integer<std::uint64_t>(take_until(line, ' '), 16);
  take_until(line, ' ');
  const auto inode = parse_integer<std::uint64_t>(take_until(line, ' '));
  if (!start || !end || *start >= *end || permissions.size() != 4 || !offset || !inode) return {};

  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ')));
  return Mapping{.range = {Address(*start), Address(*end)},
                 .readable = permissions[0] == 'r',
                 .writable = permissions[1] == 'w',
                 .executable = permissions[2] == 'x',
                 .shared = permissions[3] == 's',
                 .file_offset = *offset,
                 .inode = *inode,
                 .path = std::string(line)};
}

bool is_in_memory(std::string_view path) {
  return std::ranges::any_of(
      std::array{"/dev/zero", "/SYSV", "/memfd:", "/dev/shm/", "[anon_shmem"},
      [&](const char* prefix) { return path.starts_with(prefix); });
}

}  // namespace

MemoryMap parse_memory_map(std::string_view text) {
  MemoryMap map;
  while (!text.empty()) {
    auto mapping = parse_mapping(take_until(text, '\n'));
    if (!mapping) continue;
    // The file is read in pieces while the target runs, so a changed range can appear twice.
    while (!map.empty() && map.back().range.end > mapping->range.start) map.pop_back();
    map.push_back(std::move(*mapping));
  }
  return map;
}

MemoryMap read_memory_map(Pid pid) {
  // A thread can exit between being chosen and being read.
  for (int attempt = 0; attempt < 10; ++attempt) {
    const auto tid = find_live_thread(pid);
    if (!tid) break;
    MemoryMap map = parse_memory_map(read_file(proc_path(*tid, "maps")).value_or(""));
    if (!map.empty()) return map;
  }
  return {};
}

std::vector<MappingUsage> parse_mapping_usage(std::string_view text) {
  std::vector<MappingUsage> entries;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    if (auto mapping = parse_mapping(line)) {
      while (!entries.empty() && entries.back().mapping.range.end > mapping->range.start)
        entries.pop_back();
      entries.push_back({std::move(*mapping)});
      continue;
    }
    if (entries.empty()) continue;
    MappingUsage& entry = entries.back();
    const std::string_view name = take_until(line, ':');
    std::string_view value = trim(line);
    const auto bytes = parse_integer<std::uint64_t>(take_until(value, ' ')).value_or(0) * 1024;
    if (name == "Rss") entry.resident = bytes;
    if (name == "Pss") entry.proportional = bytes;
    if (name == "Shared_Clean" || name == "Shared_Dirty") entry.shared += bytes;
    if (name == "Swap") entry.swapped = bytes;
    if (name == "Anonymous" || name == "Swap" || name.ends_with("_Hugetlb"))
      entry.anonymous += bytes;
    if (name != "VmFlags") continue;
    entry.is_device = line.find(" io") != line.npos || line.find(" pf") != line.npos;
    entry.is_shared_memory =
        entry.mapping.shared && (line.find(" ht") != line.npos || is_in_memory(entry.mapping.path));
  }
  return entries;
}

void mark_stacks(std::span<MappingUsage> usage) {
  constexpr std::uint64_t largest_guard = 64 << 10;
  const Mapping* below = nullptr;
  for (MappingUsage& entry : usage) {
    const Mapping& mapping = entry.mapping;
    const bool has_guard = below != nullptr && !below->readable && below->inode == 0 &&
                           below->range.end == mapping.range.start &&
                           below->range.size() <= largest_guard;
    entry.is_stack = mapping.path == "[stack]" || (has_guard && mapping.inode == 0);
    below = &mapping;
  }
}

}  // namespace heapspy
