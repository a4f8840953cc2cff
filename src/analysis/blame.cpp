#include "analysis/blame.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analysis/lines.h"
#include "report/frames.h"

namespace heapspy {
namespace {

// The least is that of the sites nearest to the owner. A free list passes blocks from line to line,
// so a line that feeds one is a last resort. In a cycle, no block is nearer than another.
auto distance_from_owner(const Report& report, const Report::Site& site) {
  const bool is_in_library =
      site.held_by_python && !site.stack.empty() &&
      report.frames[site.stack[blamed_frame(report, site)]].role < FrameRole::launcher;
  const bool is_indirect =
      site.indirectly_lost_bytes.value_or(0) > site.lost_bytes.value_or(0) / 4 * 3;
  return std::tuple(site.verdict, site.stack.empty(), site.recycled.has_value(), is_in_library,
                    is_indirect, site.uncollected ? 0 : site.holder_depth.value_or(UINT32_MAX));
}

double weight_of(const Report::Site& site) {
  return std::max(site.resident_growth(), 0.0) + 1e-3;
}

using FunctionKey =
    std::tuple<std::optional<std::string>, std::optional<std::string>, std::uint64_t>;

FunctionKey function_of(const Report::Frame& frame) {
  return {frame.language ? frame.file : frame.module, frame.function,
          frame.function ? 0 : frame.offset};
}

}  // namespace

void blame(Report& report, Report::Finding& finding) {
  const auto distance = [&](std::size_t site) {
    return distance_from_owner(report, report.sites[site]);
  };
  std::ranges::stable_sort(finding.sites, {}, [&](std::size_t site) {
    return std::pair(distance(site), -weight_of(report.sites[site]));
  });
  const Report::Site& first = report.sites[finding.sites.front()];
  if (first.stack.empty()) return;
  const auto nearest = distance(finding.sites.front());
  // Without line numbers a head's constructor says little, so all the parts have a say.
  const bool do_all_count = first.verdict == Verdict::lost &&
                            !report.frames[first.stack[blamed_frame(report, first)]].line;

  // The nearest sites' frames from their lines outwards, and the growth under each function.
  std::vector<std::vector<std::size_t>> frames;
  std::map<FunctionKey, double> under;
  double all = 0;
  for (const std::size_t index : finding.sites) {
    const Report::Site& site = report.sites[index];
    if (site.stack.empty() || (distance(index) != nearest && !do_all_count)) break;
    std::vector<std::size_t> own = blamable_frames(report, site);
    std::erase_if(own, [&](std::size_t depth) { return depth < blamed_frame(report, site); });
    std::set<FunctionKey> functions;
    for (const std::size_t depth : own)
      functions.insert(function_of(report.frames[site.stack[depth]]));
    for (const FunctionKey& function : functions) under[function] += weight_of(site);
    all += weight_of(site);
    if (distance(index) == nearest) frames.push_back(std::move(own));
  }
  // Of the functions that most of it shares, the innermost has the least under it.
  std::optional<std::tuple<double, std::size_t, std::size_t>> best;
  for (std::size_t place = 0; place < frames.size(); ++place) {
    const Report::Site& site = report.sites[finding.sites[place]];
    for (const std::size_t depth : frames[place]) {
      const double weight = under[function_of(report.frames[site.stack[depth]])];
      if (weight <= all * 2 / 3) continue;
      const bool says_anything =
          depth == frames[place].front() || !starts_thread(report, site.stack, depth);
      if (says_anything && (!best || weight < std::get<0>(*best))) best = {weight, place, depth};
      break;
    }
  }
  if (!best) return;
  const auto lead = finding.sites.begin() + static_cast<std::ptrdiff_t>(std::get<1>(*best));
  report.sites[*lead].blamed_frame = std::get<2>(*best);
  std::rotate(finding.sites.begin(), lead, lead + 1);
}

}  // namespace heapspy
