#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>

#include "base/descriptor.h"
#include "base/ids.h"

namespace heapspy {

// What one of a thread's descriptors stands for.
class OpenFile {
 public:
  enum class Kind : std::uint8_t {
    other,
    regular,
    pipe,
    socket,
    generator,  // /dev/zero, /dev/urandom and their kin.
    device,     // Any other character device, such as a terminal.
  };

  OpenFile(Tid tid, std::uint64_t number);

  Kind kind() const { return kind_; }
  bool blocks() const;

  // Empty for anything but a socket, and before Linux 5.6.
  template <typename Value>
  std::optional<Value> socket_option(int name) const {
    Value value{};
    socklen_t size = sizeof value;
    if (kind_ != Kind::socket || getsockopt(copy().get(), SOL_SOCKET, name, &value, &size) != 0)
      return std::nullopt;
    return value;
  }

 private:
  Descriptor copy() const;

  Tid tid_;
  int number_;
  Kind kind_ = Kind::other;
};

}  // namespace heapspy
