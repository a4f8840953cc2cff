#include "analysis/answer.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/accounting.h"
#include "analysis/balance.h"
#include "analysis/blame.h"
#include "analysis/counts.h"
#include "analysis/findings.h"
#include "analysis/frame_roles.h"
#include "analysis/lines.h"
#include "analysis/peak_description.h"
#include "analysis/rounding.h"
#include "analysis/runtime_heap.h"
#include "analysis/verdict.h"

namespace heapspy {
namespace {

using Group = std::vector<const Suspect*>;

struct Judgement {
  Measurement measured;
  Reason reason = find_reason(measured);

  Verdict verdict() const { return verdict_of(reason); }
  bool has_grown() const { return is_leak(verdict()) || reason == Reason::runtime_heap; }
};

class Judge {
 public:
  explicit Judge(Evidence& evidence) : evidence_(evidence) {}

  std::vector<std::vector<std::size_t>> run() && {
    std::vector<Suspect> suspects = find_suspects(evidence_);
    count_suspects(evidence_, suspects);
    std::map<std::pair<std::uint32_t, std::uint64_t>, Group> groups;
    for (const Suspect& suspect : suspects) {
      const OwnerKind kind = evidence_.owners[suspect.owner].kind;
      const bool goes_by_line = kind == OwnerKind::line || kind == OwnerKind::lost;
      groups[{suspect.owner, goes_by_line ? suspect.line : 0}].push_back(&suspect);
    }
    for (const auto& [key, group] : groups) {
      const Judgement first{measure(evidence_, group, {growth_of_owner(evidence_, key.first)})};
      if (is_leak(first.verdict()) || first.reason == Reason::interpreter) {
        explained_ += std::max(0.0, rate_of(first.measured)) * first.measured.span.count() *
                      first.measured.usable_per_byte;
      }
    }
    for (const auto& [key, group] : groups) judge_owner(key.first, group);
    return std::move(leaks_);
  }

 private:
  // One holder may have a cache beside its leak. So the lines that are level by themselves are set
  // aside, and if the rest do not grow together, each is tried alone.
  void judge_owner(std::uint32_t owner, const Group& all) {
    std::optional<double> grown = growth_of_owner(evidence_, owner);
    if (all.size() == 1 || evidence_.owners[owner].kind == OwnerKind::lost)
      return record({{measure(evidence_, all, {grown, explained_})}});
    std::vector<Judgement> each_line;
    for (const Suspect* const suspect : all)
      each_line.push_back({measure(evidence_, {&suspect, 1}, {std::nullopt, explained_})});
    const bool has_leaking_line = std::ranges::any_of(each_line, &Judgement::has_grown);
    const double unplaced = has_leaking_line ? 0 : grown.value_or(0);
    Group rest;
    std::vector<Judgement> alone;
    for (std::size_t index = 0; index < all.size(); ++index) {
      const Suspect* const suspect = all[index];
      Judgement& own = each_line[index];
      // The few samples of a busy line can be level while its other blocks grow.
      const bool may_hide_it = own.reason == Reason::level && unplaced > suspect->live.bytes &&
                               suspect->bounds().high * suspect->usable_per_byte > unplaced;
      if (own.verdict() >= Verdict::steady && !may_hide_it && !stays_with_owner(*suspect)) {
        if (grown > 0.0) *grown -= suspect->counted_bytes.value_or(0) * suspect->usable_per_byte;
        record({own});
      } else {
        rest.push_back(suspect);
        alone.push_back(std::move(own));
      }
    }
    if (rest.empty()) return;
    double leaking_rate = 0;
    for (const Judgement& each : alone)
      leaking_rate += each.has_grown() ? rate_of(each.measured) : 0;
    const Judgement whole{measure(evidence_, rest, {grown, explained_, has_leaking_line})};
    const auto& count = evidence_.owners[owner].growth;
    // A cache's keys slow down with its values, but have too few samples to show it.
    const bool is_warming_up =
        whole.reason == Reason::levelling_off && leaking_rate < rate_of(whole.measured) / 4;
    const bool is_settled = whole.has_grown() || is_warming_up ||
                            (whole.measured.is_count_level && count && count->is_certain);
    if (is_settled || (!has_leaking_line && whole.reason != Reason::too_little_evidence))
      return record({whole});
    record(alone);
  }

  // These say nothing by themselves: a container's table, a line that is known only by its owner's
  // count, and the placeholder that gives such a line its owner's name.
  bool stays_with_owner(const Suspect& suspect) const {
    const Evidence::Site& site = evidence_.sites[suspect.sites.front()];
    return suspect.is_table || site.owner != suspect.owner || site.is_placeholder;
  }

  // Writes the judgements to their sites. All the sites that leak make one finding.
  void record(const std::vector<Judgement>& judgements) {
    std::vector<std::size_t> leaking;
    for (const Judgement& each : judgements) write(each, leaking);
    if (!leaking.empty()) leaks_.push_back(std::move(leaking));
  }

  void write(const Judgement& judgement, std::vector<std::size_t>& leaking) {
    const Measurement& measured = judgement.measured;
    const double rate = rate_of(measured);
    const auto placeholder = std::ranges::find_if(measured.shares, [&](const auto& each) {
      return evidence_.sites[each.first].is_placeholder;
    });
    for (const auto& [index, share] : measured.shares) {
      const Evidence::Site& facts = evidence_.sites[index];
      Report::Site& site = evidence_.report.sites[index];
      // A stack that has kept nothing is no part of what its line has kept.
      const bool is_apart = share == 0 && facts.live.samples == 0 && !site.older_address;
      site.reason = !is_apart                                         ? judgement.reason
                    : facts.unknown_bytes > facts.allocated.bytes / 2 ? Reason::too_little_evidence
                                                                      : Reason::transient;
      site.verdict = verdict_of(*site.reason);
      if (is_apart) continue;
      write_figures(measured, share, rate * share, facts, site);
      if (!is_leak(site.verdict)) continue;
      leaking.push_back(index);
      if (placeholder != measured.shares.end() &&
          facts.owner != evidence_.sites[placeholder->first].owner)
        copy_holder(evidence_.report.sites[placeholder->first], site);
    }
    if (judgement.reason != Reason::replacing || measured.recent_slope <= 0) return;
    // A cache replaces every older block in so long. Half as long again leaves the last third of
    // the watch flat, which is what has_levelled_off looks for.
    const double wait = 1.5 * measured.replaceable_bytes / measured.recent_slope;
    if (measured.sampled_bytes >
        std::exchange(most_replaced_, std::max(most_replaced_, measured.sampled_bytes)))
      evidence_.report.processes.front().wait_seconds =
          std::ceil(std::max(2 * evidence_.now.count(), wait));
  }

  static void write_figures(const Measurement& measured, double share, double rate,
                            const Evidence::Site& facts, Report::Site& site) {
    const bool is_pages =
        measured.curve == Measurement::Curve::pages && !facts.touched.points.empty();
    site.growth_bytes_per_second = rounded(rate, 1000);
    if (rate != 0 || site.resident_bytes || site.touched_bytes)
      site.resident_growth_bytes_per_second =
          rounded(rate * (is_pages ? 1 : facts.resident_per_byte), 1000);
    if (is_pages && share > 0 && !site.older_address) site.filling = true;
    if (site.reason == Reason::levelling_off && measured.ceiling)
      site.tends_to_bytes = whole(*measured.ceiling * share);
    // Where blocks have replaced others, the count is of the growth, and not of the live blocks.
    const double counted = measured.counted_bytes * share;
    const bool is_vague =
        static_cast<double>(site.live_bytes_high - site.live_bytes_low) >= 0.3 * facts.live.bytes;
    if (!is_leak(site.verdict) || measured.count != Measurement::Count::exact || !is_vague ||
        share == 0 || counted < static_cast<double>(site.live_bytes_low) / 2)
      return;
    const Tally& like_them = facts.live.samples > 0 ? facts.live : facts.allocated;
    const double size = like_them.bytes / std::max(like_them.blocks, 1.0);
    const double blocks = size > 0 ? std::max(1.0, counted / size) : 1;
    // The counts are not taken at the very ends of the watch, and only samples can share them out.
    const double doubt = counted * std::min(0.5, 0.02 + 2 / std::sqrt(blocks)) +
                         (1 - share) * std::sqrt(facts.live.variance) * 2;
    site.counted = true;
    site.live_bytes = whole(counted);
    site.live_blocks = whole(blocks);
    site.live_bytes_low = whole(counted - doubt);
    site.live_bytes_high = whole(counted + doubt);
    if (site.touched_bytes)
      site.touched_bytes = whole(counted * std::min(facts.resident_per_byte, 1.0));
    if (site.verdict != Verdict::lost) return;
    site.lost_bytes = site.live_bytes;
    site.lost_blocks.reset();
    if (site.indirectly_lost_bytes && facts.lost_bytes > 0)
      site.indirectly_lost_bytes =
          whole(static_cast<double>(*site.indirectly_lost_bytes) * counted / facts.lost_bytes);
  }

  static void copy_holder(const Report::Site& from, Report::Site& to) {
    std::tie(to.holder, to.holder_type, to.holder_depth, to.held_by_python, to.uncollected) =
        std::tie(from.holder, from.holder_type, from.holder_depth, from.held_by_python,
                 from.uncollected);
    to.holder_path.reset();
    to.held_by.reset();
  }

  Evidence& evidence_;
  std::vector<std::vector<std::size_t>> leaks_;
  double explained_ = 0;  // See OtherGrowth.
  double most_replaced_ = 0;
};

}  // namespace

std::vector<std::vector<std::size_t>> judge_sites(Evidence& evidence) {
  return Judge(evidence).run();
}

void answer(Evidence& evidence) {
  Report& report = evidence.report;
  Report::Process& process = report.processes.front();
  classify_frames(report);
  std::vector<bool> is_lost;
  is_lost.reserve(evidence.sites.size());
  for (const Evidence::Site& site : evidence.sites)
    is_lost.push_back(evidence.owners[site.owner].kind == OwnerKind::lost);
  set_lines(report, is_lost);
  list_peak_parts(report);
  add_bookkeeping_to_runtime_heap(evidence);
  for (std::vector<std::size_t>& sites : judge_sites(evidence))
    blame(report, report.findings.emplace_back(Report::Finding{.sites = std::move(sites)}));
  drop_sites(report, [&](std::size_t index) { return evidence.sites[index].is_placeholder; });

  const std::optional<Growth> process_rise = find_growth(evidence.anonymous, {});
  account_for_process(report, evidence.resident_before, evidence.room, process_rise);
  describe_runtime_heap(report, process_rise);
  if (process_rise)
    process.balance.rising_bytes_per_second = rounded(process_rise->bytes_per_second, 10);
  process.balance.has_levelled_off = has_levelled_off(evidence.anonymous);
  diagnose(report);
  if (process.diagnosis != Diagnosis::undecided || process.end != WatchEnd::detached ||
      process.balance.headline == Headline::peak ||
      process.balance.headline == Headline::copied_pages) {
    process.wait_seconds.reset();
  } else if (!process.wait_seconds) {
    process.wait_seconds =
        std::ceil(std::max(4 * evidence.now, Seconds(10) + 2 * evidence.min_age).count());
  }
}

}  // namespace heapspy
