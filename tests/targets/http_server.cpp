// For benchmarks: answers HTTP on the loopback port that its argument names, with a thread for each
// connection and 200 allocations for each request.

#include <netinet/in.h>
#include <sys/socket.h>

#include <map>
#include <string>

#include "target.h"

namespace {

void* answer(void* argument) {
  const auto connection = static_cast<int>(reinterpret_cast<long>(argument));
  for (std::array<char, 4096> request{}; read(connection, request.data(), request.size()) > 0;) {
    std::map<int, std::string> fields;
    for (int index = 0; index < 100; ++index) fields[index * 37 % 100].assign(20 + index, 'x');
    const std::string reply =
        "HTTP/1.1 200 OK\r\nContent-Length: " + std::to_string(fields[7].size()) + "\r\n\r\n" +
        fields[7];
    send(connection, reply.data(), reply.size(), MSG_NOSIGNAL);
  }
  close(connection);
  return nullptr;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(std::strtol(argv[1], nullptr, 10)));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  require(bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
              listen(listener, 64) == 0,
          "listen");
  say("ready");
  while (true) pthread_detach(start_thread(answer, accept(listener, nullptr, nullptr)));
}
