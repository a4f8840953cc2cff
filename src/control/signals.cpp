#include "control/signals.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <vector>

#include "symbols/mapped_file.h"

namespace heapspy {
namespace {

std::atomic<bool> finish_requested;
std::atomic<bool> suspend_requested;
std::atomic<bool> save_requested;
std::array<std::atomic<void (*)()>, 2> crash_duties;
std::atomic<int> receiver;
std::atomic<const GroupWitness*> group_witness;
std::atomic<bool> group_was_interrupted;

void handle_crash(int signal, siginfo_t* info, void* /*context*/) {
  if (signal == SIGBUS && info->si_code == BUS_ADRERR && MappedFile::repair_fault(info->si_addr)) {
    return;
  }
  // Only the main thread, which is the tracer, can let go of the target.
  if (gettid() != getpid() && tgkill(getpid(), getpid(), signal) == 0) {
    while (true) pause();
  }
  for (const auto& duty : crash_duties) {
    if (const auto clean_up = duty.load()) clean_up();
  }
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

void pass_on(int signal, siginfo_t* info, void* /*context*/) {
  // The kernel's signals are about heapspy itself, or are for the whole group. Only the SIGHUP of
  // a terminal that goes away is for the session's leader alone.
  const bool is_sent = info->si_code <= 0 && info->si_pid != getpid();
  if (receiver == 0 || (!is_sent && signal != SIGHUP && signal != SIGINT && signal != SIGQUIT))
    return;
  const int saved = errno;
  const bool is_for_group = group_witness.load()->has_got(signal);
  if (is_for_group && signal == SIGINT) group_was_interrupted = true;
  // A program that makes a group of its own would, without heapspy, have led this one.
  const bool has_missed_it = !is_for_group || getpgid(receiver) != getpgrp();
  // What the program sends to its parent must not come back to it.
  if (has_missed_it && !(is_sent && info->si_pid == receiver)) kill(receiver, signal);
  errno = saved;
}

void install(int signal, struct sigaction action) {
  sigfillset(&action.sa_mask);
  sigdelset(&action.sa_mask, SIGCONT);
  sigaction(signal, &action, nullptr);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  install(signal, action);
}

bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

std::vector<int> ending_signals() {
  std::vector signals = {SIGINT,    SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2,  SIGALRM,
                         SIGVTALRM, SIGPROF, SIGXCPU, SIGXFSZ, SIGIO,   SIGPWR,  SIGSTKFLT};
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) signals.push_back(signal);
  return signals;
}

}  // namespace

void pass_signals_to(Pid pid, const GroupWitness& witness) {
  group_witness = &witness;
  receiver = raw(pid);
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = pass_on;
  for (const int signal : ending_signals()) install(signal, action);
}

void stop_passing_signals() {
  receiver = 0;
}

void share_interrupt(int exit_status) {
  constexpr int signalled = 128;
  if (!group_was_interrupted || exit_status != signalled + SIGINT) return;
  handle(SIGINT, SIG_DFL);
  static_cast<void>(std::raise(SIGINT));
}

void clear_finish_request() {
  finish_requested = false;
}

void take_over_signals() {
  const auto finish = [](int) { finish_requested = true; };
  for (const int signal : ending_signals()) {
    if (signal != SIGHUP || !is_ignored(SIGHUP)) handle(signal, finish);  // nohup means it.
  }
  take_over_save_signal();
  handle(SIGTSTP, [](int) { suspend_requested = true; });
  handle(SIGTTOU, SIG_IGN);
  handle(SIGTTIN, SIG_IGN);

  // The crash may be a stack overflow.
  static std::array<char, 1 << 16> crash_stack;
  const stack_t stack{.ss_sp = crash_stack.data(), .ss_flags = 0, .ss_size = crash_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction crash{};
  crash.sa_sigaction = handle_crash;
  crash.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS, SIGTRAP}) {
    install(signal, crash);
  }
}

void take_over_save_signal() {
  handle(SIGUSR1, [](int) { save_requested = true; });
}

bool take_save_request() {
  return save_requested.exchange(false);
}

void on_crash(CrashDuty duty, void (*clean_up)()) {
  crash_duties.at(raw(duty)) = clean_up;
}

void disown_signals() {
  for (auto& duty : crash_duties) duty = nullptr;
  receiver = 0;
}

void request_finish() {
  finish_requested = true;
}

bool finish_is_requested() {
  return finish_requested;
}

bool take_suspend_request() {
  return suspend_requested.exchange(false);
}

void suspend_self() {
  static_cast<void>(std::raise(SIGSTOP));
}

}  // namespace heapspy
