#include "python/vocabulary.h"

#include <algorithm>

#include "base/characters.h"
#include "base/text.h"

namespace heapspy::python {
namespace {

constexpr std::size_t longest_name = 256;

bool starts_identifier(char letter) {
  return ascii::is_letter(letter) || letter == '_' || static_cast<unsigned char>(letter) > 0x7f;
}

bool is_in_identifier(char letter) {
  return starts_identifier(letter) || ascii::is_digit(letter);
}

}  // namespace

Vocabulary::Vocabulary(const Interpreter& interpreter)
    : strings_(interpreter), codes_(interpreter) {
  add("__main__");
  add("<locals>");
}

void Vocabulary::add(std::string_view name) {
  hashes_.insert(std::hash<std::string_view>()(name));
}

bool Vocabulary::has(std::string_view name) const {
  return has_everything_ || hashes_.contains(std::hash<std::string_view>()(name));
}

bool Vocabulary::has_each_part(std::string_view dotted) const {
  while (!dotted.empty()) {
    if (!has(take_until(dotted, '.'))) return false;
  }
  return true;
}

void Vocabulary::add_text(std::string_view text) {
  for (const auto* start = text.begin(); start != text.end();) {
    const auto* const end = std::find_if_not(start, text.end(), is_in_identifier);
    if (starts_identifier(*start)) add({start, end});
    start = std::find_if(end, text.end(), is_in_identifier);
  }
}

void Vocabulary::add_path(std::string_view path) {
  while (!path.empty()) {
    std::string_view part = take_until(path, '/');
    add(take_until(part, '.'));
  }
}

// Python puts the origin of code that has no file in angle brackets. Such code is a program only
// while its top level lives, as under `python -c`. A function that has outlived that was filled in
// from a template, as those of a namedtuple or a dataclass are, and perhaps with data.
void Vocabulary::add_code(const MemoryReader& memory, Address code) {
  const auto head = codes_.head(memory, code);
  if (!head) return;
  const auto [is_file, is_new] = is_file_.try_emplace(head->file);
  if (const auto origin = is_new ? strings_.text(memory, head->file) : std::nullopt) {
    is_file->second = !origin->starts_with('<') || origin->starts_with("<frozen ");
    add_path(*origin);
  }
  if (is_file->second || strings_.text(memory, head->name) == "<module>")
    add_names_in(memory, code, 0);
}

// For a str, a tuple or a code object.
void Vocabulary::add_names_in(const MemoryReader& memory, Address object, int depth) {
  constexpr int deepest = 32;
  constexpr std::size_t most_items = 1 << 16;
  if (depth == deepest || !seen_.insert(object).second) return;
  if (const auto text = strings_.text(memory, object, longest_name)) return add(*text);
  for (const Address item : strings_.tuple(memory, object, most_items))
    add_names_in(memory, item, depth + 1);
  const auto head = codes_.head(memory, object);
  if (!head) return;
  add_text(strings_.text(memory, head->name).value_or(""));
  add_names_in(memory, head->constants, depth + 1);
  for (const Address names : codes_.name_tuples(memory, object))
    add_names_in(memory, names, depth + 1);
}

}  // namespace heapspy::python
