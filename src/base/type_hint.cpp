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

std::string TypeHint::text() const {
  return record + (record.empty() ? "" : ".") + field + (is_for_elements ? "[]=" : "=") + type +
         (is_pointer ? "*" : "");
}

std::optional<TypeHint> parse_type_hint(std::string_view text) {
  constexpr std::string_view elements = "[]";
  std::string_view place = trim(take_until(text, '='));
  const std::size_t star = text.find('*', text.rfind('>') + 1);
  TypeHint hint{.type = without_keyword(text.substr(0, star)),
                .is_pointer = star != std::string_view::npos,
                .is_for_elements = place.ends_with(elements)};
  if (hint.is_for_elements) place.remove_suffix(elements.size());
  const bool is_for_variable = hint.is_for_elements && place.find('.') == std::string_view::npos;
  if (!is_for_variable) hint.record = without_keyword(take_until(place, '.'));
  hint.field = trim(place);
  if ((hint.record.empty() && !is_for_variable) || hint.field.empty() || hint.type.empty())
    return std::nullopt;
  return hint;
}

}  // namespace heapspy
