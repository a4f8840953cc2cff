#include "python/code.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

namespace heapspy::python {
namespace {

// Six bits to a byte, the lowest first, with the sign in the lowest of all.
std::int64_t read_signed_number(ByteView bytes) {
  std::uint64_t number = 0;
  for (std::size_t index = 0; index < std::min<std::size_t>(bytes.size(), 6); ++index) {
    number |= std::uint64_t{bytes[index] & 63U} << 6 * index;
    if ((bytes[index] & 64) == 0) break;
  }
  const auto magnitude = static_cast<std::int64_t>(number >> 1);
  return (number & 1) != 0 ? -magnitude : magnitude;
}

}  // namespace

const CodeLayout& code_layout(int minor) {
  static constexpr std::array<CodeLayout, newest_minor - oldest_minor + 1> layouts = {{
      {40, 104, 112, 120, 56, 0, 0, 0, {72, 88, 80}},
      {72, 112, 128, 136, 24, 0, 0, 184, {96}},
      {68, 112, 128, 136, 24, 92, 0, 192, {96}},
      {68, 112, 128, 136, 24, 92, 152, 200, {96}},
      {68, 112, 128, 136, 24, 92, 152, 208, {96}},
      {68, 112, 128, 136, 24, 92, 152, 208, {96}},
  }};
  return layouts.at(minor - oldest_minor);
}

LineTable::LineTable(int minor, ByteView encoded, int first_line) {
  if (minor == 10) {
    decode_pairs(encoded, first_line);
  } else {
    decode_locations(encoded, first_line);
  }
}

// Each pair is a number of bytes of code, and a change of line.
void LineTable::decode_pairs(ByteView encoded, std::int64_t line) {
  constexpr int no_line = -128;
  for (std::size_t at = 0; at + 1 < encoded.size(); at += 2) {
    const int change = encoded[at + 1] < 128 ? encoded[at + 1] : encoded[at + 1] - 256;
    if (change != no_line) line += change;
    add(encoded[at] / 2, change != no_line ? line : 0);
  }
}

// Only an entry's first byte has its top bit set. It gives the entry's form and its length in code.
void LineTable::decode_locations(ByteView encoded, std::int64_t line) {
  constexpr int one_line = 10;  // This and the next two move on by 0, 1 and 2 lines.
  constexpr int no_columns = 13;
  constexpr int no_location = 15;
  for (std::size_t at = 0; at < encoded.size(); ++at) {
    if ((encoded[at] & 128) == 0) continue;
    const int form = encoded[at] >> 3 & 15;
    if (form >= one_line && form != no_location)
      line += form < no_columns ? form - one_line : read_signed_number(encoded.subspan(at + 1));
    add((encoded[at] & 7) + 1, form != no_location ? line : 0);
  }
}

void LineTable::add(std::uint64_t units, std::int64_t line) {
  const auto number =
      static_cast<int>(std::clamp<std::int64_t>(line, 0, std::numeric_limits<int>::max()));
  if (units == 0) return;
  if (stretches_.empty() || stretches_.back().line != number)
    stretches_.push_back({stretches_.empty() ? 0 : stretches_.back().end, number});
  stretches_.back().end += units;
}

std::optional<int> LineTable::line_at(std::uint64_t offset) const {
  const auto found = std::ranges::upper_bound(stretches_, offset, {}, &Stretch::end);
  return found != stretches_.end() ? std::optional(found->line) : std::nullopt;
}

int LineTable::last_line() const {
  return stretches_.empty() ? 0 : std::ranges::max(stretches_, {}, &Stretch::line).line;
}

CodeReader::CodeReader(const Interpreter& interpreter)
    : minor_(interpreter.minor),
      code_type_(interpreter.address_of("PyCode_Type")),
      strings_(interpreter) {}

std::optional<CodeHead> CodeReader::head(const MemoryReader& memory, Address code) const {
  const auto bytes = memory.read<std::array<std::uint8_t, 160>>(code);
  if (!bytes) return std::nullopt;
  const auto field = [&]<typename Plain>(std::size_t offset, Plain value) {
    std::memcpy(&value, &bytes->at(offset), sizeof value);
    return value;
  };
  // A freed block starts with nothing, or with a link to another that is close by.
  const Address references = field(0, Address());
  if (field(type_field, Address()) != code_type_ || !references ||
      references.align_down(16 << 10) == code.align_down(16 << 10))
    return std::nullopt;
  const CodeLayout& layout = code_layout(minor_);
  return CodeHead{.address = code,
                  .file = field(layout.file, Address()),
                  .name = field(layout.name, Address()),
                  .line_table = field(layout.line_table, Address()),
                  .constants = field(layout.constants, Address()),
                  .first_line = field(layout.first_line, 0),
                  .version = layout.version != 0 ? field(layout.version, std::uint32_t{}) : 0,
                  .is_compiled = layout.executors != 0 && field(layout.executors, Address())};
}

std::optional<Code> CodeReader::read(const MemoryReader& memory, const CodeHead& head) const {
  constexpr std::size_t longest_table = 4 << 20;
  auto file = strings_.text(memory, head.file);
  auto name = strings_.text(memory, head.name);
  if (!file || !name) return std::nullopt;
  return Code{std::move(*file),
              std::move(*name),
              {minor_, strings_.bytes(memory, head.line_table, longest_table), head.first_line}};
}

std::vector<std::string> CodeReader::variable_names(const MemoryReader& memory,
                                                    Address code) const {
  constexpr std::size_t most = 4096;
  std::vector<std::string> names;
  for (const std::uint8_t field : code_layout(minor_).variable_names) {
    if (field == 0) break;
    for (const Address name : strings_.tuple(memory, memory.read_pointer(code + field), most))
      names.push_back(strings_.text(memory, name).value_or("?"));
  }
  return names;
}

std::vector<Address> CodeReader::name_tuples(const MemoryReader& memory, Address code) const {
  const CodeLayout& layout = code_layout(minor_);
  std::vector<Address> tuples = {memory.read_pointer(code + layout.constants + word_size)};
  for (const std::uint8_t field : layout.variable_names) {
    if (field != 0) tuples.push_back(memory.read_pointer(code + field));
  }
  return tuples;
}

std::optional<std::uint64_t> CodeReader::offset_of(Address code, std::uint64_t position) const {
  const std::uint8_t bytecode = code_layout(minor_).bytecode;
  const std::int64_t offset =
      bytecode == 0 ? static_cast<std::int32_t>(position)
                    : static_cast<std::int64_t>(position - code.value() - bytecode) / 2;
  return offset >= 0 ? std::optional<std::uint64_t>(offset) : std::nullopt;
}

}  // namespace heapspy::python
