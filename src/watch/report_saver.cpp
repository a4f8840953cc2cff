#include "watch/report_saver.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "watch/signals.h"

namespace heapspy {

void ReportSaver::take_turn(RunningWatch& watch) {
  is_requested_ |= take_save_request();
  if (job_) {
    const auto outcome = job_->poll();
    if (!outcome) return;
    job_.reset();
    if (!outcome->succeeded || tells_of_success_)
      console_.say(outcome->succeeded ? outcome->text : "nothing was saved: " + outcome->text);
  }
  if (!is_requested_ && !next_.passed()) return;
  tells_of_success_ = std::exchange(is_requested_, false);
  begin();
  try {
    job_.emplace([&] { return save_(watch.report_so_far(Detail::every_site)); });
  } catch (const std::runtime_error& error) {
    console_.say(std::string("nothing was saved: ") + error.what());
  }
}

}  // namespace heapspy
