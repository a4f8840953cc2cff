#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "control/event_loop.h"
#include "watch/options.h"
#include "watch/watcher.h"

namespace heapspy {

// A supervisor's watchers, and what they have reported. It starts one for each child that another
// hands over.
class Watchers {
 public:
  struct Ended {
    Pid pid{};
    std::optional<std::string> failure;
  };

  Watchers(const WatchOptions& options, EventLoop& loop) : options_(options), loop_(loop) {}

  // Throws a TargetError if there are too many.
  void start(Pid pid, const std::optional<ProcessSource>& source = {});
  // Waits until the last one that was started has attached, or says why it has not.
  std::optional<std::string> await_attach();
  // Takes their messages, after waiting up to `patience` for one.
  std::vector<Ended> collect(Seconds patience);
  // Has each detach and report. Children are no longer taken over.
  void finish();

  bool empty() const { return members_.empty(); }
  std::uint64_t started() const { return started_; }
  void note(Notice notice);
  // As counted in the processes that were watched.
  std::uint64_t children_started() const { return children_started_; }
  bool has_report_on(Pid pid) const { return reports_.contains({pid != options_.pid, pid}); }

  // As in WatchSource.
  bool gather_for_report();
  // Uses the reports up. Throws a TargetError if there are none.
  Report combine(Seconds elapsed);

 private:
  struct Member {
    Pid pid{};
    std::optional<Worker> watcher;
    bool owes_answer = false;
    std::string answer;  // Its latest report so far.
  };

  void receive(Member& member, Message message);
  void keep(Pid pid, Report report);
  bool take_child(const std::string& plan);

  const WatchOptions& options_;
  EventLoop& loop_;
  std::list<Member> members_;
  std::uint64_t started_ = 0;
  std::uint64_t children_started_ = 0;
  Seconds time_in_watches_{};
  bool is_gathering_ = false;
  bool is_finishing_ = false;
  KnownFrames known_frames_;
  std::map<std::string, std::uint64_t> uses_of_files_;
  std::multimap<std::pair<bool, Pid>, Report> reports_;  // The first process comes first.
  std::vector<Notice> notices_;
  std::map<std::string, std::uint64_t> skipped_;  // By program.
};

}  // namespace heapspy
