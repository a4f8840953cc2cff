#include "watch/watch_by_name.h"

#include <algorithm>
#include <utility>

#include "attach/process_search.h"
#include "base/error.h"
#include "control/signals.h"
#include "watch/supervisor.h"
#include "watch/watch.h"

namespace heapspy {
namespace {

constexpr Seconds search_period{0.25};
constexpr Seconds longest_rest{30};

// The time between two watches, in which the observers go on with the last report.
class ProcessWaiter final : public WatchSource {
 public:
  ProcessWaiter(const std::string& name, WatchOptions options, EventLoop& loop)
      : name_(name), options_(std::move(options)), loop_(loop) {}

  std::optional<Report> run(const std::function<void(Report&)>& use) {
    for (loop_.run(*this); !loop_.was_told_to_finish(); loop_.run(*this)) {
      auto report = try_to_watch();
      if (report) use(last_.emplace(std::move(*report)));
      const bool has_timed_out =
          report && options_.duration && last_.value().processes.front().end == WatchEnd::detached;
      if (loop_.was_told_to_finish() || has_timed_out) break;
    }
    loop_.end();
    return std::move(last_);
  }

  bool step() override {
    constexpr Seconds turn{0.02};
    if (next_search_.passed()) {
      next_search_ = Deadline(search_period);
      try {
        options_.pid = find_process_by_name(name_, options_.follow_children);
        return false;
      } catch (const std::runtime_error& error) {
        say_once(error.what());
      }
    }
    nap(turn);
    return true;
  }

  Report report_so_far(Detail /*detail*/) override {
    return last_.value_or(Report{.watch = {.in_progress = true}});
  }
  void scan() override {}

 private:
  // A program that has only just started may not have loaded its allocator yet.
  std::optional<Report> try_to_watch() {
    try {
      Report report =
          options_.follow_children ? watch_family(options_, loop_) : watch(options_, loop_);
      rest_ = search_period;
      said_.clear();
      next_search_ = Deadline(rest_);
      return report;
    } catch (const TargetError& error) {
      say_once(error.what());
    }
    rest_ = std::min(2 * rest_, longest_rest);
    next_search_ = Deadline(rest_);
    return std::nullopt;
  }

  void say_once(const std::string& obstacle) {
    if (std::exchange(said_, obstacle) != obstacle) loop_.console().say("waiting: " + obstacle);
  }

  const std::string& name_;
  WatchOptions options_;
  EventLoop& loop_;
  std::optional<Report> last_;
  std::string said_;
  Seconds rest_ = search_period;
  Deadline next_search_{Seconds::zero()};
};

}  // namespace

std::optional<Report> keep_watching(const std::string& name, WatchOptions options, EventLoop& loop,
                                    const std::function<void(Report&)>& use) {
  return ProcessWaiter(name, std::move(options), loop).run(use);
}

}  // namespace heapspy
