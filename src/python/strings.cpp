#include "python/strings.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace heapspy::python {
namespace {

// The same in every version, as far as it goes.
struct StringHead {
  std::uint64_t references;
  Address type;
  std::uint64_t length;
  std::uint64_t hash;
  std::uint32_t interned : 2;
  std::uint32_t character_size : 3;
  std::uint32_t is_compact : 1;
  std::uint32_t is_ascii : 1;
};

std::uint64_t length_if(const MemoryReader& memory, Address object, Address type,
                        std::size_t most) {
  const std::uint64_t length = memory.read<std::uint64_t>(object + length_field).value_or(0);
  return memory.read_pointer(object + type_field) == type && length <= most ? length : 0;
}

}  // namespace

Strings::Strings(const Interpreter& interpreter)
    : minor_(interpreter.minor),
      str_type_(interpreter.address_of("PyUnicode_Type")),
      bytes_type_(interpreter.address_of("PyBytes_Type")),
      tuple_type_(interpreter.address_of("PyTuple_Type")) {}

std::optional<std::string> Strings::text(const MemoryReader& memory, Address object,
                                         std::size_t longest) const {
  const auto head = memory.read<StringHead>(object);
  if (!head || head->type != str_type_ || head->is_compact == 0) return std::nullopt;
  const std::size_t unit = head->character_size;
  if (unit != 1 && unit != 2 && unit != 4) return std::nullopt;
  // Until 3.12 a string could also keep a copy of itself in wide characters.
  const std::uint64_t start =
      head->is_ascii != 0 ? (minor_ < 12 ? 48 : 40) : (minor_ < 12 ? 72 : 56);
  const Bytes units =
      memory.read_bytes(object + start, std::min<std::uint64_t>(head->length, longest) * unit);
  std::u32string text;
  for (std::size_t at = 0; at + unit <= units.size(); at += unit) {
    char32_t character = 0;
    std::memcpy(&character, &units[at], unit);
    const bool is_valid = character < 0xd800 || (character >= 0xe000 && character <= 0x10ffff);
    text += is_valid ? character : U'\ufffd';
  }
  return std::filesystem::path(text).string();
}

Bytes Strings::bytes(const MemoryReader& memory, Address object, std::size_t most) const {
  constexpr std::uint64_t start = 32;
  return memory.read_bytes(object + start, length_if(memory, object, bytes_type_, most));
}

std::vector<Address> Strings::tuple(const MemoryReader& memory, Address object,
                                    std::size_t most) const {
  std::vector<Address> items(length_if(memory, object, tuple_type_, most));
  // From 3.14 a tuple keeps its hash.
  const std::uint64_t start = minor_ < 14 ? 24 : 32;
  items.resize(memory.read_some(object + start, std::as_writable_bytes(std::span(items))) /
               sizeof(Address));
  return items;
}

}  // namespace heapspy::python
