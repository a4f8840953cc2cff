#include "symbols/debug_info.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "symbols/dwarf_entry.h"

namespace heapspy {
namespace {

// The inlined call directly inside `scope` that covers the address, looking through blocks.
std::optional<Dwarf_Die> inlined_call_in(Dwarf_Die scope, std::uint64_t address, int depth) {
  std::optional<Dwarf_Die> found;
  for_each_child(scope, [&](Dwarf_Die child) {
    if (found) return;
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&child, address) == 1) found = child;
    if (tag == DW_TAG_lexical_block && depth < deepest_nesting) {
      found = inlined_call_in(child, address, depth + 1);
    }
  });
  return found;
}

std::string symbol_of(Dwarf_Die function) {
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
    // In C, a linkage name is only an assembler alias.
    const std::string_view symbol = text_attribute(function, name);
    if (symbol.starts_with("_Z") || symbol.starts_with("_R")) return std::string(symbol);
  }
  return std::string(text_attribute(function, DW_AT_name));
}

SourceFrame place_in(Dwarf_Die unit, const char* file, int line) {
  SourceFrame frame;
  if (file == nullptr) return frame;
  const std::filesystem::path directory = folder_of_unit(unit);
  // A relative directory comes from a reproducible build, and libdw has applied it already.
  frame.file = (directory.is_absolute() ? directory / file : file).lexically_normal();
  frame.line = std::max(line, 0);
  return frame;
}

SourceFrame line_at(Dwarf_Die unit, std::uint64_t address) {
  Dwarf_Line* const row = dwarf_getsrc_die(&unit, address);
  int line = 0;
  if (row == nullptr || dwarf_lineno(row, &line) != 0) return {};
  return place_in(unit, dwarf_linesrc(row, nullptr, nullptr), line);
}

SourceFrame call_site_of(Dwarf_Die unit, Dwarf_Die call) {
  Dwarf_Files* files = nullptr;
  const auto file = number_attribute(call, DW_AT_call_file);
  if (!file || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return {};
  return place_in(unit, dwarf_filesrc(files, *file, nullptr, nullptr),
                  static_cast<int>(number_attribute(call, DW_AT_call_line).value_or(0)));
}

}  // namespace

// .debug_aranges would be quicker, but clang leaves it out.
DebugInfo::DebugInfo(std::shared_ptr<ElfImage> image, const std::string& path,
                     DebugFiles& debug_files)
    : files_(std::move(image), path, debug_files) {
  for (const auto& [lines, contents] : files_.units()) {
    add_extents(units_, lines);
    if (contents.addr != lines.addr) split_units_.emplace(lines.addr, contents);
  }
  std::ranges::sort(units_, {}, &Extent::start);
}

void DebugInfo::add_extents(Index& index, Dwarf_Die entry) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
    // Linkers move the code that they discard to address 0 or 1.
    if (start > 1 && start < end) index.push_back({start, end, entry});
  }
}

void DebugInfo::add_functions(Index& index, Dwarf_Die parent, int depth) {
  if (depth >= deepest_nesting) return;
  for_each_child(parent, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) add_extents(index, child);
    if (tag != DW_TAG_inlined_subroutine) add_functions(index, child, depth + 1);
  });
}

const DebugInfo::Extent* DebugInfo::find(const Index& index, std::uint64_t address) {
  const auto after = std::ranges::upper_bound(index, address, {}, &Extent::start);
  return after != index.begin() && address < std::prev(after)->end ? &*std::prev(after) : nullptr;
}

const DebugInfo::Index& DebugInfo::functions_of(const Extent& unit) {
  const auto [place, is_new] = functions_.try_emplace(unit.entry.addr);
  if (is_new) {
    const auto split = split_units_.find(unit.entry.addr);
    add_functions(place->second, split != split_units_.end() ? split->second : unit.entry, 0);
    std::ranges::sort(place->second, {}, &Extent::start);
  }
  return place->second;
}

std::optional<Dwarf_Die> DebugInfo::function_at(std::uint64_t address) {
  const Extent* const unit = find(units_, address);
  const Extent* const function = unit != nullptr ? find(functions_of(*unit), address) : nullptr;
  return function != nullptr ? std::optional(function->entry) : std::nullopt;
}

std::vector<Dwarf_Die> DebugInfo::functions_at(std::uint64_t address) {
  std::vector<Dwarf_Die> functions;
  for (auto next = function_at(address); next && functions.size() < deepest_nesting;
       next = inlined_call_in(*next, address, 0))
    functions.push_back(*next);
  return functions;
}

std::vector<SourceFrame> DebugInfo::frames_at(std::uint64_t address) {
  const Extent* const unit = find(units_, address);
  if (unit == nullptr) return {};
  SourceFrame frame = line_at(unit->entry, address);
  std::vector<Dwarf_Die> scopes = functions_at(address);
  if (scopes.empty()) return {frame};
  std::vector<SourceFrame> frames;
  for (; !scopes.empty(); scopes.pop_back()) {
    frame.symbol = symbol_of(scopes.back());
    frame.inlined = scopes.size() > 1;
    frames.push_back(std::exchange(frame, call_site_of(unit->entry, scopes.back())));
  }
  return frames;
}

}  // namespace heapspy
