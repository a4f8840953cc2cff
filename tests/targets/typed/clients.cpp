// Containers of like elements, in each of which one is far the largest. Each line of input names a
// block, and is answered with its address, inverted so that the answer is no pointer to it.

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "../target.h"

namespace chat {
struct Client {
  explicit Client(std::size_t size) : inbox(size) {}

  std::vector<char> inbox;
  std::string note = std::string(100, 'n');
};
struct Twin {
  long number = 0;
};
}  // namespace chat
namespace mail {
struct Twin {
  long number = 0;
};
}  // namespace mail

struct Upload {
  std::vector<char> head;
  std::vector<char> body;
};

struct Connection {
  Connection* next;
  std::vector<char> buffer;
};

struct Ring {
  virtual ~Ring() = default;
  std::shared_ptr<Ring> next;
};

struct Server {
  std::unordered_map<std::string, std::unique_ptr<chat::Client>> clients;
  std::map<int, std::string> by_number;
  std::map<std::pair<std::uint64_t, std::string>, std::vector<char>> by_pair;
  std::set<std::string> names;
  std::vector<Upload> uploads;
  std::deque<Upload> queued;
  std::list<std::string> log;
  std::unordered_map<int, int> counts;
  // These two have the same connections.
  std::map<int, Connection*> by_socket;
  Connection* newest = nullptr;
  // These three share their values.
  std::vector<std::shared_ptr<Upload>> open;
  std::map<int, std::shared_ptr<Upload>> open_by_number;
  std::list<std::shared_ptr<Upload>> open_in_order;
};

Server* g_server;
chat::Client* g_latest;
std::uintptr_t g_cookie;
chat::Twin* g_chat_twin = new chat::Twin;
mail::Twin* g_mail_twin = new mail::Twin;
// These are inverted, so that they are no pointers.
std::uintptr_t g_lost, g_in_ring, g_freed;

SITE void fill(Server& server) {
  constexpr std::size_t large = 100'000;
  for (int index = 0; index < 300; ++index) {
    const std::size_t size = index == 77 ? large : index == 78 ? large / 2 : 200;
    const std::string name =
        index == 78 ? "bob\x1b[2J" : "private-name-of-client-" + std::to_string(index);
    server.clients[name] = std::make_unique<chat::Client>(size);
    server.by_number[-index].resize(size, 'x');
    server.by_pair[{UINT64_MAX - index, "p"}].resize(size);
    server.names.insert(std::to_string(index) + std::string(size, 's'));
    server.uploads.push_back({std::vector<char>(size / 2), std::vector<char>(size / 2)});
    server.queued.push_back(server.uploads.back());
    server.open.push_back(std::make_shared<Upload>(server.uploads.back()));
    server.open_by_number[index] = server.open_in_order.emplace_back(server.open.back());
    server.by_socket[index] = server.newest =
        new Connection{server.newest, std::vector<char>(size)};
    server.log.emplace_back(size, 'l');
    server.counts[index] = index;
  }
  g_latest = server.clients["private-name-of-client-77"].get();
  g_cookie = reinterpret_cast<std::uintptr_t>(g_latest);
}

SITE void* lose(void* /*unused*/) {
  g_lost = ~reinterpret_cast<std::uintptr_t>(used(malloc(5000)));
  const auto ring = std::make_shared<Ring>();
  ring->next = std::make_shared<Ring>();
  ring->next->next = ring;
  g_in_ring = ~reinterpret_cast<std::uintptr_t>(ring.get());
  void* const freed = used(malloc(3000));
  used(malloc(3000));
  g_freed = ~reinterpret_cast<std::uintptr_t>(freed);
  free(freed);
  return nullptr;
}

int main() {
  g_server = new Server;
  fill(*g_server);
  // On a stack that is gone afterwards.
  pthread_join(start_thread(lose, 0, 64 << 20), nullptr);
  serve([](Command command) {
    if (command.word == "client") say("at", ~g_cookie);
    if (command.word == "upload")
      say("at", ~reinterpret_cast<std::uintptr_t>(&g_server->uploads[77]));
    if (command.word == "lost") say("at", g_lost);
    if (command.word == "ring") say("at", g_in_ring);
    if (command.word == "freed") say("at", g_freed);
  });
}
