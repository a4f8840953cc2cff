#include "base/type_hint.h"

#include "base/text.h"

namespace heapspy {
namespace {

std::string without_keyword(std::string_view name) {
  name = trim(name);
  for (const std::string_view keyword : {"const ", "struct ", "class ", "union "}) {
    if (name.starts_with(keyword)) name = trim(name.substr(keyword.size()));
  }
  return std::string(name);
}

}  // namespace

std::optional<TypeHint> parse_type_hint(std::string_view text) {
  std::string_view place = take_until(text, '=');
  const std::size_t star = text.find('*', text.rfind('>') + 1);
  TypeHint hint{.record = without_keyword(take_until(place, '.')),
                .field = std::string(trim(place)),
                .type = without_keyword(text.substr(0, star)),
                .is_pointer = star != std::string_view::npos};
  if (hint.record.empty() || hint.field.empty() || hint.type.empty()) return std::nullopt;
  return hint;
}

}  // namespace heapspy
