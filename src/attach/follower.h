#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "attach/traced_tasks.h"
#include "attach/unfollowed_children.h"

namespace heapspy {

// How a process came by its memory.
enum class Origin : std::uint8_t { fork, exec };

// Keeps tracing one process between pauses, to catch each program that it runs, and each child that
// it starts, before their first instruction. It changes nothing in them, so they run on if heapspy
// is killed.
//
//   at_exec --load--> loading --> stopping --> held --start--> running --> at_exec, or ended
//
// A child of vfork that is to be handed over counts as a thread until it has memory of its own.
class Follower {
 public:
  // Gets a stopped child, and says whether another heapspy has taken it over.
  using HandOver = std::function<bool(StoppedThread, Origin)>;

  // Takes the only thread of a process. Without an origin, that has yet to call exec. Without
  // `hand_over`, children are let go.
  Follower(StoppedThread first, std::optional<Origin> origin, HandOver hand_over,
           const InterruptedCalls::FindPlaces& find_places);
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;
  ~Follower();

  // Lets stopped threads go on, after waiting up to `timeout` for one.
  void serve(Seconds timeout = {});
  // In place of a detach.
  void take_back(StoppedThread thread);

  // Runs a new program until it has thread-local storage, which is before any allocation.
  void load();
  bool is_loading() const { return stage_ == Stage::loading || stage_ == Stage::stopping; }
  // A pause leaves it stopped meanwhile.
  bool is_held() const { return stage_ == Stage::held; }
  // A probe that traces the threads by itself has set them going already.
  void start(bool is_running_already = false);

  // A thread is held at a signal that will end the process, until `let_die`.
  bool is_dying() const { return dying_.has_value(); }
  void let_die();

  bool is_at_exec() const { return stage_ == Stage::at_exec; }
  bool has_ended() const { return stage_ == Stage::ended; }
  std::optional<Exit> exit() const { return exit_; }
  // When the program's memory has gone, waits for one of those two.
  void await_outcome();
  // Detaches from every task.
  void stop();

  // Since the last call.
  UnfollowedChildren::Summary take_children_let_go() { return unfollowed_.take(); }
  std::vector<Notice> take_notices() { return calls_.take_notices(); }
  bool has_handed_over_all() const { return hand_over_ && !has_let_any_go_ && !has_ended_early_; }

 private:
  enum class Stage : std::uint8_t { at_exec, loading, stopping, held, running, ended };

  void take_stops(Seconds timeout);
  void note_spawn(const StoppedThread& parent);
  void take_newcomer(StoppedThread task);
  void take_leader(StoppedThread thread);
  void take_child(StoppedThread child, Origin origin);
  bool has_own_memory(const StoppedThread& task) const;
  void resume(StoppedThread thread);

  Pid pid_;
  HandOver hand_over_;
  Stage stage_;
  CallPermission permission_{pid_};
  InterruptedCalls calls_;
  TracedTasks tasks_{calls_};
  std::set<Tid> known_;
  std::set<Tid> borrowers_;  // Children of vfork.
  // A new task and its parent's report of it come in either order. These have had only one.
  std::set<Tid> announced_;
  std::set<Tid> unannounced_;
  std::optional<Tid> dying_;
  bool may_hold_dying_ = true;
  int loading_stops_ = 0;
  std::optional<Exit> exit_;
  UnfollowedChildren unfollowed_;
  bool has_let_any_go_ = false;
  bool has_ended_early_ = false;
};

// Gives the thread back to the process's follower, or else detaches from it.
void let_go(const Process& process, StoppedThread thread);

}  // namespace heapspy
