#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/report_builder.h"
#include "control/console.h"
#include "control/worker.h"

namespace heapspy {

// Where events come from: one process, a family of them, or recordings over the network.
class WatchSource {
 public:
  virtual ~WatchSource() = default;

  // Handles what has happened, after waiting some milliseconds at most. False when it is over.
  virtual bool step() = 0;
  // Observers get their turns only while this holds.
  virtual bool can_report() const { return true; }
  // Asked again and again before each report, until all that it needs has come in.
  virtual bool gather_for_report() { return true; }
  // This may take seconds, so it is called in a forked copy.
  virtual Report report_so_far(Detail detail) = 0;
  // When that copy has been made, or will not be after all.
  virtual void resume_after_fork() {}
  // Saves the next report of the largest sites from looking these names up again.
  virtual void remember_names(const Report& /*report*/) {}
  // Starts a scan if it can, and says on the console what comes of it.
  virtual void scan() = 0;
  // Runs `absence`, which may take any time, with no target waiting meanwhile.
  virtual void step_aside(const std::function<void()>& absence) { absence(); }
};

// Something that follows a watch. None of these may keep it waiting.
class WatchObserver {
 public:
  virtual ~WatchObserver() = default;

  // When there is something to report, and again after heapspy has been suspended.
  virtual void begin() {}
  // Every few milliseconds.
  virtual void take_turn(WatchSource& source) = 0;
  virtual void suspend() {}
};

struct ReportJob {
  Detail detail = Detail::every_site;
  std::function<std::string(Report&)> use;  // In a forked copy.
  // Back in the loop, with a result that holds what `use` returned, or with a failure.
  std::function<void(const Message&)> done;
};

// heapspy's one loop. It drives a source, obeys signals, gives the observers their turns, and runs
// their report jobs one at a time, with half of one processor at most.
class EventLoop {
 public:
  // `prepare` is applied to each report so far, as for the user's suppressions.
  EventLoop(Console& console, CollectChild collect_child, std::function<void(Report&)> prepare)
      : console_(console), collect_(collect_child), prepare_(std::move(prepare)) {}

  Console& console() const { return console_; }
  CollectChild collect() const { return collect_; }
  void add(WatchObserver& observer) { observers_.push_back(&observer); }
  void schedule(ReportJob job) { jobs_.push_back(std::move(job)); }

  // Until the source is over, or a signal asks heapspy to finish.
  void run(WatchSource& source);
  // The latest run was ended by such a request.
  bool was_told_to_finish() const { return was_told_to_finish_; }
  // After the detach. Waits for a job that has begun.
  void end();

 private:
  void tell_observers(void (WatchObserver::*news)()) const;
  void advance_jobs(WatchSource& source);

  Console& console_;
  CollectChild collect_;
  std::function<void(Report&)> prepare_;
  std::vector<WatchObserver*> observers_;
  bool has_begun_ = false;
  bool was_told_to_finish_ = false;
  std::deque<ReportJob> jobs_;
  std::optional<Worker> worker_;  // For the first of them.
  Stopwatch working_;
  // It doubles after each miss, so that a report which is merely slow gets through in the end.
  Seconds time_for_job_ = child_patience();
  Deadline rest_{Seconds::zero()};
};

}  // namespace heapspy
