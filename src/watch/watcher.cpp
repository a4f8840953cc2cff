#include "watch/watcher.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "attach/child_process.h"
#include "base/error.h"
#include "control/signals.h"
#include "report/json_writer.h"
#include "watch/watch.h"

namespace heapspy {
namespace {

class SupervisorLink final : public WatchObserver {
 public:
  SupervisorLink(EventLoop& loop, Channel& channel) : loop_(loop), channel_(channel) {}

  void begin() override { channel_.send(Message::Kind::ready); }

  void take_turn(WatchSource& /*source*/) override {
    if (!channel_.receive()) return;
    loop_.schedule({.use = [](Report& report) { return to_json(report); },
                    .done =
                        [this](const Message& end) {
                          using enum Message::Kind;
                          if (end.kind == failure || !channel_.send(answer, end.text))
                            channel_.send(no_answer,
                                          end.kind == failure ? end.text : "memory is short");
                        }});
  }

 private:
  EventLoop& loop_;
  Channel& channel_;
};

}  // namespace

std::string watch_for_supervisor(const WatchOptions& options, Pid supervisor, Channel& channel) {
  // Out of the terminal's process group, it hears of Ctrl-C only from its parent.
  setpgid(0, 0);
  take_over_signals();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != raw(supervisor)) throw TargetError("heapspy has ended", "");
  Console console(Console::Voice::silent);
  EventLoop loop(console, collect_child, [](Report& /*report*/) {});
  SupervisorLink link(loop, channel);
  loop.add(link);
  return to_json(watch(options, loop));
}

}  // namespace heapspy
