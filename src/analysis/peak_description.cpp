#include "analysis/peak_description.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "analysis/peak_shape.h"
#include "analysis/rounding.h"
#include "report/frames.h"

namespace heapspy {
namespace {

// One site at the peak.
struct SiteAtPeak {
  double bytes = 0;  // As requested.
  double variance = 0;
  double touched_share = 1;
  double resident_per_byte = 1;  // With the allocator's overhead.
  bool is_unmeasured = false;    // It has large blocks, and their pages were never counted.
};

std::vector<SiteAtPeak> sites_at_peak(const Observations& observed, const Evidence& evidence,
                                      const PeakLog::Peak& peak) {
  std::vector<SiteAtPeak> sites;
  for (const PeakLog::Amount& amount : peak.sites) {
    const Ledger::Site& facts = observed.ledger.sites()[sites.size()];
    SiteAtPeak site{std::max(amount.bytes, 0.0), std::max(amount.variance, 0.0)};
    if (const auto measured = observed.fullest_shares.find(facts.stack);
        measured != observed.fullest_shares.end()) {
      site.resident_per_byte = site.touched_share = std::clamp(measured->second, 0.0, 1.0);
    } else {
      site.resident_per_byte = std::max(evidence.sites[sites.size()].resident_per_byte, 1.0);
      site.is_unmeasured = facts.is_mapping || facts.largest >= PeakLog::large;
    }
    sites.push_back(site);
  }
  return sites;
}

// The size of the process is exact, and the samples are not. So where chance can explain the gap
// between the two, each site makes up as much of it as its own error is of the whole.
void fit_to_rise(std::span<SiteAtPeak> sites, double rise, double own) {
  double known = 0;
  double unknown = 0;
  double variance = 0;
  for (const SiteAtPeak& site : sites) {
    (site.is_unmeasured ? unknown : known) += site.bytes * site.resident_per_byte;
    if (!site.is_unmeasured) variance += site.variance * std::pow(site.resident_per_byte, 2);
  }
  const double left = std::clamp(rise - known, 0.0, unknown);
  // Blocks that replace older ones, or fill free memory, may come to far more than the rise.
  const double gap = (2 * rise >= known ? rise : std::min(known, own)) - known - left;
  const bool is_by_chance = gap * gap < 9 * variance;
  double touched = 0;
  for (SiteAtPeak& site : sites) {
    if (site.is_unmeasured) {
      site.touched_share = unknown > 0 ? left / unknown : 0;
    } else if (is_by_chance) {
      const double share_of_error = site.variance * std::pow(site.resident_per_byte, 2) / variance;
      site.bytes =
          std::max(0.0, site.bytes + gap * site.variance * site.resident_per_byte / variance);
      site.variance *= std::max(0.0, 1 - share_of_error);
    }
    touched += site.bytes * site.touched_share;
  }
  for (SiteAtPeak& site : sites) site.touched_share *= touched > own ? own / touched : 1;
}

// Fewer than four samples' worth, of a line that is sampled sparsely, may be a few small blocks
// that happened to be picked.
bool is_chance(const PeakLog::Amount& amount) {
  return amount.bytes * amount.bytes < 3.5 * amount.variance;
}

// A process that was killed at its peak has no scan to correct its samples, so they are fitted to
// its size as the peak's are.
void fit_live_bytes(Report::Site& site, const SiteAtPeak& fitted, double sampled_bytes) {
  if (site.touched_bytes || site.resident_bytes || site.lost_bytes) return;
  if (fitted.is_unmeasured) {
    site.touched_bytes = whole(static_cast<double>(site.live_bytes) * fitted.touched_share);
    return;
  }
  const double factor = fitted.bytes * fitted.touched_share / sampled_bytes;
  const auto scale = [factor](std::uint64_t& amount) {
    amount = whole(static_cast<double>(amount) * factor);
  };
  scale(site.live_bytes);
  scale(site.live_blocks);
  site.live_bytes_low = std::min(site.live_bytes_low, site.live_bytes);
  site.live_bytes_high = std::max(site.live_bytes_high, site.live_bytes);
  site.allocated_bytes = std::max(site.allocated_bytes, site.live_bytes);
  site.allocated_blocks = std::max(site.allocated_blocks, site.live_blocks);
}

PeakPart part_at(const Report::Frame& frame) {
  PeakPart part{.function = frame.function, .file = frame.file, .line = frame.line};
  if (frame.function || frame.language) return part;
  part.module = frame.module;
  part.offset = frame.offset;
  return part;
}

}  // namespace

void describe_peak(const Observations& observed, Evidence& evidence) {
  Report& report = evidence.report;
  const std::optional<PeakLog::Peak> measured = observed.ledger.peak_log().peak();
  if (!measured || !observed.memory.first) return;
  const std::uint64_t start = observed.memory.first->own();
  Peak& peak = report.processes.front().peak.emplace(
      Peak{.resident_bytes = measured->resident,
           .at_seconds = rounded(std::max(measured->time.count(), 0.0), 1000),
           .rise_bytes = measured->own - std::min(measured->own, start)});
  std::vector<SiteAtPeak> sites = sites_at_peak(observed, evidence, *measured);
  fit_to_rise(sites, static_cast<double>(peak.rise_bytes), static_cast<double>(measured->own));
  PeakSetting setting{.start = static_cast<double>(start),
                      .end = static_cast<double>(observed.memory.last.own()),
                      .watched = observed.watched};
  const Stretch foot =
      stretch_above(measured->outline, setting.start + static_cast<double>(peak.rise_bytes) / 20,
                    observed.watched);
  peak.scanned =
      observed.scanned_for_peak_at >= foot.from && observed.scanned_for_peak_at <= foot.until;
  const bool is_at_death =
      observed.death && !is_well_above(static_cast<double>(measured->own), setting.end);
  PeakLog::Amount freed;
  for (std::uint32_t index = 0; index < sites.size(); ++index) {
    const Ledger::Site& facts = observed.ledger.sites()[index];
    const PeakLog::Amount& then = measured->sites[index];
    if (!facts.is_mapping) peak.requested_bytes += whole(sites[index].bytes);
    const double share = sites[index].touched_share;
    const std::uint64_t resident = whole(std::floor(sites[index].bytes * share));
    Report::Site& site = report.sites[index];
    if (is_at_death && then.bytes >= 1) fit_live_bytes(site, sites[index], then.bytes);
    if (resident == 0) continue;
    site.peak_bytes = resident;
    if (const std::uint64_t error = whole(2 * std::sqrt(sites[index].variance) * share); error > 0)
      site.peak_error_bytes = error;
    peak.live_bytes += resident;
    freed.bytes += (then.bytes - facts.live.bytes) * share;
    freed.variance += then.variance * share * share;
    // At another time, a few of the line's blocks may have been somewhere else altogether.
    const auto scanned = observed.fullest_holders.find(index);
    if (scanned == observed.fullest_holders.end()) continue;
    const FullestHolder& holder = scanned->second;
    if (holder.bytes >= then.bytes / 2 ||
        (holder.scanned_at >= foot.from && holder.scanned_at <= foot.until))
      site.peak_holder = holder.path;
  }
  setting.freed_since = is_chance(freed) ? 0 : freed.bytes;
  if (const auto& limit = observed.limit) {
    // The group's other processes take their part of the limit.
    const std::uint64_t own = observed.end ? limit->used : observed.memory.last.own();
    setting.room = static_cast<double>(std::min(limit->limit, own + limit->room()));
  }
  judge_peak(*measured, setting, peak);
}

void list_peak_parts(Report& report) {
  constexpr std::size_t most_parts = 100;
  // A merge has added the sites of several processes up, and keeps the parts that they came with.
  if (!std::ranges::all_of(report.sites, [](const auto& site) { return site.process.has_value(); }))
    return;
  struct Line {
    PeakPart part;
    std::map<std::string, std::uint64_t> held;
  };
  const FrameIds ids(report);
  std::vector<std::map<std::uint32_t, Line>> lines(report.processes.size());
  for (const Report::Site& site : report.sites) {
    if (!site.peak_bytes || site.stack.empty() || site.process >= lines.size()) continue;
    const std::uint32_t frame = site.stack[blamed_frame(report, site)];
    Line& line = lines[site.process.value_or(0)]
                     .try_emplace(ids.place[frame], Line{part_at(report.frames[frame])})
                     .first->second;
    line.part.live_bytes += *site.peak_bytes;
    if (site.peak_error_bytes) {
      line.part.error_bytes =
          whole(std::hypot(static_cast<double>(line.part.error_bytes.value_or(0)),
                           static_cast<double>(*site.peak_error_bytes)));
    }
    if (site.peak_holder) line.held[*site.peak_holder] += *site.peak_bytes;
  }
  for (std::size_t index = 0; index < lines.size(); ++index) {
    std::optional<Peak>& peak = report.processes[index].peak;
    if (!peak) continue;
    peak->parts.clear();
    for (auto& [place, line] : lines[index]) {
      for (const auto& [holder, bytes] : line.held) {
        if (bytes > line.part.live_bytes / 2) line.part.holder = holder;
      }
      if (line.part.live_bytes >= peak->live_bytes / 1000)
        peak->parts.push_back(std::move(line.part));
    }
    std::ranges::stable_sort(peak->parts, std::greater(), &PeakPart::live_bytes);
    peak->parts.resize(std::min(peak->parts.size(), most_parts));
  }
}

std::optional<std::uint64_t> find_earlier_peak(const Observations& observed) {
  const std::optional<MemoryUsage>& first = observed.memory.first;
  if (!first || observed.config.is_from_start ||
      !is_well_above(static_cast<double>(first->high_water), static_cast<double>(first->resident)))
    return std::nullopt;
  return first->high_water;
}

}  // namespace heapspy
