#include "analysis/same_bug.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "analysis/blame.h"
#include "analysis/lines.h"
#include "analysis/trend.h"
#include "report/frames.h"
#include "report/losses.h"

namespace heapspy {
namespace {

// By union-find. A group's leader is its lowest index.
class Joiner {
 public:
  explicit Joiner(Report& report)
      : report_(report), ids_(report), leaders_(report.findings.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  void run() && {
    join_by_site_line_and_holder();
    join_lost_in_step();
    if (leaders_.size() >= many_bugs) join_by_caller();
    std::vector<Report::Finding> joined(leaders_.size());
    std::vector<bool> is_placed(report_.sites.size());
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      for (const std::size_t site : report_.findings[index].sites) {
        if (!is_placed[site]) joined[leader_of(index)].sites.push_back(site);
        is_placed[site] = true;
      }
    }
    for (std::size_t index = 0; index < joined.size(); ++index) {
      if (joined[index].sites.size() > report_.findings[index].sites.size())
        blame(report_, joined[index]);
    }
    for (const auto& [finding, function] : callers_) blame_at(joined[leader_of(finding)], function);
    std::erase_if(joined, [](const Report::Finding& finding) { return finding.sites.empty(); });
    report_.findings = std::move(joined);
  }

 private:
  // So many separate bugs under one function are less likely than one bug in that function.
  static constexpr std::size_t many_bugs = 8;

  const Report::Site& blamed_site(std::size_t finding) const {
    return report_.sites[report_.findings[finding].sites.front()];
  }
  std::size_t leader_of(std::size_t finding) {
    while (leaders_[finding] != finding) finding = leaders_[finding] = leaders_[leaders_[finding]];
    return finding;
  }
  void join(std::size_t one, std::size_t other) {
    const auto [first, second] = std::minmax({leader_of(one), leader_of(other)});
    leaders_[second] = first;
  }

  // The function that findings were joined under is the one to blame, whatever most of them share.
  void blame_at(Report::Finding& finding, std::uint32_t function) {
    for (auto index = finding.sites.begin(); index != finding.sites.end(); ++index) {
      Report::Site& site = report_.sites[*index];
      for (const std::size_t depth : blamable_frames(report_, site)) {
        if (ids_.function[site.stack[depth]] != function) continue;
        site.blamed_frame = depth;
        std::rotate(finding.sites.begin(), index, index + 1);
        return;
      }
    }
  }

  void join_by_site_line_and_holder() {
    std::map<std::size_t, std::size_t> by_site;
    std::map<std::uint32_t, std::size_t> by_line;
    std::map<std::pair<std::string, std::vector<std::string>>, std::size_t> by_holder;
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      const auto join_by = [&](auto& first_with, const auto& key) {
        join(index, first_with.try_emplace(key, index).first->second);
      };
      for (const std::size_t site : report_.findings[index].sites) join_by(by_site, site);
      const Report::Site& site = blamed_site(index);
      // A line that feeds a free list may stand for any number of others.
      if (!site.stack.empty() && !site.recycled)
        join_by(by_line, ids_.place[site.stack[blamed_frame(report_, site)]]);
      const Report::Process* const process = process_of(report_, site);
      if (site.holder && process != nullptr)
        join_by(by_holder, std::pair(*site.holder, process->command));
    }
  }

  // An entry that is dropped without its key and its value loses both, once for each call of the
  // function that made them.
  void join_lost_in_step() {
    std::map<std::uint32_t, std::vector<std::pair<std::uint64_t, std::size_t>>> by_function;
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      const Report::Site& site = blamed_site(index);
      if (site.verdict != Verdict::lost || site.stack.empty()) continue;
      const std::size_t depth = blamed_frame(report_, site);
      const std::uint64_t blocks = losses_of(report_, report_.findings[index]).blocks;
      if (blocks >= fewest_visible_blocks && !starts_thread(report_, site.stack, depth))
        by_function[ids_.function[site.stack[depth]]].emplace_back(blocks, index);
    }
    for (auto& [function, findings] : by_function) {
      std::ranges::sort(findings);
      for (std::size_t next = 1; next < findings.size(); ++next) {
        const auto [fewer, other] = findings[next - 1];
        if (findings[next].first <= fewer + fewer / 4) join(other, findings[next].second);
      }
    }
  }

  // An object that is freed without its fields leaves no block that says they belong together.
  // Under its constructor most sites then leak, while under an event loop most are healthy.
  void join_by_caller() {
    std::map<std::uint32_t, long> leaking_less_healthy;
    for (const Report::Site& site : report_.sites) {
      std::set<std::uint32_t> functions;
      for (const std::uint32_t frame : site.stack) functions.insert(ids_.function[frame]);
      for (const std::uint32_t function : functions)
        leaking_less_healthy[function] += is_leak(site.verdict) ? 1 : -1;
    }
    std::map<std::uint32_t, std::vector<std::size_t>> findings_under;
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      const Report::Site& site = blamed_site(index);
      if (site.holder || site.stack.empty()) continue;
      for (const std::size_t depth : blamable_frames(report_, site)) {
        const std::uint32_t function = ids_.function[site.stack[depth]];
        if (leaking_less_healthy[function] >= 0 && !starts_thread(report_, site.stack, depth))
          findings_under[function].push_back(index);
      }
    }
    // A function has fewer under it than its callers have, so the innermost come first.
    std::multimap<std::size_t, std::uint32_t> by_number;
    for (const auto& [function, findings] : findings_under)
      by_number.emplace(findings.size(), function);
    for (const auto& [number, function] : by_number) {
      std::set<std::size_t> bugs;
      for (const std::size_t finding : findings_under[function]) bugs.insert(leader_of(finding));
      if (bugs.size() < many_bugs) continue;
      for (const std::size_t bug : bugs) join(bug, *bugs.begin());
      callers_.emplace_back(*bugs.begin(), function);
    }
  }

  Report& report_;
  const FrameIds ids_;
  std::vector<std::size_t> leaders_;
  std::vector<std::pair<std::size_t, std::uint32_t>> callers_;  // A finding, and its function.
};

}  // namespace

void join_findings(Report& report) {
  Joiner(report).run();
}

}  // namespace heapspy
