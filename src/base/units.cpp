#include "base/units.h"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <cmath>
#include <initializer_list>

#include "base/text.h"

namespace heapspy {
namespace {

struct Unit {
  std::string_view suffix;
  double factor;
};

std::optional<double> parse_quantity(std::string_view text, std::initializer_list<Unit> units) {
  text = trim(text);
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (error != std::errc() || !std::isfinite(number) || std::signbit(number)) return std::nullopt;

  std::string suffix(trim({stop, end}));
  for (char& letter : suffix) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  for (const Unit& unit : units) {
    if (unit.suffix == suffix && std::isfinite(number * unit.factor)) return number * unit.factor;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Seconds> parse_duration(std::string_view text) {
  const auto seconds = parse_quantity(
      text, {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}});
  return seconds ? std::optional(Seconds(*seconds)) : std::nullopt;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  constexpr double kib = 1024;
  constexpr double mib = kib * kib;
  constexpr double gib = mib * kib;
  // clang-format off
  const auto bytes = parse_quantity(text, {{"", 1}, {"b", 1},
                                           {"k", kib}, {"kb", kib}, {"kib", kib},
                                           {"m", mib}, {"mb", mib}, {"mib", mib},
                                           {"g", gib}, {"gb", gib}, {"gib", gib}});
  // clang-format on
  if (!bytes || *bytes >= 0x1p63) return std::nullopt;
  return static_cast<std::uint64_t>(*bytes);
}

std::optional<double> parse_percent(std::string_view text) {
  return parse_quantity(text, {{"", 0.01}, {"%", 0.01}});
}

std::string format_bytes(double bytes) {
  constexpr std::array names = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  std::size_t unit = 0;
  while (std::abs(bytes) >= 1023.5 && unit + 1 < names.size()) {
    bytes /= 1024;
    ++unit;
  }
  const bool whole =
      unit == 0 ? std::abs(bytes) >= 9.95 || bytes == std::floor(bytes) : std::abs(bytes) >= 99.95;
  return fmt::format("{:.{}f} {}", bytes, whole ? 0 : 1, names.at(unit));
}

std::string format_duration(Seconds time) {
  const double seconds = time.count();
  if (seconds < 0.01) return fmt::format("{:.1f} ms", seconds * 1e3);
  if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1e3);
  if (seconds < 120) return fmt::format("{:.1f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.1f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

std::string format_count(double count, std::string_view noun) {
  std::string digits = fmt::format("{:.0f}", count);
  const bool one = digits == "1";
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return fmt::format("{} {}{}", digits, noun, one ? "" : "s");
}

}  // namespace heapspy
