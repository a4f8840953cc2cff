#include "analysis/peak_comparison.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/peak_shape.h"
#include "report/peak_phrases.h"

namespace heapspy {
namespace {

const Peak* highest_peak(const Report& report) {
  const Peak* highest = nullptr;
  for (const Report::Process& process : report.processes) {
    if (process.peak &&
        (highest == nullptr || process.peak->resident_bytes > highest->resident_bytes))
      highest = &*process.peak;
  }
  return highest;
}

// A line's number changes with any edit above it, so parts go by their function and file.
std::string name_without_line(PeakPart part) {
  part.line.reset();
  return part_text(part);
}

}  // namespace

std::optional<Report::PeakChange> compare_peaks(const Report& older, const Report& newer) {
  const Peak* const before = highest_peak(older);
  const Peak* const now = highest_peak(newer);
  if (before == nullptr || now == nullptr) return std::nullopt;
  const auto was = static_cast<double>(before->resident_bytes);
  const auto is = static_cast<double>(now->resident_bytes);
  Report::PeakChange change{
      .resident_bytes_before = before->resident_bytes,
      .resident_bytes = now->resident_bytes,
      .change = is_well_above(is, was)   ? Change::worse
                : is_well_above(was, is) ? Change::better
                                         : Change::same,
      .notable = before->shape != Peak::Shape::slight || now->shape != Peak::Shape::slight};
  std::map<std::string, Report::SizeChange> parts;
  for (const PeakPart& part : before->parts)
    parts[name_without_line(part)].bytes_before += part.live_bytes;
  for (const PeakPart& part : now->parts) parts[name_without_line(part)].bytes += part.live_bytes;
  for (auto& [name, part] : parts) {
    part.name = name;
    change.parts.push_back(std::move(part));
  }
  std::ranges::stable_sort(change.parts, std::greater(),
                           [](const Report::SizeChange& part) { return std::abs(part.growth()); });
  return change;
}

}  // namespace heapspy
