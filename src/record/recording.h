#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/chunk.h"
#include "record/replay.h"

namespace heapspy {

// What has been read or received of a recording, of one process or of several.
class Recording {
 public:
  static constexpr std::uint64_t usual_memory_limit = 4ULL << 30;

  explicit Recording(std::uint64_t memory_limit = usual_memory_limit)
      : memory_limit_(memory_limit) {}

  // Throws a BadEntry if the chunk is in a later format. Other faults become notices.
  void add(const Chunk& chunk);

  // In the order in which they began, each with notices of what it lacks.
  std::vector<const Observations*> processes();
  bool is_empty() const;
  bool has_ended() const;
  bool has_ended(StreamId stream) const;
  // It then takes no more.
  bool is_full() const { return weight_ > memory_limit_; }

 private:
  struct Stream {
    Replay replay;
    std::optional<std::uint32_t> next_sequence;
    bool is_in_step = false;  // If not, it waits for a checkpoint.
    std::string unread;
    std::string fault;
    std::uint64_t weight = 0;
  };

  void read(Stream& stream, std::string_view payload);
  void weigh(Stream& stream);
  std::vector<Notice> notices_for(const Stream& stream) const;

  std::uint64_t memory_limit_;
  std::uint64_t weight_ = 0;
  std::deque<Stream> streams_;
  std::map<StreamId, Stream*> by_id_;
};

}  // namespace heapspy
