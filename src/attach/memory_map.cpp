#include "attach/memory_map.h"

#include <algorithm>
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
                 .file_offset = *offset,
                 .inode = *inode,
                 .path = std::string(line)};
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

const Mapping* find_mapping(const MemoryMap& map, Address address) {
  const auto found = std::ranges::upper_bound(
      map, address, {}, [](const Mapping& mapping) { return mapping.range.end; });
  return found != map.end() && found->range.contains(address) ? &*found : nullptr;
}

}  // namespace heapspy
