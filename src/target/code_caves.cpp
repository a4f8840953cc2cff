#include "target/code_caves.h"

#include <algorithm>

#include "attach/call_gate.h"
#include "attach/finisher.h"
#include "base/text.h"
#include "base_arch/registers.h"

namespace heapspy {

Bytes CodeCave::original_bytes(std::size_t count) const {
  Bytes bytes(count);
  const ByteView file = module->image->file_bytes();
  const std::uint64_t address = module->file_address(range.start);
  for (const Segment& segment : module->image->segments()) {
    if (!segment.executable || address - segment.address >= segment.file_size + page_size) continue;
    const ByteView rest = file.subspan(
        std::min<std::uint64_t>(file.size(), segment.file_offset + address - segment.address));
    std::ranges::copy(rest.first(std::min(count, rest.size())), bytes.begin());
  }
  return bytes;
}

namespace {

// Half of what a gate leaves stays free, for the copies that traps need.
std::uint64_t room_for_finishers(const CodeCave& whole) {
  constexpr std::uint64_t most = 4;
  const std::uint64_t spare =
      whole.range.size() - std::min<std::uint64_t>(whole.range.size(), CallGate::size);
  return std::min(most, spare / 2 / Finisher::size) * Finisher::size;
}

std::vector<CodeCave> find_whole_caves(const LoadedModules& modules) {
  std::vector<CodeCave> caves;
  for (const Module* module : modules.loaded()) {
    // The vDSO has its section headers there.
    if (!module->image || !module->path.starts_with('/')) continue;
    const auto& segments = module->image->segments();
    for (const Segment& segment : segments) {
      const Address end = module->at(segment.address + segment.memory_size);
      const AddressRange slack{end.align_up(16), end.align_up(page_size)};
      const bool is_used = std::ranges::any_of(segments, [&](const Segment& other) {
        return slack.overlaps(
            {module->at(other.address), module->at(other.address + other.memory_size)});
      });
      if (segment.executable && !segment.writable && !is_used &&
          module->range.contains(slack.start)) {
        caves.push_back({slack, module});
      }
    }
  }
  std::ranges::stable_partition(caves, [](const CodeCave& cave) {
    const std::string_view name = base_name(cave.module->path);
    return name.starts_with("libc.so") || name.starts_with("ld-");
  });
  return caves;
}

}  // namespace

std::vector<CodeCave> find_code_caves(const LoadedModules& modules) {
  std::vector<CodeCave> caves = find_whole_caves(modules);
  for (CodeCave& cave : caves) cave.range.end = cave.range.end - room_for_finishers(cave);
  return caves;
}

std::vector<CodeCave> find_finisher_places(const LoadedModules& modules) {
  std::vector<CodeCave> places;
  for (const CodeCave& cave : find_whole_caves(modules)) {
    for (Address at = cave.range.end - room_for_finishers(cave); at < cave.range.end;
         at = at + Finisher::size)
      places.push_back({{at, at + Finisher::size}, cave.module});
  }
  return places;
}

}  // namespace heapspy
