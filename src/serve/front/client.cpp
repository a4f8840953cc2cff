#include "client.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>

#include "responder.h"

namespace heapspy {
namespace {

// Browsers send every cookie that any other server on localhost has set.
constexpr std::size_t longest_head = 16 << 10;

bool has_ended(ssize_t result) {
  return result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR);
}

}  // namespace

// The library then finds the connection closed, and forgets it.
Client::~Client() {
  resume();
  if (servers_copy_ >= 0) shutdown(socket_.get(), SHUT_RDWR);
}

pollfd Client::interest() const {
  // Half a request stays unread, so the rest is looked for at each tick.
  const bool reads = stage_ == Stage::closing || (stage_ == Stage::reading && !has_begun_);
  return {.fd = reads ? socket_.get() : -1, .events = POLLIN};
}

void Client::advance(Pages& pages) {
  if (stage_ == Stage::reading) await_head();
  if (suspended_ != nullptr) await_page(pages);
  if (stage_ == Stage::closing) discard_input();
  if (stage_ != Stage::waiting && deadline_.passed()) stage_ = Stage::closed;
}

void Client::await_head() {
  std::array<char, longest_head> buffer{};
  const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_PEEK);
  const std::string_view head(buffer.data(), std::max<ssize_t>(count, 0));
  has_begun_ = !head.empty();
  if (has_ended(count)) {
    stage_ = Stage::closed;
  } else if (head.find("\r\n\r\n") == std::string_view::npos) {
    if (head.size() == longest_head) return refuse("431 Request Header Fields Too Large");
    if (deadline_.passed()) refuse("408 Request Timeout");
  } else if (head.find(' ') > head.find('\n')) {
    refuse("400 Bad Request");  // Before 1.0, the library would close it without a word.
  } else {
    stage_ = Stage::writing;
    deadline_ = Deadline(Seconds(60));
    age_ = Stopwatch();
    servers_copy_ = dup(socket_.get());
    const sockaddr nobody{};
    if (servers_copy_ < 0 ||
        MHD_add_connection(&server_, servers_copy_, &nobody, sizeof nobody) != MHD_YES)
      start_closing();
  }
}

bool Client::is_served_as(MHD_Connection& connection) const {
  return MHD_get_connection_info(&connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd ==
         servers_copy_;
}

MHD_Result Client::answer(MHD_Connection& connection, std::string_view method,
                          std::string_view path, Pages& pages) {
  const auto outcome = choose_response(connection, method, path, age_.elapsed(), pages);
  if (const auto* const response = std::get_if<Response>(&outcome)) {
    stage_ = Stage::writing;
    deadline_ = Deadline(Seconds(60));
    bytes_held_ = response->body.size();
    return queue_response(connection, *response);
  }
  stage_ = Stage::waiting;
  awaited_ = std::get<const Route*>(outcome);
  suspended_ = &connection;
  MHD_suspend_connection(suspended_);
  return MHD_YES;
}

void Client::await_page(Pages& pages) {
  // A browser that leaves the page only closes its side, and that wait could last for days. Anyone
  // else who has only finished sending still wants the page.
  pollfd peer{.fd = socket_.get(), .events = 0};
  if (awaited_->edition != Edition::recent) peer.events = POLLRDHUP;
  if (poll(&peer, 1, 0) == 1) {
    stage_ = Stage::closed;
  } else if (pages.find(*awaited_, age_.elapsed()) != nullptr) {
    resume();
  }
}

void Client::resume() {
  if (suspended_ != nullptr) MHD_resume_connection(std::exchange(suspended_, nullptr));
}

void Client::refuse(std::string_view status) {
  const std::string text =
      "HTTP/1.1 " + std::string(status) + "\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
  send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
  start_closing();
}

// To close with input unread would reset the connection, and could lose the response.
void Client::start_closing() {
  shutdown(socket_.get(), SHUT_WR);
  servers_copy_ = -1;
  bytes_held_ = 0;
  stage_ = Stage::closing;
  deadline_ = Deadline(Seconds(1));
}

void Client::discard_input() {
  std::array<char, longest_head> buffer{};
  if (has_ended(recv(socket_.get(), buffer.data(), buffer.size(), 0))) stage_ = Stage::closed;
}

}  // namespace heapspy
