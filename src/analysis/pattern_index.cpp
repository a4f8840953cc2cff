#include "analysis/pattern_index.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstring>

#include "base/ids.h"
#include "base/text.h"
#include "report/frames.h"

namespace heapspy {
namespace {

using enum PatternIndex::Pattern::Field;

// "pthread_create" for "pthread_create@@GLIBC_2.34", and "parse" for "parse.isra.0".
std::string_view without_suffix(std::string_view symbol) {
  return symbol.substr(0, symbol.find_first_of("@.", 1));
}

// The C library has several names for a function, such as fopen, fopen64 and _IO_new_fopen.
std::string common_alias(std::string_view name) {
  for (const std::string_view prefix : {"GI_", "libc_", "IO_", "new_"}) {
    name.remove_prefix(std::min(name.size(), name.find_first_not_of('_')));
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  if (name.ends_with("64")) name.remove_suffix(2);
  if (name == "clone3") name = "clone";  // Valgrind does not offer the newer call.
  if (name.starts_with("start_call_main") || name.starts_with("start_main")) name = "(below main)";
  return "alias of " + std::string(name);
}

// Valgrind has no mangled name for an inlined function: "allocate" for
// "std::pool<int>::allocate(int)".
std::string unqualified(std::string_view function) {
  std::string name;
  int depth = 0;
  for (const char letter : function) {
    if (letter == '<' || letter == '(') ++depth;
    if (depth == 0) name += letter;
    if (depth > 0 && (letter == '>' || letter == ')')) --depth;
  }
  if (name.ends_with(" const")) name.resize(name.rfind(' '));
  const std::size_t end = name.find("operator");
  return name.substr(name.substr(0, end).find_last_of(": ") + 1);
}

std::string_view longest_plain_part(std::string_view glob) {
  std::string_view longest = glob.substr(0, 0);
  while (!glob.empty()) {
    const std::string_view part = glob.substr(0, glob.find_first_of("*?\\"));
    if (part.size() > longest.size()) longest = part;
    glob.remove_prefix(std::min(glob.size(), part.size() + 1));
  }
  return longest;
}

}  // namespace

PatternIndex::PatternIndex(const Report& report) {
  for (const Report::Frame& frame : report.frames) {
    std::vector<Name>& names = names_of_.emplace_back();
    for (const auto& text : {frame.function, frame.module, frame.file}) {
      if (text) add(any, *text, names);
    }
    add(module, frame.module.value_or("???"), names);
    add(function, frame.function.value_or("???"), names);
    const std::string symbol = frame.symbol.value_or(frame.function.value_or("???"));
    add(function, symbol, names);
    add(function, without_suffix(symbol), names);
    if (is_in_system(frame)) add(function, common_alias(without_suffix(symbol)), names);
    if (frame.inlined) {
      add(function, "UnknownInlinedFun", names);
      add(function, unqualified(frame.function.value_or("")), names);
    }
    if (!frame.file) continue;
    for (const std::string_view file : {std::string_view(*frame.file), base_name(*frame.file)}) {
      add(source, file, names);
      if (frame.line) add(source, std::string(file) + ":" + std::to_string(*frame.line), names);
    }
  }
  for (std::uint32_t site = 0; site < report.sites.size(); ++site) {
    for (const std::uint32_t frame : report.sites[site].stack) {
      for (const Name name : names_of_[frame]) {
        if (sites_with_[name].empty() || sites_with_[name].back() != site)
          sites_with_[name].push_back(site);
      }
    }
  }
}

void PatternIndex::add(Pattern::Field field, std::string_view text, std::vector<Name>& names) {
  Table& table = tables_.at(raw(field));
  const auto [entry, is_new] = table.by_text.try_emplace(std::string(text), sites_with_.size());
  if (is_new) {
    sites_with_.emplace_back();
    table.starts.emplace_back(table.all.size(), entry->second);
    table.all.append(text).push_back(0);
  }
  if (std::ranges::find(names, entry->second) == names.end()) names.push_back(entry->second);
}

std::vector<PatternIndex::Name> PatternIndex::matching(const Pattern& pattern) const {
  if (pattern.field == any_frames) return {};
  const Table& table = tables_.at(raw(pattern.field));
  const std::string glob =
      pattern.glob + (pattern.line != 0 ? ":" + std::to_string(pattern.line) : "");
  const std::string_view plain = longest_plain_part(glob);
  std::vector<Name> found;
  const auto look_up = [&](std::string_view text) {
    if (const auto entry = table.by_text.find(std::string(text)); entry != table.by_text.end())
      found.push_back(entry->second);
  };
  const std::string_view head = std::string_view(glob).substr(0, glob.find('<', 1));
  if (pattern.field == function && head.find_first_of("*?") == std::string_view::npos) {
    look_up(without_suffix(head));
    look_up(common_alias(without_suffix(head)));
  }
  if (plain.size() == glob.size()) look_up(glob);
  for (std::size_t from = 0; plain.size() < glob.size() && from < table.all.size();) {
    const auto* const hit = static_cast<const char*>(
        memmem(&table.all[from], table.all.size() - from, plain.data(), plain.size()));
    if (hit == nullptr) break;
    const auto next = std::ranges::upper_bound(table.starts, std::size_t(hit - table.all.data()),
                                               {}, &std::pair<std::size_t, Name>::first);
    if (fnmatch(glob.c_str(), &table.all[next[-1].first], 0) == 0) found.push_back(next[-1].second);
    from = next != table.starts.end() ? next->first : table.all.size();
  }
  std::ranges::sort(found);
  return found;
}

bool PatternIndex::has_any(std::uint32_t frame, std::span<const Name> names) const {
  return !names.empty() && std::ranges::any_of(names_of_[frame], [&](Name name) {
    return std::ranges::binary_search(names, name);
  });
}

}  // namespace heapspy
