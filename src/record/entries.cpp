#include "record/entries.h"

#include <cmath>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

#include "record/entry_fields.h"

namespace heapspy {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::pbf_writer;

template <typename Value>
concept IsMessage = requires(Value value) { recorded_fields(value); };
template <typename Value>
concept IsOptional = requires(Value value) { value.has_value(); };
template <typename Value>
concept IsText = std::same_as<Value, std::string> || std::same_as<Value, Bytes>;
template <typename Value>
concept IsList = std::ranges::range<Value> && !IsText<Value>;

template <typename Value>
void write_field(pbf_writer& out, std::uint32_t number, const Value& value);

// A number or text that has its usual value is left out.
template <typename Value>
void write_unless_usual(pbf_writer& out, RecordedField<const Value> field, const Value& usual) {
  if constexpr (!IsMessage<Value> && !IsOptional<Value> && !IsList<Value>) {
    if (field.value == usual) return;
  }
  write_field(out, field.number, field.value);
}

template <typename Value, std::size_t... Positions>
void write_fields(pbf_writer& out, const Value& value, std::index_sequence<Positions...> /*all*/) {
  [[maybe_unused]] static const Value usual{};
  [[maybe_unused]] const auto fields = recorded_fields(value);
  (write_unless_usual(out, std::get<Positions>(fields),
                      std::get<Positions>(recorded_fields(usual)).value),
   ...);
}

template <typename Value>
void write_field(pbf_writer& out, std::uint32_t number, const Value& value) {
  if constexpr (IsMessage<Value>) {
    // A nested writer would drop an empty message.
    std::string bytes;
    pbf_writer message(bytes);
    write_fields(message, value,
                 std::make_index_sequence<std::tuple_size_v<decltype(recorded_fields(value))>>());
    out.add_message(number, bytes);
  } else if constexpr (IsOptional<Value>) {
    if (value) write_field(out, number, *value);
  } else if constexpr (IsList<Value>) {
    for (const auto& item : value) write_field(out, number, item);
  } else if constexpr (IsText<Value>) {
    out.add_bytes(number, std::string(value.begin(), value.end()));
  } else if constexpr (std::same_as<Value, Address>) {
    out.add_uint64(number, value.value());
  } else if constexpr (std::same_as<Value, Seconds>) {
    out.add_double(number, value.count());
  } else if constexpr (std::same_as<Value, NoticeKind>) {
    out.add_string(number, std::string(name_of(value)));
  } else if constexpr (std::is_enum_v<Value>) {
    write_field(out, number, raw(value));
  } else if constexpr (std::same_as<Value, double>) {
    out.add_double(number, value);
  } else if constexpr (std::same_as<Value, float>) {
    out.add_float(number, value);
  } else if constexpr (std::is_signed_v<Value>) {
    out.add_sint64(number, value);
  } else {
    out.add_uint64(number, value);
  }
}

// Reads one entry, with every number in its type's range.
class EntryReader {
 public:
  template <typename Value>
  void read(pbf_reader& in, Value& value) {
    if constexpr (IsMessage<Value>) {
      read_message(as(in, pbf_wire_type::length_delimited).get_message(), value);
    } else if constexpr (IsOptional<Value>) {
      value = read_new<typename Value::value_type>(in);
    } else if constexpr (IsText<Value>) {
      const protozero::data_view bytes = as(in, pbf_wire_type::length_delimited).get_view();
      value.assign(bytes.data(), bytes.data() + bytes.size());
    } else if constexpr (std::same_as<Value, Address>) {
      value = Address(read_new<std::uint64_t>(in));
    } else if constexpr (std::same_as<Value, Seconds>) {
      constexpr double longest = 1e9;
      value = Seconds(read_new<double>(in));
      require(std::abs(value.count()) <= longest);
    } else if constexpr (std::same_as<Value, NoticeKind>) {
      value = notice_kind_named(read_new<std::string>(in));
    } else if constexpr (std::is_enum_v<Value>) {
      value = Value{read_new<std::underlying_type_t<Value>>(in)};
    } else {
      read_number(in, value);
    }
  }

  template <typename Value>
  Value read_new(pbf_reader& in) {
    Value value{};
    read(in, value);
    return value;
  }

 private:
  static void require(bool condition) {
    if (!condition) throw BadEntry("a field is out of range");
  }

  static pbf_reader& as(pbf_reader& in, pbf_wire_type type) {
    if (in.wire_type() != type) throw BadEntry("a field has the wrong type");
    return in;
  }

  template <typename Number>
  static void read_number(pbf_reader& in, Number& number) {
    const auto narrow = [&](auto wide) {
      number = static_cast<Number>(wide);
      require(static_cast<decltype(wide)>(number) == wide);
    };
    if constexpr (std::same_as<Number, double>) {
      number = as(in, pbf_wire_type::fixed64).get_double();
    } else if constexpr (std::same_as<Number, float>) {
      number = as(in, pbf_wire_type::fixed32).get_float();
    } else if constexpr (std::is_signed_v<Number>) {
      narrow(as(in, pbf_wire_type::varint).get_sint64());
    } else {
      narrow(as(in, pbf_wire_type::varint).get_uint64());
    }
    if constexpr (std::is_floating_point_v<Number>) require(std::isfinite(number));
  }

  template <typename Value>
  void read_message(pbf_reader in, Value& value) {
    std::size_t array_position = 0;  // No message has two arrays.
    while (in.next()) {
      const bool is_known = std::apply(
          [&](auto... fields) {
            return ((fields.number == in.tag() &&
                     (read_member(in, fields.value, array_position), true)) ||
                    ...);
          },
          recorded_fields(value));
      if (!is_known) in.skip();
    }
  }

  template <typename Value>
  void read_member(pbf_reader& in, Value& value, std::size_t& array_position) {
    if constexpr (!IsList<Value>) {
      read(in, value);
    } else if constexpr (requires { std::tuple_size<Value>::value; }) {
      require(array_position < value.size());
      read(in, value[array_position++]);
    } else {
      // Two bytes can stand for a large item.
      item_bytes_ += sizeof(typename Value::value_type);
      require(item_bytes_ <= 4 * largest_entry);
      if constexpr (requires { typename Value::mapped_type; }) {
        value.insert(
            read_new<std::pair<typename Value::key_type, typename Value::mapped_type>>(in));
      } else {
        value.push_back(read_new<typename Value::value_type>(in));
      }
    }
  }

  std::size_t item_bytes_ = 0;
};

template <std::size_t... Kinds>
std::optional<Entry> read_entry(pbf_reader in, std::index_sequence<Kinds...> /*all*/) {
  std::optional<Entry> entry;
  ((in.tag() == Entries::numbers[Kinds] &&
    (entry.emplace(EntryReader().read_new<std::variant_alternative_t<Kinds, Entry>>(in)), true)) ||
   ...);
  return entry;
}

// Returns false if the bytes end first.
bool skip_entry(pbf_reader& in) {
  try {
    in.skip();
    return true;
  } catch (const protozero::end_of_buffer_exception&) {
    return false;
  }
}

}  // namespace

void append_entry(std::string& bytes, const Entry& entry) {
  pbf_writer out(bytes);
  std::visit([&](const auto& kind) { write_field(out, Entries::numbers.at(entry.index()), kind); },
             entry);
}

std::optional<Entry> take_entry(std::string_view& bytes) {
  try {
    // No entry is shorter than two bytes, and no tag is longer.
    while (bytes.size() >= 2) {
      pbf_reader in(bytes.data(), bytes.size());
      in.next();
      pbf_reader rest = in;
      if (!skip_entry(rest)) break;
      bytes.remove_prefix(bytes.size() - rest.length());
      // One from a later release is passed over.
      if (auto entry = read_entry(in, std::make_index_sequence<std::variant_size_v<Entry>>()))
        return entry;
    }
  } catch (const protozero::exception&) {
    throw BadEntry("an entry is malformed");
  }
  if (bytes.size() > largest_entry) throw BadEntry("an entry is larger than 64 MiB");
  return std::nullopt;
}

}  // namespace heapspy
