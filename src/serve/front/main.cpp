// The part of --serve that faces the network. As a program of its own it needs no privileges, and
// its libraries take none of heapspy's memory.

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "front.h"

namespace heapspy {
namespace {

// Returns false if heapspy has gone.
bool confine_self() {
  const pid_t parent = getppid();
  constexpr uid_t nobody = 65534;
  // It may lack the right to change user, and still have that to trace.
  if (geteuid() == 0 && setgroups(0, nullptr) == 0 && setgid(nobody) == 0) [[maybe_unused]]
    const int result = setuid(nobody);
  __user_cap_header_struct self{_LINUX_CAPABILITY_VERSION_3, 0};
  const std::array<__user_cap_data_struct, 2> none{};
  syscall(SYS_capset, &self, none.data());
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);

  // The target may share its control group.
  constexpr rlim_t most_memory = 1 << 30;
  const rlimit memory{most_memory, most_memory};
  setrlimit(RLIMIT_DATA, &memory);
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A change of user would clear it.
  return getppid() == parent;
}

}  // namespace
}  // namespace heapspy

int main() {
  heapspy::Channel channel{heapspy::Descriptor(heapspy::front_channel)};
  if (!heapspy::confine_self() || !channel.send(heapspy::Message::Kind::ready)) {
    static_cast<void>(std::fputs("heapspy-http is started by heapspy --serve\n", stderr));
    return 2;
  }
  try {
    heapspy::Front(channel).serve();
  } catch (const std::exception&) {
    return 1;  // heapspy starts another.
  }
}
