#include "analysis/suppression.h"

#include <fnmatch.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/findings.h"
#include "base/text.h"

namespace heapspy {
namespace {

using Pattern = SuppressionRule::FramePattern;
using enum Pattern::Field;

bool matches(const Pattern& pattern, const Report::Frame& frame) {
  const auto fits = [&](const std::optional<std::string>& text) {
    return text && fnmatch(pattern.glob.c_str(), text->c_str(), 0) == 0;
  };
  switch (pattern.field) {
    case any:
      return fits(frame.function) || fits(frame.module) || fits(frame.file);
    case function:
      return fits(frame.symbol) || fits(frame.function.value_or("???"));
    case module:
      return fits(frame.module.value_or("???"));
    case source:
      return frame.file && (fits(frame.file) || fits(std::string(base_name(*frame.file)))) &&
             (pattern.line == 0 || pattern.line == frame.line);
    case any_frames:
      break;
  }
  return true;
}

bool covers_kind(const SuppressionRule& rule, const Report::Site& site) {
  if (site.verdict != Verdict::lost)
    return rule.hides_reachable || (!site.lost_bytes && rule.hides_directly_lost);
  const bool is_indirect =
      site.indirectly_lost_bytes.value_or(0) > site.lost_bytes.value_or(site.live_bytes) / 2;
  return rule.hides_directly_lost || (is_indirect && rule.hides_indirectly_lost);
}

class Matcher {
 public:
  Matcher(const Report& report, const SuppressionRule& rule)
      : report_(report), rule_(rule), known_(rule.frames.size()) {}

  bool hides(const Report::Site& site) {
    if (!covers_kind(rule_, site)) return false;
    // Whether the patterns so far can end just before each frame.
    std::vector<bool> ends(site.stack.size() + 1);
    ends[0] = true;
    // Valgrind replaces operator new, so its stacks start there.
    for (std::size_t depth = 1; depth < site.stack.size(); ++depth) {
      if (!report_.frames[site.stack[depth]].function.value_or("").starts_with("operator new"))
        break;
      ends[depth] = true;
    }
    for (std::size_t pattern = 0; pattern < rule_.frames.size(); ++pattern) {
      if (!advance(ends, pattern, site.stack)) return false;
    }
    return true;
  }

 private:
  bool advance(std::vector<bool>& ends, std::size_t pattern, std::span<const std::uint32_t> stack) {
    if (rule_.frames[pattern].field == any_frames) {
      std::fill(std::find(ends.begin(), ends.end(), true), ends.end(), true);
      return true;
    }
    std::vector<bool> next(ends.size());
    for (std::size_t depth = 0; depth < stack.size(); ++depth) {
      if (!ends[depth]) continue;
      next[depth + 1] = is_match(pattern, stack[depth]);
      // The rule may have been made without knowledge of inlined calls.
      if (report_.frames[stack[depth]].inlined) ends[depth + 1] = true;
    }
    ends = std::move(next);
    return std::find(ends.begin(), ends.end(), true) != ends.end();
  }

  bool is_match(std::size_t pattern, std::uint32_t frame) {
    std::vector<std::optional<bool>>& known = known_[pattern];
    known.resize(report_.frames.size());
    if (!known[frame]) known[frame] = matches(rule_.frames[pattern], report_.frames[frame]);
    return *known[frame];
  }

  const Report& report_;
  const SuppressionRule& rule_;
  std::vector<std::vector<std::optional<bool>>> known_;
};

}  // namespace

void suppress(Report& report, std::span<const SuppressionRule> rules) {
  if (rules.empty()) return;
  std::vector<Report::Suppression> earlier =
      report.suppressions.value_or(std::vector<Report::Suppression>());
  auto& tallies = report.suppressions.emplace();
  // Each site counts for the first rule that matches it.
  std::vector<bool> is_counted(report.sites.size());
  for (const SuppressionRule& rule : rules) {
    std::erase_if(earlier, [&](const Report::Suppression& old) { return old.rule == rule.name; });
    Report::Suppression& tally =
        tallies.emplace_back(Report::Suppression{rule.name, rule.file, rule.line});
    Matcher matcher(report, rule);
    for (std::size_t index = 0; index < report.sites.size(); ++index) {
      Report::Site& site = report.sites[index];
      if (is_counted[index] || !matcher.hides(site)) continue;
      is_counted[index] = site.suppressed = true;
      ++tally.sites;
      tally.leaking_sites += is_leak(site.verdict) ? 1 : 0;
      tally.live_bytes += site.live_bytes;
    }
  }
  tallies.insert(tallies.end(), earlier.begin(), earlier.end());

  std::set<std::uint32_t> hidden;
  for (const Report::Site& site : report.sites) {
    if (site.suppressed && site.structure &&
        site.indirectly_lost_bytes.value_or(0) <= site.live_bytes / 2)
      hidden.insert(*site.structure);
  }
  // What is lost only through a hidden block is hidden with it.
  for (Report::Site& site : report.sites)
    site.suppressed |= site.structure && hidden.contains(*site.structure);
  rank(report);
}

}  // namespace heapspy
