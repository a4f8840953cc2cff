#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace heapspy {

// The threads that help a scan. One thread, the lead, starts tasks and finishes them, and does
// itself whatever no helper has taken up. So a crew without helpers gives the same results.
class Crew {
 public:
  class Task {
   public:
    Task(Crew& crew, std::function<void()> run);
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    // Withdraws the task, or waits for its end.
    ~Task();

    // Works on this task or others until this one is done, and throws as it did.
    void finish();

   private:
    friend class Crew;
    enum class State : std::uint8_t { waiting, running, done };

    Crew& crew_;
    std::function<void()> run_;
    State state_ = State::waiting;
    std::exception_ptr failure_;
  };

  Crew() = default;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  // Starts helpers, so that there are so many threads with the lead, or as many as may be started.
  // The tracer process cannot do that, but it can lead them.
  void hire(std::size_t threads);
  // How many of them may work. At first, all.
  void allow(std::size_t threads);
  std::size_t size() const { return helpers_.size() + 1; }
  bool has_help() const { return !helpers_.empty() && allowed_ > 1; }

  static bool is_helper_thread();

 private:
  void help(std::size_t number);
  void run(Task& task, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable wanted_;
  std::condition_variable benched_;  // For the helpers that may not work.
  std::condition_variable ended_;
  std::deque<Task*> waiting_;
  std::atomic<std::size_t> allowed_ = SIZE_MAX;
  bool is_dismissed_ = false;
  std::vector<std::jthread> helpers_;
};

}  // namespace heapspy
