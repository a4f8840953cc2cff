#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace heapspy {

// Blocks all signals but faults while it lives. A thread that is started meanwhile inherits that,
// and so never takes a SIGCHLD that the main thread waits for.
class SignalBlock {
 public:
  SignalBlock() {
    sigset_t others;
    sigfillset(&others);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) sigdelset(&others, fault);
    pthread_sigmask(SIG_SETMASK, &others, &before_);
  }
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;
  ~SignalBlock() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace heapspy
