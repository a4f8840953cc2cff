#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace heapspy {

// Makes any bytes safe for a terminal: control characters, marks that reorder text, and invalid
// UTF-8 become \xNN.
std::string printable(std::string_view text);

std::string_view trim(std::string_view text);
std::string_view base_name(std::string_view path);

// Removes and returns the text before the first `separator`, or all of it if there is none.
std::string_view take_until(std::string_view& text, char separator);

// Breaks at spaces. A word that is longer than a line gets one to itself.
std::vector<std::string_view> wrap(std::string_view text, std::size_t width);

// The whole of `text` as a number.
template <typename Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace heapspy
