#include "record/chunk.h"

#include <zlib.h>
#include <algorithm>

namespace heapspy {
namespace {

constexpr std::size_t checksum_offset = 20;

template <typename Number>
void append_little_endian(std::string& bytes, Number number) {
  for (std::size_t index = 0; index < sizeof number; ++index)
    bytes += static_cast<char>(number >> (8 * index));
}

template <typename Number>
Number little_endian_at(std::string_view bytes, std::size_t offset) {
  std::uint64_t number = 0;
  for (std::size_t left = sizeof(Number); left > 0; --left)
    number = number << 8 | static_cast<std::uint8_t>(bytes[offset + left - 1]);
  return static_cast<Number>(number);
}

std::uint32_t checksum_of(std::string_view header, std::string_view payload) {
  uLong sum = 0;
  for (const std::string_view part : {header.substr(0, checksum_offset), payload}) {
    if (!part.empty()) sum = crc32_z(sum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  return static_cast<std::uint32_t>(sum);
}

}  // namespace

std::string Chunk::bytes() const {
  std::string all(magic);
  all.reserve(header_size + payload.size());
  append_little_endian(all, version);
  append_little_endian(all, static_cast<std::uint8_t>(starts_checkpoint));
  append_little_endian(all, static_cast<std::uint16_t>(payload.size()));
  append_little_endian(all, static_cast<std::uint64_t>(stream));
  append_little_endian(all, sequence);
  append_little_endian(all, checksum_of(all, payload));
  return all += payload;
}

void ChunkFinder::feed(std::string_view bytes, const std::function<void(const Chunk&)>& take) {
  pending_ += bytes;
  search(false, take);
}

void ChunkFinder::finish(const std::function<void(const Chunk&)>& take) {
  search(true, take);
}

void ChunkFinder::search(bool is_final, const std::function<void(const Chunk&)>& take) {
  std::string_view rest = pending_;
  while (rest.size() >= Chunk::header_size) {
    const std::size_t size = Chunk::header_size + little_endian_at<std::uint16_t>(rest, 6);
    const bool is_header = rest.starts_with(Chunk::magic) && size <= Chunk::largest_size;
    if (is_header && rest.size() < size && !is_final) break;
    const std::string_view payload = rest.substr(0, size).substr(Chunk::header_size);
    if (!is_header || rest.size() < size ||
        little_endian_at<std::uint32_t>(rest, checksum_offset) != checksum_of(rest, payload)) {
      const std::size_t next = std::min(rest.find(Chunk::magic.front(), 1), rest.size());
      rest.remove_prefix(next);
      skipped_ += next;
      continue;
    }
    take({.stream = little_endian_at<StreamId>(rest, 8),
          .sequence = little_endian_at<std::uint32_t>(rest, 16),
          .starts_checkpoint = (rest[5] & 1) != 0,
          .payload = payload,
          .version = little_endian_at<std::uint8_t>(rest, 4)});
    rest.remove_prefix(size);
    skipped_ = 0;
  }
  pending_.erase(0, pending_.size() - rest.size());
}

}  // namespace heapspy
