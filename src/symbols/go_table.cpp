#include "symbols/go_table.h"

#include <algorithm>
#include <cstring>

namespace heapspy {
namespace {

// Layouts are those of pcHeader, moduledata, _func and inlinedCall in Go's runtime package.
constexpr std::uint32_t magic_of_1_18 = 0xfffffff0;
constexpr std::uint32_t magic_of_1_20 = 0xfffffff1;

struct GoHeader {
  std::uint32_t magic;
  std::uint16_t padding;
  std::uint8_t instruction_unit;
  std::uint8_t pointer_size;
  std::uint64_t function_count;
  std::uint64_t file_count;
  std::uint64_t unused;
  // From the header.
  std::uint64_t names;
  std::uint64_t units;
  std::uint64_t files;
  std::uint64_t values;
  std::uint64_t functions;
};

struct GoRecord {
  std::uint32_t start;
  std::uint32_t name;
  std::uint32_t arguments;
  std::uint32_t defer_return;
  // Tables of a value for each address.
  std::uint32_t frame_sizes;
  std::uint32_t files;
  std::uint32_t lines;
  std::uint32_t more_tables;
  std::uint32_t unit;
};

ByteView skip(ByteView bytes, std::uint64_t count) {
  return bytes.subspan(std::min<std::uint64_t>(count, bytes.size()));
}

// Zero if it is not all there.
template <typename Value>
Value load_at(ByteView bytes, std::uint64_t offset) {
  Value value{};
  if (const ByteView rest = skip(bytes, offset); rest.size() >= sizeof value)
    std::memcpy(&value, rest.data(), sizeof value);
  return value;
}

std::string_view string_at(ByteView bytes, std::uint64_t offset) {
  constexpr std::size_t longest = 4096;
  const ByteView rest = skip(bytes, offset);
  if (rest.empty()) return {};
  const auto* const text = reinterpret_cast<const char*>(rest.data());
  return {text, strnlen(text, std::min(rest.size(), longest))};
}

std::uint32_t take_varint(ByteView& bytes) {
  std::uint32_t value = 0;
  for (int shift = 0; shift < 32 && !bytes.empty(); shift += 7) {
    const std::uint32_t byte = bytes.front();
    bytes = bytes.subspan(1);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  return value;
}

// In a position-independent file the table is in a segment that the loader writes to.
ByteView initial_bytes_at(const ElfImage& image, std::uint64_t address) {
  for (const Segment& segment : image.segments()) {
    if (const std::uint64_t offset = address - segment.address; offset < segment.file_size)
      return image.file_bytes().subspan(segment.file_offset + offset, segment.file_size - offset);
  }
  return {};
}

}  // namespace

// Not every linker gives the table a section. The module's record starts with a pointer to it.
std::optional<GoTable> GoTable::open(const ElfImage& image) {
  auto section = image.section(".go.module");
  if (!section) section = image.section(".noptrdata");
  if (!section) return std::nullopt;
  constexpr std::size_t most_searched = 16 << 20;
  const ByteView bytes = section->bytes();
  for (std::size_t offset = 0; offset < std::min(bytes.size(), most_searched); offset += 8) {
    const std::uint64_t distance =
        load_at<std::uint64_t>(bytes, offset + 8) - load_at<std::uint64_t>(bytes, offset);
    // Its second word points to the names, which follow the header.
    if (distance < sizeof(GoHeader) || distance > 2 * sizeof(GoHeader)) continue;
    if (GoTable table; table.read(image, bytes.subspan(offset))) return table;
  }
  return std::nullopt;
}

bool GoTable::read(const ElfImage& image, ByteView module_data) {
  const auto word = [&](std::size_t index) {
    return load_at<std::uint64_t>(module_data, index * 8);
  };
  const ByteView table = initial_bytes_at(image, word(0));
  const auto header = load_at<GoHeader>(table, 0);
  if ((header.magic != magic_of_1_18 && header.magic != magic_of_1_20) ||
      header.pointer_size != 8 || word(1) != word(0) + header.names)
    return false;
  is_before_1_20_ = header.magic == magic_of_1_18;
  instruction_unit_ = header.instruction_unit;
  text_ = word(22);
  function_data_ = initial_bytes_at(image, word(is_before_1_20_ ? 38 : 40));
  names_ = skip(table, header.names);
  units_ = skip(table, header.units);
  files_ = skip(table, header.files);
  values_ = skip(table, header.values);
  functions_ = skip(table, header.functions);
  count_ = std::min<std::uint64_t>(header.function_count, functions_.size() / 8);
  return true;
}

// The list has a start and a record's offset for each function, and then the end of the last.
std::uint64_t GoTable::start_of(std::size_t number) const {
  return text_ + load_at<std::uint32_t>(functions_, number * 8);
}

GoTable::Function GoTable::function(std::size_t number) const {
  const ByteView record = skip(functions_, load_at<std::uint32_t>(functions_, number * 8 + 4));
  return {string_at(names_, load_at<GoRecord>(record, 0).name), start_of(number), record};
}

std::optional<GoTable::Function> GoTable::function_at(std::uint64_t address) const {
  if (count_ == 0 || address < start_of(0) || address >= start_of(count_)) return std::nullopt;
  std::size_t first = 0;
  for (std::size_t end = count_; end - first > 1;) {
    const std::size_t middle = first + (end - first) / 2;
    (start_of(middle) <= address ? first : end) = middle;
  }
  const Function found = function(first);
  // Go's own linker lists the C functions too, with nothing but their names.
  return load_at<GoRecord>(found.record, 0).lines != 0 ? std::optional(found) : std::nullopt;
}

std::vector<GoTable::Function> GoTable::functions_named(std::string_view name) const {
  // The runtime comes first in a program, and this is not worth a walk through all the rest.
  constexpr std::size_t most_searched = 16384;
  std::vector<Function> found;
  for (std::size_t number = 0; number < std::min(count_, most_searched); ++number) {
    if (const Function each = function(number); each.name == name) found.push_back(each);
  }
  return found;
}

// A table is pairs of varints: a change of the value, which starts at -1, and how far that holds.
std::optional<std::uint32_t> GoTable::value_at(const Function& function, std::uint32_t table,
                                               std::uint64_t address) const {
  constexpr int most_steps = 1 << 20;
  ByteView bytes = table != 0 ? skip(values_, table) : ByteView();
  std::uint32_t value = UINT32_MAX;
  std::uint64_t end = function.start;
  for (int step = 0; step < most_steps && !bytes.empty(); ++step) {
    const std::uint32_t change = take_varint(bytes);
    if (change == 0 && step > 0) break;
    value += change % 2 == 0 ? change / 2 : ~(change / 2);
    end += std::uint64_t{take_varint(bytes)} * instruction_unit_;
    if (address < end) return value <= INT32_MAX ? std::optional(value) : std::nullopt;
  }
  return std::nullopt;
}

// The entry's last fields, which start with the callee's name and the place of the call.
ByteView GoTable::inlined_call_at(const Function& function, std::uint64_t address) const {
  constexpr std::uint64_t table_number = 2;
  constexpr std::uint64_t data_number = 3;
  const std::uint64_t fixed_size = is_before_1_20_ ? 40 : 44;
  const std::uint64_t tables = load_at<GoRecord>(function.record, 0).more_tables;
  if (tables <= table_number ||
      load_at<std::uint8_t>(function.record, fixed_size - 1) <= data_number)
    return {};
  const auto offset_number = [&](std::uint64_t number) {
    return load_at<std::uint32_t>(function.record, fixed_size + 4 * number);
  };
  const auto index = value_at(function, offset_number(table_number), address);
  if (!index) return {};
  const ByteView calls = skip(function_data_, offset_number(tables + data_number));
  return skip(calls, is_before_1_20_ ? *index * 20ULL + 12 : *index * 16ULL + 4);
}

std::vector<SourceFrame> GoTable::frames_at(std::uint64_t address) const {
  constexpr std::size_t deepest = 64;
  const std::optional<Function> function = function_at(address);
  if (!function) return {};
  const auto record = load_at<GoRecord>(function->record, 0);
  std::vector<SourceFrame> frames;
  do {
    SourceFrame& frame = frames.emplace_back();
    if (const auto file = value_at(*function, record.files, address))
      frame.file = string_at(files_, load_at<std::uint32_t>(units_, (record.unit + *file) * 4ULL));
    frame.line = static_cast<int>(value_at(*function, record.lines, address).value_or(0));
    const ByteView call =
        frames.size() < deepest ? inlined_call_at(*function, address) : ByteView();
    frame.inlined = !call.empty();
    frame.symbol =
        frame.inlined ? string_at(names_, load_at<std::uint32_t>(call, 0)) : function->name;
    address = function->start + load_at<std::uint32_t>(call, 4);
  } while (frames.back().inlined);
  return frames;
}

}  // namespace heapspy
