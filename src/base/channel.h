#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/clock.h"
#include "base/descriptor.h"

namespace heapspy {

struct Message {
  enum class Kind : std::uint8_t {
    ready,
    request,
    answer,
    no_answer,  // The text says why.
    finish,
    // From a watcher, which may see one process through several programs.
    report,
    skipped,  // The text is the program's name.
    files,    // Their symbols were not cached. Each path ends with a zero.
    child,    // The text is a HandOver. It waits for `accepted` or `refusal`.
    accepted,
    refusal,
    // A child's last message is one of these.
    result,
    failure,
  };

  Kind kind{};
  std::uint8_t topic = 0;
  std::string text;

  bool is_last() const { return kind >= Kind::result; }
};

// One end of the line between heapspy and a child of its own. A message's text travels as a memory
// file, so a message of any size arrives whole, no sender waits, and forks may share an end.
class Channel {
 public:
  static std::pair<Channel, Channel> create();
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // False if the other end has gone, or memory is short.
  bool send(Message::Kind kind, std::string_view text = {}, std::uint8_t topic = 0) const;
  // Empty if none came in time, or the other end has gone.
  std::optional<Message> receive(Seconds patience = {});
  // Returns when one of them may have a message, or has been closed.
  static void await_any(std::span<const Channel* const> channels, Seconds patience);
  // For a sender that is not trusted.
  void ignore_texts() { wants_texts_ = false; }

  bool is_closed() const { return !socket_; }
  const Descriptor& socket() const { return socket_; }

 private:
  Descriptor socket_;
  bool wants_texts_ = true;
};

}  // namespace heapspy
