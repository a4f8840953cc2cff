#include "inspect/keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "python/strings.h"

namespace heapspy {
namespace {

using KeyText = std::optional<std::string>;

constexpr std::size_t longest_key = 200;
constexpr std::size_t most_key_parts = 6;
constexpr int deepest_key = 6;

std::string cut_key(std::string text) {
  if (text.size() <= longest_key) return text;
  std::size_t end = longest_key;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  return text.substr(0, end) + "...";
}

KeyText read_characters(const MemoryReader& memory, Address start, std::uint64_t length) {
  const std::size_t wanted = std::min<std::uint64_t>(length, longest_key + 1);
  const Bytes bytes = memory.read_bytes(start, wanted);
  return bytes.size() == wanted ? KeyText(cut_key({bytes.begin(), bytes.end()})) : std::nullopt;
}

KeyText join_parts(const std::vector<KeyText>& parts) {
  if (std::ranges::count(parts, KeyText()) == std::ssize(parts)) return std::nullopt;
  std::vector<std::string> texts;
  texts.reserve(parts.size());
  for (const KeyText& part : parts) texts.push_back(part.value_or("?"));
  return cut_key(fmt::format("({})", fmt::join(texts, ", ")));
}

// The first of a word's size, at any depth, that has one of the names.
std::optional<std::uint64_t> find_word_member(const Type& type,
                                              std::initializer_list<std::string_view> names,
                                              int depth = 0) {
  for (const Field& field : type.fields) {
    if (field.type->size == word_size && std::ranges::count(names, field.name) > 0)
      return field.offset;
    if (depth == deepest_key) continue;
    if (const auto inner = find_word_member(*field.type, names, depth + 1))
      return field.offset + *inner;
  }
  return std::nullopt;
}

bool is_byte(const Type* type) {
  return type != nullptr && type->size == 1 && type->kind != Type::Kind::record;
}

class NativeKeyReader {
 public:
  explicit NativeKeyReader(const MemoryReader& memory) : memory_(memory) {}

  KeyText read(const Type& type, Address address, int depth) const {
    if (depth == deepest_key) return std::nullopt;
    if (type.kind == Type::Kind::number || type.kind == Type::Kind::character)
      return number(type, address);
    if (const auto* const text = std::get_if<form::Text>(&*type.form))
      return string(type, *text, address);
    if (const auto* const span = std::get_if<form::Span>(&*type.form)) {
      if (!is_byte(span->element)) return std::nullopt;
      const Address start = memory_.read_pointer(address + span->pointer);
      const Address end = memory_.read_pointer(address + span->end);
      return read_characters(memory_, start + span->header,
                             span->is_counted ? end.value() : end - start);
    }
    if (const auto* const array = std::get_if<form::Array>(&*type.form)) {
      if (array->element->kind != Type::Kind::character || type.is_rust) return std::nullopt;
      return read_c_string(memory_, address, array->count);
    }
    if (const auto* const pointer = std::get_if<form::Pointer>(&*type.form)) {
      const Address target = memory_.read_pointer(address + pointer->offset);
      return pointer->target->kind == Type::Kind::character
                 ? read_c_string(memory_, target, UINT64_MAX)
                 : fmt::format("{:#x}", target.value());
    }
    return std::holds_alternative<form::Record>(*type.form) ? record(type, address, depth)
                                                            : std::nullopt;
  }

 private:
  // A Type does not keep a number's encoding, but the languages fix the names of these.
  KeyText number(const Type& type, Address address) const {
    const Bytes bytes = memory_.read_bytes(address, type.size);
    if (bytes.size() != type.size || bytes.empty()) return std::nullopt;
    if (bytes.size() > sizeof(std::uint64_t))
      return fmt::format("0x{:02x}", fmt::join(bytes.rbegin(), bytes.rend(), ""));
    std::uint64_t value = 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    if (type.name == "double" || type.name == "f64")
      return fmt::to_string(std::bit_cast<double>(value));
    if (type.name == "float" || type.name == "f32")
      return fmt::to_string(std::bit_cast<float>(static_cast<std::uint32_t>(value)));
    if (type.is_rust ? !type.name.starts_with('i')
                     : type.name.find("unsigned") != std::string::npos)
      return fmt::to_string(value);
    const std::size_t spare = 64 - 8 * bytes.size();
    return fmt::to_string(static_cast<std::int64_t>(value << spare) >> spare);
  }

  KeyText string(const Type& type, const form::Text& form, Address address) const {
    if (!type.is_rust && !(*type.arguments).empty() && !is_byte((*type.arguments).front()))
      return std::nullopt;
    // libc++ keeps a short string in place, after a byte with twice its length.
    const std::uint8_t first = memory_.read<std::uint8_t>(address).value_or(0);
    if (form.is_flagged && first % 2 == 0) return read_characters(memory_, address + 1, first / 2);
    const Address start = memory_.read_pointer(address + form.pointer);
    const auto length = find_word_member(type, {"_M_string_length", "__size_", "len"});
    if (!length) return read_c_string(memory_, start, UINT64_MAX);
    return read_characters(memory_, start, memory_.read_pointer(address + *length).value());
  }

  // A view of characters, a wrapper of one value, or a few values.
  KeyText record(const Type& type, Address address, int depth) const {
    std::vector<const Field*> fields;
    for (const Field& field : type.fields) {
      const bool is_empty = field.type->kind == Type::Kind::record && field.type->fields.empty();
      if (!is_empty) fields.push_back(&field);
    }
    const auto start =
        find_word_member(type, {"_M_str", "__data_", "__data", "data_ptr"}, deepest_key);
    const auto length =
        find_word_member(type, {"_M_len", "__size_", "__size", "length"}, deepest_key);
    if (fields.size() == 2 && start && length) {
      const Field& data = *fields[fields[0]->offset == *start ? 0 : 1];
      if (!is_byte(*data.type->target)) return std::nullopt;
      return read_characters(memory_, memory_.read_pointer(address + *start),
                             memory_.read_pointer(address + *length).value());
    }
    if (fields.size() > most_key_parts) return std::nullopt;
    std::vector<KeyText> parts;
    parts.reserve(fields.size());
    for (const Field* const field : fields)
      parts.push_back(read(*field->type, address + field->offset, depth + 1));
    return parts.size() == 1 ? parts.front() : join_parts(parts);
  }

  const MemoryReader& memory_;
};

class PythonKeyReader {
 public:
  PythonKeyReader(const python::Interpreter& interpreter, const MemoryReader& memory)
      : interpreter_(interpreter), memory_(memory) {}

  KeyText read(Address object, int depth) const {
    const Address type = memory_.read_pointer(object + python::type_field);
    const auto is = [&](const char* name) { return type && type == interpreter_.address_of(name); };
    if (const auto text = strings_.text(memory_, object, longest_key + 1)) return cut_key(*text);
    if (is("PyLong_Type")) return integer(object);
    if (is("PyBool_Type")) return integer(object) == "0" ? "False" : "True";
    if (is("PyFloat_Type"))
      return fmt::to_string(memory_.read<double>(object + python::length_field).value_or(0));
    if (is("PyBytes_Type")) {
      const Bytes bytes = strings_.bytes(memory_, object, page_size);
      return cut_key({bytes.begin(), bytes.end()});
    }
    std::vector<KeyText> parts;
    for (const Address item : strings_.tuple(memory_, object, most_key_parts))
      parts.push_back(depth < 2 ? read(item, depth + 1) : std::nullopt);
    return join_parts(parts);
  }

 private:
  // Digits of 30 bits, the lowest first, follow their number and the sign. From 3.12 that word has
  // the sign in its two lowest bits, and the number above its third.
  KeyText integer(Address object) const {
    constexpr std::uint64_t most_digits = 16;
    constexpr int digit_bits = 30;
    const Address head = object + python::length_field;
    const std::uint64_t word = memory_.read<std::uint64_t>(head).value_or(0);
    const bool is_tagged = interpreter_.minor >= 12;
    const bool is_negative = is_tagged ? word % 4 == 2 : static_cast<std::int64_t>(word) < 0;
    const std::uint64_t count = is_tagged ? word >> 3 : is_negative ? -word : word;
    if (count > most_digits) return std::nullopt;
    std::string decimal = "0";  // The lowest digit first.
    for (std::uint64_t index = count; index > 0; --index) {
      std::uint64_t carry =
          memory_.read<std::uint32_t>(head + sizeof word + (index - 1) * 4).value_or(0);
      for (std::size_t place = 0; place < decimal.size() || carry != 0; ++place) {
        if (place == decimal.size()) decimal += '0';
        carry += static_cast<std::uint64_t>(decimal[place] - '0') << digit_bits;
        decimal[place] = static_cast<char>('0' + carry % 10);
        carry /= 10;
      }
    }
    return (is_negative ? "-" : "") + std::string(decimal.rbegin(), decimal.rend());
  }

  const python::Interpreter& interpreter_;
  const MemoryReader& memory_;
  const python::Strings strings_{interpreter_};
};

}  // namespace

std::optional<std::string> read_key(const ProcessImage& image, const MemoryReader& memory,
                                    ValuePlace key) {
  if (!key.address) return std::nullopt;
  if (key.type != nullptr) return NativeKeyReader(memory).read(*key.type, key.address, 0);
  return image.python ? PythonKeyReader(*image.python, memory).read(key.address, 0) : std::nullopt;
}

std::string read_c_string(const MemoryReader& memory, Address start, std::uint64_t room) {
  const Bytes bytes = memory.read_bytes(start, std::min<std::uint64_t>(room, longest_key + 1));
  return cut_key({bytes.begin(), std::ranges::find(bytes, 0)});
}

}  // namespace heapspy
