#include "snapshot/module_data.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "base/text.h"
#include "scan/heap_walker.h"

namespace heapspy {

BadPlace find_heap_code(std::span<const Module* const> modules) {
  std::vector<AddressRange> code;
  for (const Module* module : modules) {
    const bool may_be_libc = module->path.find("/libc") != std::string::npos ||
                             module->path.find(".so") == std::string::npos;
    if (!module->image || !may_be_libc) continue;
    module->image->for_each_symbol([&](const Symbol& symbol) {
      for (const HeapKind& kind : heap_kinds()) {
        if (std::ranges::find(kind.functions, symbol.name) == kind.functions.end()) continue;
        code.push_back({module->at(symbol.address) - kind.unnamed_code_bytes,
                        module->at(symbol.address + symbol.size)});
      }
    });
  }
  return [all = RangeSet(std::move(code))](Address pc) { return all.contains(pc); };
}

std::optional<python::Interpreter> find_python(std::span<const Module* const> modules) {
  const auto place = std::ranges::find_if(
      modules, [](const Module* module) { return module->image && module->image->is_program(); });
  const Module* const program = place != modules.end() ? *place : nullptr;
  for (const Module* const module : modules) {
    if (module != program && !base_name(module->path).starts_with("libpython")) continue;
    if (auto found = python::find_interpreter(*module, program)) return found;
  }
  return std::nullopt;
}

Globals::Globals(std::span<const Module* const> modules) {
  std::vector<AddressRange> all;
  for (const Module* module : modules) {
    if (!module->image) continue;
    for (const Segment& segment : module->image->segments()) {
      if (!segment.writable) continue;
      const Address start = module->at(segment.address);
      all.push_back(
          {start.align_down(word_size), (start + segment.memory_size).align_up(word_size)});
      from_files_.push_back({start, start + segment.initialised_size});
      // Its first and last pages have other bytes of the file too.
      const ByteView file = module->image->file_bytes();
      const std::uint64_t first = Address(segment.file_offset).align_down(page_size).value();
      const std::uint64_t end = std::min<std::uint64_t>(
          Address(segment.file_offset + segment.file_size).align_up(page_size).value(),
          file.size());
      pages_.push_back(
          {start.align_down(page_size), module->image, file.subspan(first, end - first)});
    }
  }
  all_ = RangeSet(std::move(all));
}

RangeSet Globals::constants(const MemoryReader& memory, const RangeSet& occupied) const {
  const RangeSet low =
      occupied.without(all_).without(RangeSet({{Address(UINT32_MAX), Address(UINT64_MAX)}}));
  if (low.ranges().empty()) return {};
  std::vector<AddressRange> words;
  for (const auto& [start, file, bytes] : pages_) {
    for (std::size_t offset = 0; offset + word_size <= bytes.size(); offset += word_size) {
      MachineWord word = 0;
      std::memcpy(&word, &bytes[offset], sizeof word);
      const Address place = start + offset;
      if (Address(word) >= low.ranges().front().start && low.contains(Address(word)) &&
          occupied.contains(place) && memory.read<MachineWord>(place) == word)
        words.push_back({place, place + word_size});
    }
  }
  return RangeSet(std::move(words));
}

RangeSet Globals::initialised(const RangeSet& occupied) const {
  std::vector<AddressRange> parts;
  for (const AddressRange segment : from_files_) {
    occupied.for_each_part_of(segment, [&](AddressRange part) {
      // A structure may start on a page that was never written.
      parts.push_back({std::max(segment.start, part.start - page_size), part.end});
    });
  }
  return RangeSet(std::move(parts));
}

}  // namespace heapspy
