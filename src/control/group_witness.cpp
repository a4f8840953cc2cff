#include "control/group_witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "base/clock.h"
#include "base/error.h"

namespace heapspy {
namespace {

// Each answer repeats its question, negated for a no, so that a late one is known as such.
[[noreturn]] void bear_witness(int socket) {
  // `killall heapspy` means heapspy alone.
  prctl(PR_SET_NAME, "signal-witness");
  dup2(socket, STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  for (int signal = 0; read(STDIN_FILENO, &signal, sizeof signal) == sizeof signal;) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, signal);
    // A service manager signals the processes of a service one after another.
    const timespec patience = to_timespec(Seconds(0.01));
    const int answer = sigtimedwait(&wanted, nullptr, &patience) == signal ? signal : -signal;
    send(STDIN_FILENO, &answer, sizeof answer, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

GroupWitness::GroupWitness(CollectChild collect) {
  auto [ours, theirs] = Channel::create();
  channel_ = std::move(ours);
  // It is a grandchild, so that heapspy's children stay the program and its watchers.
  const pid_t child = fork();
  if (child < 0) throw TargetError("heapspy cannot fork: " + errno_text(errno), "");
  if (child > 0) {
    collect(Pid{child});
    return;
  }
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  if (fork() == 0) bear_witness(theirs.socket().get());
  _exit(0);
}

bool GroupWitness::has_got(int signal) const {
  constexpr int patience_ms = 1000;
  send(channel_.socket().get(), &signal, sizeof signal, MSG_NOSIGNAL | MSG_DONTWAIT);
  pollfd line{.fd = channel_.socket().get(), .events = POLLIN, .revents = 0};
  for (int answer = 0, ready = 0; (ready = poll(&line, 1, patience_ms)) != 0;) {
    if (ready < 0) continue;
    if (recv(line.fd, &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer) break;
    if (answer == signal || answer == -signal) return answer > 0;
  }
  return false;
}

}  // namespace heapspy
