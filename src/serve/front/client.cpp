#include "client.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "responder.h"

namespace heapspy {
namespace {

// Browsers send every cookie that any other server on localhost has set.
constexpr std::size_t longest_head = 16 << 10;

std::string bare_response(const std::string& status) {
  return "HTTP/1.1 " + status + "\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
}

bool has_ended(ssize_t result) {
  return result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR);
}

}  // namespace

pollfd Client::interest() const {
  pollfd wanted{.fd = socket_.get(), .events = POLLIN};
  if (stage_ == Stage::writing) wanted.events = POLLOUT;
  // Someone who has only finished sending still wants the page.
  if (stage_ == Stage::waiting) wanted.events = 0;
  return wanted;
}

void Client::advance(Pages& pages) {
  if (stage_ == Stage::reading) read_head();
  if (stage_ == Stage::waiting) await_page(pages);
  if (stage_ == Stage::writing) write();
  if (stage_ == Stage::closing) discard_input();
  if (stage_ != Stage::waiting && deadline_.passed()) stage_ = Stage::closed;
}

void Client::read_head() {
  std::array<char, longest_head> buffer{};
  const ssize_t count = recv(socket_.get(), buffer.data(), longest_head - text_.size(), 0);
  if (has_ended(count)) stage_ = Stage::closed;
  if (count > 0) text_.append(buffer.data(), count);
  constexpr std::string_view end_of_head = "\r\n\r\n";
  if (const std::size_t end = text_.find(end_of_head); end != std::string::npos) {
    text_.resize(end + end_of_head.size());
    stage_ = Stage::waiting;
    age_ = Stopwatch();
  } else if (text_.size() == longest_head) {
    start_writing(bare_response("431 Request Header Fields Too Large"));
  } else if (deadline_.passed()) {
    start_writing(bare_response("408 Request Timeout"));
  }
}

void Client::await_page(Pages& pages) {
  // A browser that leaves the page only closes its side, and that wait could last for days.
  pollfd peer{.fd = socket_.get(), .events = 0};
  if (awaited_ != nullptr && awaited_->edition != Edition::recent) peer.events = POLLRDHUP;
  if (poll(&peer, 1, 0) == 1) {
    stage_ = Stage::closed;
    return;
  }
  if (awaited_ != nullptr && pages.find(*awaited_, age_.elapsed()) == nullptr) return;
  auto outcome = respond(text_, age_.elapsed(), pages);
  if (auto* const response = std::get_if<std::string>(&outcome)) {
    start_writing(std::move(*response));
  } else {
    awaited_ = std::get<const Route*>(outcome);
  }
}

void Client::start_writing(std::string response) {
  text_ = std::move(response);
  stage_ = Stage::writing;
  deadline_ = Deadline(Seconds(60));
}

void Client::write() {
  const std::string_view rest = std::string_view(text_).substr(written_);
  const ssize_t count = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (has_ended(count)) stage_ = Stage::closed;
  if (count > 0) written_ += count;
  if (written_ < text_.size()) return;
  // To close with input unread would reset the connection, and could lose the response.
  shutdown(socket_.get(), SHUT_WR);
  std::string().swap(text_);
  stage_ = Stage::closing;
  deadline_ = Deadline(Seconds(1));
}

void Client::discard_input() {
  std::array<char, longest_head> buffer{};
  if (has_ended(recv(socket_.get(), buffer.data(), buffer.size(), 0))) stage_ = Stage::closed;
}

}  // namespace heapspy
