#include "python/dicts.h"

#include <algorithm>
#include <bit>

namespace heapspy::python {
namespace {

constexpr unsigned largest_table_bits = 34;
constexpr std::uint64_t hash_bytes = 8;
constexpr std::uint64_t entry_bytes = 16;

// Each index is as wide as the largest needs.
std::optional<DictTable> read_old_table(const MemoryReader& memory, Address keys) {
  struct Header {
    std::uint64_t references, size, lookup, usable, count;
  };
  const auto header = memory.read<Header>(keys);
  if (!header || !std::has_single_bit(header->size) || header->size >> largest_table_bits != 0 ||
      header->count > header->size)
    return std::nullopt;
  std::uint64_t width = 1;
  while (width < 8 && header->size >> 8 * width != 0) width *= 2;
  return DictTable{keys + sizeof(Header) + width * header->size + hash_bytes, header->count,
                   hash_bytes + entry_bytes};
}

}  // namespace

std::optional<DictTable> Dicts::table(const MemoryReader& memory, Address keys) const {
  if (layout_.has_old_keys) return read_old_table(memory, keys);
  struct Header {
    std::uint64_t references;
    std::uint8_t size_bits, index_bytes_bits;
    std::uint8_t kind;  // Only the first kind has keys that are not strs, and so needs hashes.
    std::uint64_t usable, count;
  };
  const auto header = memory.read<Header>(keys);
  if (!header || header->size_bits > largest_table_bits || header->kind > 2 ||
      header->index_bytes_bits > header->size_bits + 3 || header->count > 1ULL << header->size_bits)
    return std::nullopt;
  const std::uint64_t hash = header->kind == 0 ? hash_bytes : 0;
  return DictTable{keys + sizeof(Header) + (1ULL << header->index_bytes_bits) + hash, header->count,
                   hash + entry_bytes};
}

// Calls visit(name, value) until that returns false.
template <typename Visit>
void Dicts::for_each_name(const MemoryReader& memory, Address dict, const Visit& visit) const {
  constexpr std::uint64_t most_names = 1 << 16;
  const auto entries = table(memory, memory.read_pointer(dict + field::dict_keys));
  if (!entries) return;
  const Address values = memory.read_pointer(dict + field::dict_values);
  for (std::uint64_t index = 0; index < std::min(entries->count, most_names); ++index) {
    const Address key = entries->first_key + index * entries->stride;
    const Address value = memory.read_pointer(
        values ? values + layout_.values_header + index * word_size : key + word_size);
    auto name = value ? strings_.text(memory, memory.read_pointer(key)) : std::nullopt;
    if (name && !visit(std::move(*name), value)) return;
  }
}

std::vector<NamedValue> Dicts::names(const MemoryReader& memory, Address dict) const {
  std::vector<NamedValue> items;
  for_each_name(memory, dict, [&](std::string name, Address value) {
    items.push_back({std::move(name), value});
    return true;
  });
  return items;
}

Address Dicts::find(const MemoryReader& memory, Address dict, std::string_view name) const {
  Address found;
  for_each_name(memory, dict, [&](const std::string& key, Address value) {
    if (key == name) found = value;
    return !found;
  });
  return found;
}

}  // namespace heapspy::python
