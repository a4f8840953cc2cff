// The part of --serve that faces the network. As a program of its own it needs no privileges, and
// its libraries take none of heapspy's memory.

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <list>
#include <vector>

#include "client.h"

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

// Room is made by dropping old clients, so that a new one is always heard.
void shed(std::list<Client>& clients) {
  constexpr std::size_t most_clients = 256;
  constexpr std::size_t most_bytes = 256 << 20;
  clients.remove_if([](const Client& client) { return client.stage() == Client::Stage::closed; });
  while (clients.size() > most_clients)
    clients.erase(
        std::ranges::min_element(clients.begin(), std::prev(clients.end()), {}, &Client::stage));
  std::size_t held = 0;
  for (const Client& client : clients) held += client.bytes_held();
  while (held > most_bytes && clients.size() > 1) {
    const auto largest = std::ranges::max_element(clients, {}, &Client::bytes_held);
    held -= largest->bytes_held();
    clients.erase(largest);
  }
}

void serve(Channel& channel) {
  constexpr int tick_milliseconds = 100;
  Pages pages(channel);
  std::list<Client> clients;
  const auto is_owed_answer = [](const Client& client) {
    return client.stage() >= Client::Stage::waiting;
  };
  while (!channel.is_closed() &&
         (!pages.are_done_with() || std::ranges::any_of(clients, is_owed_answer))) {
    std::vector<pollfd> interests = {{.fd = front_listener, .events = POLLIN},
                                     {.fd = front_channel, .events = POLLIN}};
    for (const Client& client : clients) interests.push_back(client.interest());
    poll(interests.data(), interests.size(),
         clients.empty() && !pages.are_final() ? -1 : tick_milliseconds);
    pages.receive();
    if (Descriptor socket(accept4(front_listener, nullptr, nullptr, SOCK_NONBLOCK)); socket)
      clients.emplace_back(std::move(socket));
    for (Client& client : clients) client.advance(pages);
    shed(clients);
  }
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
    heapspy::serve(channel);
  } catch (const std::exception&) {
    return 1;  // heapspy starts another.
  }
}
