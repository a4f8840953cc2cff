#include "front.h"

#include <sys/socket.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

namespace heapspy {

Front::Front(Channel& channel)
    : channel_(channel),
      pages_(channel),
      server_(MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME,
                               0, nullptr, nullptr, on_request, this, MHD_OPTION_NOTIFY_CONNECTION,
                               on_connection, this, MHD_OPTION_END),
              {*this}) {
  if (!server_) throw std::runtime_error("libmicrohttpd did not start");
}

// The library cannot be stopped while a client keeps a connection suspended.
void Front::Stop::operator()(MHD_Daemon* server) const {
  front.clients_.clear();
  MHD_stop_daemon(server);
}

Client* Front::client_of(MHD_Connection& connection) {
  const auto found = std::ranges::find_if(
      clients_, [&](const Client& client) { return client.is_served_as(connection); });
  return found != clients_.end() ? &*found : nullptr;
}

// A request is answered at its head, so no body is ever read.
MHD_Result Front::on_request(void* self, MHD_Connection* connection, const char* path,
                             const char* method, const char* /*version*/, const char* /*body*/,
                             std::size_t* /*body_size*/, void** /*state*/) {
  Front& front = *static_cast<Front*>(self);
  Client* const client = front.client_of(*connection);
  return client != nullptr ? client->answer(*connection, method, path, front.pages_) : MHD_NO;
}

void Front::on_connection(void* self, MHD_Connection* connection, void** /*state*/,
                          MHD_ConnectionNotificationCode change) {
  if (change != MHD_CONNECTION_NOTIFY_CLOSED) return;
  if (Client* const client = static_cast<Front*>(self)->client_of(*connection))
    client->start_closing();
}

// Room is made by dropping old clients, so that a new one is always heard.
void Front::shed() {
  constexpr std::size_t most_clients = 256;
  constexpr std::size_t most_bytes = 256 << 20;
  clients_.remove_if([](const Client& client) { return client.stage() == Client::Stage::closed; });
  while (clients_.size() > most_clients)
    clients_.erase(
        std::ranges::min_element(clients_.begin(), std::prev(clients_.end()), {}, &Client::stage));
  std::size_t held = 0;
  for (const Client& client : clients_) held += client.bytes_held();
  while (held > most_bytes && clients_.size() > 1) {
    const auto largest = std::ranges::max_element(clients_, {}, &Client::bytes_held);
    held -= largest->bytes_held();
    clients_.erase(largest);
  }
}

void Front::await_anything() {
  constexpr int tick_milliseconds = 100;
  const int library = MHD_get_daemon_info(server_.get(), MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
  std::vector<pollfd> interests;
  for (const int source : {front_listener, front_channel, library})
    interests.push_back({.fd = source, .events = POLLIN});
  for (const Client& client : clients_) interests.push_back(client.interest());
  MHD_UNSIGNED_LONG_LONG left = 0;
  const bool has_work = MHD_get_timeout(server_.get(), &left) == MHD_YES && left == 0;
  const bool is_idle = clients_.empty() && !pages_.are_final();
  poll(interests.data(), interests.size(), has_work ? 0 : is_idle ? -1 : tick_milliseconds);
}

void Front::serve() {
  const auto is_owed_answer = [](const Client& client) {
    return client.stage() >= Client::Stage::waiting;
  };
  while (!channel_.is_closed() &&
         (!pages_.are_done_with() || std::ranges::any_of(clients_, is_owed_answer))) {
    await_anything();
    pages_.receive();
    if (Descriptor socket(accept4(front_listener, nullptr, nullptr, SOCK_NONBLOCK)); socket)
      clients_.emplace_back(std::move(socket), *server_);
    for (Client& client : clients_) client.advance(pages_);
    shed();
    MHD_run(server_.get());
  }
}

}  // namespace heapspy
