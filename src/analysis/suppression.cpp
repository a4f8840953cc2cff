#include "analysis/suppression.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/balance.h"
#include "analysis/findings.h"
#include "analysis/pattern_index.h"
#include "report/frames.h"

namespace heapspy {
namespace {

using Pattern = SuppressionRule::FramePattern;
using enum Pattern::Field;

// Valgrind's allocator has its own inner calls, as from realloc to malloc, so within a family the
// names at the top of a stack need not agree.
enum Family : std::uint8_t { none = 0, plain = 1, zeroed = 2, aligned = 4, cpp = 8 };

Family family_of(std::string_view name) {
  if (name == "malloc" || name == "realloc" || name == "reallocarray") return plain;
  if (name == "calloc") return zeroed;
  if (name.ends_with("memalign") || name == "aligned_alloc" || name == "valloc") return aligned;
  return name.starts_with("_Znw") || name.starts_with("_Zna") || name.starts_with("operator new")
             ? cpp
             : none;
}

// The allocator's functions at the start of a stack or a rule.
struct Top {
  std::size_t length = 0;
  unsigned families = 0;

  bool add(std::string_view name) {
    const Family family = family_of(name);
    length += family != none ? 1 : 0;
    families |= family;
    return family != none;
  }
};

bool is_mostly_indirect(const Report::Site& site) {
  return site.indirectly_lost_bytes.value_or(0) > site.lost_bytes.value_or(site.live_bytes) / 2;
}

bool covers_kind(const SuppressionRule& rule, const Report::Site& site) {
  if (site.verdict != Verdict::lost)
    return rule.hides_reachable || (!site.lost_bytes && rule.hides_directly_lost);
  return rule.hides_directly_lost || (is_mostly_indirect(site) && rule.hides_indirectly_lost);
}

// What is worked out once for all rules.
struct Stacks {
  explicit Stacks(const Report& its_report) : report(its_report), index(its_report) {
    for (const Report::Frame& frame : report.frames)
      hides_calls.push_back(is_in_system(frame) && !frame.file);
    for (const Report::Site& site : report.sites) {
      Top& top = tops.emplace_back();
      for (const std::uint32_t frame : site.stack) {
        if (!top.add(report.frames[frame].function.value_or(""))) break;
      }
      if (top.length < site.stack.size() && hides_calls[site.stack[top.length]])
        hidden_at_top.push_back(static_cast<std::uint32_t>(tops.size() - 1));
    }
  }

  const Report& report;
  PatternIndex index;
  std::vector<bool> hides_calls;  // By frame: inner functions of the C library have no names here.
  std::vector<Top> tops;
  std::vector<std::uint32_t> hidden_at_top;  // The sites whose first caller is such a frame.
};

class Matcher {
 public:
  Matcher(const Stacks& stacks, const SuppressionRule& rule) : stacks_(stacks), rule_(rule) {
    for (const Pattern& pattern : rule.frames) names_.push_back(stacks.index.matching(pattern));
    for (const Pattern& pattern : rule.frames) {
      if (pattern.field != function || !top_.add(pattern.glob)) break;
    }
    // Such a rule says no more than which function allocates.
    if (top_.length == rule.frames.size() || rule.frames[top_.length].field == any_frames)
      top_ = {};
    is_known_ = std::ranges::any_of(std::span(names_).subspan(top_.length),
                                    [](const auto& names) { return !names.empty(); });
  }

  // The sites that have a frame for its rarest pattern. Some may come twice.
  std::vector<std::uint32_t> candidates() const {
    if (top_.length > 0 && may_be_unseen(top_.length)) return stacks_.hidden_at_top;
    const std::vector<PatternIndex::Name>* rarest = nullptr;
    std::size_t fewest = stacks_.report.sites.size();
    for (std::size_t pattern = top_.length; pattern < names_.size(); ++pattern) {
      if (rule_.frames[pattern].field == any_frames || may_be_unseen(pattern)) continue;
      std::size_t count = 0;
      for (const auto name : names_[pattern]) count += stacks_.index.sites_with(name).size();
      if (count >= fewest) continue;
      fewest = count;
      rarest = &names_[pattern];
    }
    std::vector<std::uint32_t> sites(rarest == nullptr ? fewest : 0);
    std::iota(sites.begin(), sites.end(), 0);
    for (std::size_t index = 0; rarest != nullptr && index < rarest->size(); ++index)
      std::ranges::copy(stacks_.index.sites_with((*rarest)[index]), std::back_inserter(sites));
    return sites;
  }

  bool hides(std::uint32_t index) {
    const Report::Site& site = stacks_.report.sites[index];
    const Top& top = stacks_.tops[index];
    if (!covers_kind(rule_, site)) return false;
    ends_.clear();
    if ((top.families & top_.families) != 0) {
      ends_.push_back(top.length);
      if (matches_from(top_.length, site.stack)) return true;
    }
    ends_.clear();
    for (std::size_t depth = 0; depth < std::max<std::size_t>(top.length, 1); ++depth)
      ends_.push_back(depth);
    return matches_from(0, site.stack);
  }

 private:
  // The rule may have been made with the C library's debug file, and the report without.
  bool may_be_unseen(std::size_t pattern) const {
    return is_known_ && rule_.frames[pattern].field == function && names_[pattern].empty() &&
           pattern > 0 && rule_.frames[pattern - 1].field != any_frames;
  }

  bool matches_from(std::size_t first, std::span<const std::uint32_t> stack) {
    for (std::size_t pattern = first; pattern < names_.size() && !ends_.empty(); ++pattern) {
      next_.clear();
      // Each depth is looked at once, in order.
      std::size_t depth = 0;
      for (const std::size_t start : ends_) {
        for (depth = std::max(depth, start); depth <= stack.size();) {
          if (!look_at(pattern, stack, depth++)) break;
        }
      }
      std::swap(ends_, next_);
    }
    return !ends_.empty();
  }

  // True if the pattern could also be for the next frame.
  bool look_at(std::size_t pattern, std::span<const std::uint32_t> stack, std::size_t depth) {
    const bool is_gap = rule_.frames[pattern].field == any_frames;
    if (is_gap) next_.push_back(depth);
    if (is_gap || depth == stack.size()) return is_gap;
    const Report::Frame& frame = stacks_.report.frames[stack[depth]];
    const bool is_unseen = stacks_.hides_calls[stack[depth]] && may_be_unseen(pattern);
    if (is_unseen) next_.push_back(depth);
    if ((is_unseen && !frame.function) || stacks_.index.has_any(stack[depth], names_[pattern]))
      next_.push_back(depth + 1);
    // The rule may have been made without knowledge of inlined calls.
    return frame.inlined.has_value();
  }

  const Stacks& stacks_;
  const SuppressionRule& rule_;
  std::vector<std::vector<PatternIndex::Name>> names_;  // By pattern.
  Top top_;
  bool is_known_ = false;  // Some frame in the report fits one of its callers.
  // The depths just before which the patterns so far can end, in order.
  std::vector<std::size_t> ends_;
  std::vector<std::size_t> next_;
};

// What is lost only through a hidden block is hidden with it. So are the parts of a finding for
// which Valgrind makes no rule, such as a thread's stack, if all its other parts are.
void hide_dependents(Report& report) {
  std::set<std::uint32_t> hidden;
  for (const Report::Site& site : report.sites) {
    if (site.suppressed && site.structure &&
        site.indirectly_lost_bytes.value_or(0) <= site.live_bytes / 2)
      hidden.insert(*site.structure);
  }
  for (Report::Site& site : report.sites)
    site.suppressed |= site.structure && hidden.contains(*site.structure);
  for (const Report::Finding& finding : report.findings) {
    const auto is_hidden = [&](std::size_t index) { return report.sites[index].suppressed; };
    const auto needs_no_rule = [&](std::size_t index) {
      const Report::Site& site = report.sites[index];
      return site.suppressed || site.resident_bytes || is_mostly_indirect(site);
    };
    if (std::ranges::none_of(finding.sites, is_hidden) ||
        !std::ranges::all_of(finding.sites, needs_no_rule))
      continue;
    for (const std::size_t index : finding.sites) report.sites[index].suppressed = true;
  }
}

}  // namespace

void suppress(Report& report, std::span<const SuppressionRule> rules) {
  if (rules.empty()) return;
  std::vector<Report::Suppression> earlier =
      report.suppressions.value_or(std::vector<Report::Suppression>());
  std::set<std::string_view> names;
  auto& tallies = report.suppressions.emplace();
  const Stacks stacks(report);
  // Each site counts for the first rule that matches it.
  std::vector<bool> is_counted(report.sites.size());
  for (const SuppressionRule& rule : rules) {
    names.insert(rule.name);
    Report::Suppression& tally =
        tallies.emplace_back(Report::Suppression{rule.name, rule.file, rule.line});
    Matcher matcher(stacks, rule);
    for (const std::uint32_t index : matcher.candidates()) {
      if (is_counted[index] || !matcher.hides(index)) continue;
      Report::Site& site = report.sites[index];
      is_counted[index] = site.suppressed = true;
      ++tally.sites;
      tally.leaking_sites += is_leak(site.verdict) ? 1 : 0;
      tally.live_bytes += site.live_bytes;
    }
  }
  std::ranges::copy_if(earlier, std::back_inserter(tallies),
                       [&](const Report::Suppression& old) { return !names.contains(old.rule); });
  hide_dependents(report);
  rank(report);
  rebalance(report);
}

}  // namespace heapspy
