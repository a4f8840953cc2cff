#include "base/heap_inspector.h"

#include "base/text.h"

namespace heapspy {

std::optional<Address> parse_address(std::string_view text) {
  text = trim(text);
  const bool has_prefix = text.starts_with("0x") || text.starts_with("0X");
  auto value = has_prefix ? std::nullopt : parse_integer<std::uint64_t>(text);
  if (!value) value = parse_integer<std::uint64_t>(text.substr(has_prefix ? 2 : 0), 16);
  return value ? std::optional(Address(*value)) : std::nullopt;
}

}  // namespace heapspy
