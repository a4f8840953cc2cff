#include "control/event_loop.h"

#include <absl/cleanup/cleanup.h>
#include <unistd.h>

#include <utility>

#include "base/fault_point.h"
#include "control/signals.h"

namespace heapspy {

void EventLoop::tell_observers(void (WatchObserver::*news)()) const {
  if (!has_begun_) return;
  for (WatchObserver* const observer : observers_) (observer->*news)();
}

void EventLoop::run(WatchSource& source) {
  constexpr Seconds turn_period{0.01};
  const absl::Cleanup suspend = [&] {
    source.resume_after_fork();
    tell_observers(&WatchObserver::suspend);
  };
  Deadline next_turn(Seconds::zero());
  do {
    if (take_suspend_request()) {
      console_.clear_progress();
      source.step_aside([this] {
        tell_observers(&WatchObserver::suspend);
        suspend_self();
        tell_observers(&WatchObserver::begin);
      });
    }
    if (!next_turn.passed() || !source.can_report()) continue;
    next_turn = Deadline(turn_period);
    if (!std::exchange(has_begun_, true)) tell_observers(&WatchObserver::begin);
    for (WatchObserver* const observer : observers_) observer->take_turn(source);
    advance_jobs(source);
  } while (!finish_is_requested() && source.step());
  was_told_to_finish_ = finish_is_requested();
}

void EventLoop::advance_jobs(WatchSource& source) {
  std::optional<Message> outcome;
  if (worker_) {
    outcome = worker_->poll();
    if (outcome && working_.elapsed() > time_for_job_) time_for_job_ *= 2;
  } else if (!jobs_.empty() && rest_.passed() && source.gather_for_report()) {
    working_ = Stopwatch();
    try {
      fault_point("job");
      worker_.emplace(collect_, [&](Channel& /*channel*/) {
        constexpr int politely = 10;
        [[maybe_unused]] const int niceness = nice(politely);
        console_.fall_silent();
        fault_point("job.started");
        Report report = source.report_so_far(jobs_.front().detail);
        prepare_(report);
        return jobs_.front().use(report);
      });
      worker_->set_deadline(time_for_job_);
    } catch (const std::runtime_error& error) {
      outcome = {.kind = Message::Kind::failure, .text = error.what()};
    }
    source.resume_after_fork();
  }
  if (!outcome) return;
  worker_.reset();
  rest_ = Deadline(working_.elapsed());
  const ReportJob job = std::move(jobs_.front());
  jobs_.pop_front();
  job.done(*outcome);
}

void EventLoop::end() {
  worker_.reset();
}

}  // namespace heapspy
