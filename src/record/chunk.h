#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace heapspy {

// A recording is a row of chunks, each of which can be found and checked by itself.
// docs/recording.proto has the layout.

// Tells one watch of one process from every other.
enum class StreamId : std::uint64_t {};

struct Chunk {
  static constexpr std::string_view magic = "\x89HSR";
  static constexpr std::uint8_t format_version = 1;
  static constexpr std::size_t header_size = 24;
  // A pipe takes this much in one piece, so several watchers can share one.
  static constexpr std::size_t largest_size = 4096;
  static constexpr std::size_t largest_payload = largest_size - header_size;

  StreamId stream{};
  std::uint32_t sequence = 0;
  bool starts_checkpoint = false;
  std::string_view payload;
  std::uint8_t version = format_version;

  std::string bytes() const;
};

// Finds the whole chunks in bytes that come piece by piece, and passes over all else.
class ChunkFinder {
 public:
  void feed(std::string_view bytes, const std::function<void(const Chunk&)>& take);
  // At the end of the input, where a header that promises more may hide whole chunks.
  void finish(const std::function<void(const Chunk&)>& take);

  std::uint64_t bytes_since_chunk() const { return skipped_; }

 private:
  void search(bool is_final, const std::function<void(const Chunk&)>& take);

  std::string pending_;
  std::uint64_t skipped_ = 0;
};

}  // namespace heapspy
