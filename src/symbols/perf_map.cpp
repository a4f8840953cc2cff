#include "symbols/perf_map.h"

#include "base/text.h"

namespace heapspy {
namespace {

std::uint64_t take_hex(std::string_view& line) {
  std::string_view digits = take_until(line, ' ');
  if (digits.starts_with("0x")) digits.remove_prefix(2);
  return parse_integer<std::uint64_t>(digits, 16).value_or(0);
}

}  // namespace

PerfMap::PerfMap(std::string_view text) {
  constexpr std::size_t longest_name = 4096;
  while (!text.empty()) {
    std::string_view line = trim(take_until(text, '\n'));
    const std::uint64_t start = take_hex(line);
    const std::uint64_t end = start + take_hex(line);
    if (start == 0 || end <= start) continue;
    auto old = by_end_.upper_bound(start);
    while (old != by_end_.end() && old->second.start < end) old = by_end_.erase(old);
    by_end_[end] = {start, std::string(trim(line).substr(0, longest_name))};
  }
}

std::string PerfMap::name_at(std::uint64_t address) const {
  const auto entry = by_end_.upper_bound(address);
  return entry != by_end_.end() && entry->second.start <= address ? entry->second.name : "";
}

}  // namespace heapspy
