#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace heapspy {

// "90", "1.5s", "500ms", "10m", "2h", "7d".
std::optional<Seconds> parse_duration(std::string_view text);
// "4096", "64k", "1MiB". Every multiple is a power of 1024.
std::optional<std::uint64_t> parse_size(std::string_view text);
// "1" and "1%" are 0.01.
std::optional<double> parse_percent(std::string_view text);

std::string format_bytes(double bytes);
std::string format_bytes(std::integral auto bytes) {
  return format_bytes(static_cast<double>(bytes));
}
std::string format_duration(Seconds time);
// "1 block", "21,000 blocks".
std::string format_count(double count, std::string_view noun);
std::string format_count(std::integral auto count, std::string_view noun) {
  return format_count(static_cast<double>(count), noun);
}

}  // namespace heapspy
