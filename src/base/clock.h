#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace heapspy {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

class Stopwatch {
 public:
  Seconds elapsed() const { return Clock::now() - start_; }
  void leave_out(const Stopwatch& pause) { start_ += Clock::now() - pause.start_; }

 private:
  Clock::time_point start_ = Clock::now();
};

class Deadline {
 public:
  explicit Deadline(Seconds allowed) : allowed_(allowed) {}

  Seconds remaining() const { return allowed_ - watch_.elapsed(); }
  bool passed() const { return remaining() <= Seconds::zero(); }

 private:
  Seconds allowed_;
  Stopwatch watch_;
};

inline Seconds own_processor_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

inline timespec to_timespec(Seconds time) {
  constexpr std::int64_t billion = 1'000'000'000;
  const auto nanoseconds = time.count() > 0 ? static_cast<std::int64_t>(time.count() * billion) : 0;
  return {static_cast<time_t>(nanoseconds / billion), static_cast<long>(nanoseconds % billion)};
}

// Returns early if a signal is caught.
inline void nap(Seconds time) {
  const timespec length = to_timespec(time);
  nanosleep(&length, nullptr);
}

}  // namespace heapspy
