#include "watch/report_feed.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "report/json_reader.h"
#include "report/json_writer.h"

namespace heapspy {

std::optional<Report> ReportFeed::poll(RunningWatch& watch) {
  constexpr Seconds period{1};
  try {
    if (!job_ && next_.passed()) {
      making_ = Stopwatch();
      next_ = Deadline(period);
      job_.emplace([&] {
        Report report = watch.report_so_far(detail_);
        prepare_(report);
        return to_json(report);
      });
    }
    auto outcome = job_ ? job_->poll() : std::nullopt;
    if (!outcome) return std::nullopt;
    job_.reset();
    next_ = Deadline(std::max(next_.remaining(), 2 * making_.elapsed()));
    if (!outcome->succeeded) return std::nullopt;
    std::istringstream json(std::move(outcome->text));
    Report report = read_json(json, "the report so far");
    watch.remember_names(report);
    return report;
  } catch (const std::runtime_error&) {
    return std::nullopt;  // It could not fork, perhaps. The watch matters more.
  }
}

}  // namespace heapspy
