#include "attach/stay_awake.h"

#include <cerrno>
#include <csignal>

#include "base/clock.h"
#include "base/error.h"

namespace heapspy {

StayAwake::StayAwake() {
  // The kernel stops a periodic timer whose signal is ignored, as SIGCONT is by default.
  struct sigaction action{};
  sigaction(SIGCONT, nullptr, &action);
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    action.sa_handler = [](int) {};
    action.sa_flags = SA_RESTART;
    sigaction(SIGCONT, &action, nullptr);
  }

  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGCONT;
  if (timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0) {
    throw TargetError("heapspy cannot create a timer: " + errno_text(errno),
                      "raise its limit on pending signals (ulimit -i)");
  }
  const timespec period = to_timespec(Seconds(0.02));
  const itimerspec schedule{.it_interval = period, .it_value = period};
  timer_settime(timer_, 0, &schedule, nullptr);
}

}  // namespace heapspy
