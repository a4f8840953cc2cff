// Moves data through the descriptor that its second argument gives, in the way that its first
// names. "move N" makes one call for N bytes, and answers with the result and whether the bytes
// that it received were right. "apart N" does that on a thread of its own, while the main thread
// goes on answering; "fork N" does it in a child. "leak N" loses N blocks, and "spawn N" runs N
// children. "stream N" makes such calls until one is short or SIGUSR1 comes; SIGUSR2 interrupts a
// call. Byte i of every call is i % 251.

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "target.h"

SITE void lose_block() {
  used(std::malloc(72));
}

namespace {

constexpr std::size_t capacity = 4 << 20;
constexpr std::size_t datagram_size = 1000;
std::array<unsigned char, capacity> bytes;
std::array<iovec, 1000> pieces;
std::array<mmsghdr, 1000> datagrams;
std::string_view way;
int channel;
volatile sig_atomic_t was_signalled;

// Of uneven sizes, some of them empty.
msghdr in_pieces(std::size_t size) {
  std::size_t count = 0;
  for (std::size_t at = 0; at < size; at += pieces[count++].iov_len)
    pieces[count] = {&bytes[at], std::min(size - at, count % 4 * 33'333)};
  return {.msg_iov = pieces.data(), .msg_iovlen = count};
}

unsigned in_datagrams(std::size_t size) {
  for (std::size_t index = 0; index < size / datagram_size; ++index) {
    pieces[index] = {&bytes[index * datagram_size], datagram_size};
    datagrams[index] = {.msg_hdr = {.msg_iov = &pieces[index], .msg_iovlen = 1}};
  }
  return static_cast<unsigned>(size / datagram_size);
}

long send_file(std::size_t size) {
  const int file = memfd_create("data", 0);
  require(write(file, bytes.data(), size) == static_cast<long>(size), "write");
  off_t offset = 0;
  const long result = sendfile(channel, file, &offset, size);
  close(file);
  return result;
}

long make_call(std::size_t size) {
  constexpr long each = datagram_size;
  msghdr header = in_pieces(size);
  std::array<char, 64> control{};
  if (way == "write") return write(channel, bytes.data(), size);
  if (way == "writev") return writev(channel, pieces.data(), static_cast<int>(header.msg_iovlen));
  if (way == "send") return send(channel, bytes.data(), size, MSG_NOSIGNAL);
  if (way == "sendmsg") return sendmsg(channel, &header, 0);
  if (way == "sendfile") return send_file(size);
  if (way == "sendmmsg") return each * sendmmsg(channel, datagrams.data(), in_datagrams(size), 0);
  std::memset(bytes.data(), 0, size);
  if (way == "recv") return recv(channel, bytes.data(), size, MSG_WAITALL);
  if (way == "recvmmsg")
    return each * recvmmsg(channel, datagrams.data(), in_datagrams(size), 0, nullptr);
  if (way == "read") return read(channel, bytes.data(), size);
  if (way == "getrandom") return getrandom(bytes.data(), size, 0);
  if (way == "recvmsg-with-control")
    header.msg_control = control.data(), header.msg_controllen = control.size();
  return recvmsg(channel, &header, MSG_WAITALL);
}

// While the call lasts, only a register points to this block.
[[gnu::noinline]] long make_call_with_block(std::size_t size) {
  void* const block = used(std::malloc(100));
  const long result = make_call(size);
  std::free(used(block));
  return result;
}

void* move_once(void* argument) {
  const long result = make_call_with_block(reinterpret_cast<std::size_t>(argument));
  long index = 0;
  while (index < result && bytes[index] == index % 251) ++index;
  say("moved", result, index >= result);
  return nullptr;
}

void stream(long size) {
  say("streaming");
  long calls = 0;
  for (; was_signalled == 0 && make_call_with_block(size) == size; ++calls) lose_block();
  say(was_signalled != 0 ? "whole" : "short", calls);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  way = argv[1];
  channel = static_cast<int>(std::strtol(argv[2], nullptr, 10));
  for (std::size_t index = 0; index < capacity; ++index)
    bytes[index] = static_cast<unsigned char>(index % 251);
  struct sigaction action{};
  action.sa_handler = [](int) { was_signalled = 1; };
  sigaction(SIGUSR2, &action, nullptr);
  action.sa_flags = SA_RESTART;
  sigaction(SIGUSR1, &action, nullptr);
  require(std::signal(SIGPIPE, SIG_IGN) != SIG_ERR, "signal");
  serve([](Command command) {
    if (command.word == "move") move_once(reinterpret_cast<void*>(command.number));
    if (command.word == "apart") start_thread(move_once, command.number);
    if (command.word == "stream") stream(command.number);
    if (command.word == "leak") {
      for (long count = 0; count < command.number; ++count) lose_block();
      say("done");
    }
    if (const pid_t child = command.word == "fork" ? fork() : -1; child > 0) {
      say("child", child);
    } else if (child == 0) {
      move_once(reinterpret_cast<void*>(command.number));
      pause();
    }
    if (command.word == "spawn") {
      for (long count = 0; count < command.number; ++count) {
        const pid_t child = fork();
        if (child == 0) _exit(0);
        waitpid(child, nullptr, 0);
      }
      say("done");
    }
  });
}
