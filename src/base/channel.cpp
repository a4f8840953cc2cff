#include "base/channel.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <vector>

#include "base/error.h"

namespace heapspy {
namespace {

// A message's kind and topic, and room for one descriptor.
struct Frame {
  std::array<std::uint8_t, 2> bytes{};
  iovec data{bytes.data(), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_LEN(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

std::pair<Channel, Channel> Channel::create() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw TargetError("heapspy cannot make a socket pair: " + errno_text(errno), "");
  return {Channel(Descriptor(ends[0])), Channel(Descriptor(ends[1]))};
}

bool Channel::send(Message::Kind kind, std::string_view text, std::uint8_t topic) const {
  const Descriptor file(memfd_create("message", MFD_CLOEXEC));
  if (!file || !file.write_all(text)) return false;
  Frame frame{.bytes = {static_cast<std::uint8_t>(kind), topic}};
  cmsghdr* const rights = CMSG_FIRSTHDR(&frame.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const int number = file.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  return sendmsg(socket_.get(), &frame.header, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

void Channel::await_any(std::span<const Channel* const> channels, Seconds patience) {
  std::vector<pollfd> sockets;
  sockets.reserve(channels.size());
  for (const Channel* const channel : channels)
    sockets.push_back({.fd = channel->socket_.get(), .events = POLLIN});
  const timespec limit = to_timespec(patience);
  ppoll(sockets.data(), sockets.size(), &limit, nullptr);
}

std::optional<Message> Channel::receive(Seconds patience) {
  pollfd socket{.fd = socket_.get(), .events = POLLIN};
  const timespec limit = to_timespec(patience);
  if (is_closed() || ppoll(&socket, 1, &limit, nullptr) != 1) return std::nullopt;
  Frame frame;
  const ssize_t count = recvmsg(socket.fd, &frame.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (count == 0) socket_ = {};
  if (count <= 0) return std::nullopt;
  int number = -1;
  if (const cmsghdr* const rights = CMSG_FIRSTHDR(&frame.header))
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
  const Descriptor file(number);
  Message message{Message::Kind{frame.bytes[0]}, frame.bytes[1]};
  if (wants_texts_ && lseek(file.get(), 0, SEEK_SET) == 0)
    message.text = file.read_all().value_or("");
  return message;
}

}  // namespace heapspy
