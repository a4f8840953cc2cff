#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/site_matcher.h"
#include "report/report.h"

namespace heapspy {

// False for a child that merely went on to exec or, if it was found late, to exit.
inline bool is_worth_mention(const Report& child) {
  if (child.processes.front().start)
    return child.processes.front().end != WatchEnd::exec || !child.findings.empty();
  return !child.sites.empty() || child.processes.front().end == WatchEnd::detached;
}

// Makes one report of many, taking them one at a time. Costs are those of the watch that paid the
// most, except that the processes of a run share theirs.
class Merger {
 public:
  enum class Sites : std::uint8_t { kept_apart, added_up };

  explicit Merger(Sites sites) : sites_(sites) {}

  void add(Report part);
  Report finish() &&;

 private:
  using Adopt = std::function<void(Report::Stack&)>;

  void add_sites(Report& part, const Adopt& adopt);
  void add_lifetimes(Report& part, const Adopt& adopt);

  Sites sites_;
  Report whole_;
  std::size_t parts_ = 0;
  // In seconds, over all the parts.
  double watched_ = 0;
  double lost_time_ = 0;
  double floor_time_ = 0;
  double sampling_time_ = 0;
  SiteMatcher matcher_;
  std::map<std::size_t, std::size_t> site_of_;  // By the matcher's number.
  std::uint32_t structures_ = 0;
  struct Given {
    Notice notice;
    std::vector<int> pids;
  };
  // By message, so that no sentence is shown twice, even if one report knows no kind for it.
  std::map<std::string, Given> notices_;
  std::set<std::pair<std::string, std::string>> modules_;
};

}  // namespace heapspy
