#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/descriptor.h"

namespace heapspy {

// A TCP address that the user gave.
struct Endpoint {
  std::string host;
  std::uint16_t port = 0;

  // "HOST:PORT" or "[::1]:PORT". "PORT" and ":PORT" are on loopback.
  static std::optional<Endpoint> parse(std::string_view text);
  std::string text() const;

  // Both throw a UsageError. A peer that has been silent for `patience` counts as gone.
  Descriptor connect(Seconds patience) const;
  // The socket does not block. Port 0 is replaced with the one that the kernel chose.
  Descriptor listen(Seconds patience);
};

}  // namespace heapspy
