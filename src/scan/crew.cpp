#include "scan/crew.h"

#include <system_error>
#include <utility>

#include "base/signal_block.h"

namespace heapspy {
namespace {

thread_local bool is_in_crew = false;

}  // namespace

Crew::Task::Task(Crew& crew, std::function<void()> run) : crew_(crew), run_(std::move(run)) {
  {
    const std::scoped_lock lock(crew_.mutex_);
    crew_.waiting_.push_back(this);
  }
  crew_.wanted_.notify_one();
}

Crew::Task::~Task() {
  std::unique_lock lock(crew_.mutex_);
  std::erase(crew_.waiting_, this);
  crew_.ended_.wait(lock, [this] { return state_ != State::running; });
}

void Crew::Task::finish() {
  std::unique_lock lock(crew_.mutex_);
  if (state_ == State::waiting) crew_.run(*this, lock);
  while (state_ != State::done && !crew_.waiting_.empty()) crew_.run(*crew_.waiting_.front(), lock);
  crew_.ended_.wait(lock, [this] { return state_ == State::done; });
  if (failure_) std::rethrow_exception(failure_);
}

Crew::~Crew() {
  {
    const std::scoped_lock lock(mutex_);
    is_dismissed_ = true;
  }
  wanted_.notify_all();
  benched_.notify_all();
}

void Crew::hire(std::size_t threads) {
  const SignalBlock block;
  try {
    while (size() < threads) helpers_.emplace_back([this, number = size()] { help(number); });
  } catch (const std::system_error&) {
    return;  // At a limit on tasks, the others do the work.
  }
}

void Crew::allow(std::size_t threads) {
  const std::scoped_lock lock(mutex_);
  if (allowed_.exchange(threads) == threads) return;
  wanted_.notify_all();
  benched_.notify_all();
}

bool Crew::is_helper_thread() {
  return is_in_crew;
}

void Crew::help(std::size_t number) {
  is_in_crew = true;
  std::unique_lock lock(mutex_);
  while (!is_dismissed_) {
    if (number >= allowed_) {
      benched_.wait(lock);
    } else if (waiting_.empty()) {
      wanted_.wait(lock);
    } else {
      run(*waiting_.front(), lock);
    }
  }
}

void Crew::run(Task& task, std::unique_lock<std::mutex>& lock) {
  std::erase(waiting_, &task);
  task.state_ = Task::State::running;
  lock.unlock();
  try {
    task.run_();
  } catch (...) {
    task.failure_ = std::current_exception();
  }
  lock.lock();
  task.state_ = Task::State::done;
  ended_.notify_all();
}

}  // namespace heapspy
