#include "record/recording.h"

#include <fmt/format.h>
#include <algorithm>
#include <utility>

#include "base/units.h"

namespace heapspy {

void Recording::add(const Chunk& chunk) {
  if (chunk.version != Chunk::format_version)
    throw BadEntry(
        fmt::format("it is a recording of format {}, which needs a later heapspy", chunk.version));
  if (is_full() || (!chunk.starts_checkpoint && !by_id_.contains(chunk.stream))) return;
  Stream*& known = by_id_[chunk.stream];
  if (known == nullptr) known = &streams_.emplace_back();
  Stream& stream = *known;
  // What was under way on a lost connection may come after what has replaced it.
  if (chunk.sequence < stream.next_sequence || stream.replay.has_ended()) return;

  stream.is_in_step =
      chunk.starts_checkpoint || (stream.is_in_step && chunk.sequence == stream.next_sequence);
  stream.next_sequence = chunk.sequence + 1;
  if (chunk.starts_checkpoint) {
    stream.unread.clear();
    stream.fault.clear();
  }
  if (stream.is_in_step) {
    read(stream, chunk.payload);
  } else if (stream.fault.empty()) {
    stream.fault = "a part is missing or fails its checksum";
  }
  weigh(stream);
}

void Recording::read(Stream& stream, std::string_view payload) {
  std::string_view rest = stream.unread += payload;
  try {
    while (std::optional<Entry> entry = take_entry(rest)) stream.replay.apply(std::move(*entry));
    stream.unread.erase(0, stream.unread.size() - rest.size());
  } catch (const BadEntry& error) {
    stream.fault = error.what();
    stream.is_in_step = false;
  }
}

void Recording::weigh(Stream& stream) {
  const std::uint64_t weight = stream.replay.weight() + stream.unread.capacity();
  weight_ += weight - std::exchange(stream.weight, weight);
}

std::vector<std::string> Recording::warnings_for(const Stream& stream) const {
  const Replay& replay = stream.replay;
  const Observations& seen = *replay.seen();
  std::vector<std::string> warnings;
  if (replay.gap_count() > 0) {
    std::vector<std::string> spans;
    spans.reserve(replay.gaps().size());
    for (const auto& [start, end] : replay.gaps())
      spans.push_back(fmt::format("from {} to {}", format_duration(start), format_duration(end)));
    warnings.push_back(
        fmt::format("The recording has {}, of {}: {}{}. Live blocks and totals were sent again "
                    "afterwards, and are right.{}",
                    format_count(static_cast<double>(replay.gap_count()), "gap"),
                    format_count(static_cast<double>(seen.events_in_gaps), "event"),
                    fmt::join(spans, ", "), spans.size() < replay.gap_count() ? ", ..." : "",
                    seen.lifetimes || seen.references
                        ? " Free stacks, the size table and references lack that time."
                        : ""));
  }
  const std::string time = format_duration(seen.watched);
  if (is_full()) {
    warnings.push_back(fmt::format(
        "The recording was read only as far as {}, where it reached the limit of {} of memory.",
        time, format_bytes(static_cast<double>(memory_limit_))));
  } else if (!stream.fault.empty()) {
    warnings.push_back(fmt::format(
        "The recording is damaged after {} ({}), so the report ends there.", time, stream.fault));
  } else if (!replay.has_ended()) {
    warnings.push_back(
        fmt::format("The recording is cut off after {}, before the end of the watch.", time));
  }
  return warnings;
}

std::vector<const Observations*> Recording::processes() {
  std::vector<const Observations*> all;
  for (const Stream& stream : streams_) {
    Observations* const seen = stream.replay.seen();
    if (seen == nullptr) continue;
    seen->recording_warnings = warnings_for(stream);
    all.push_back(seen);
  }
  return all;
}

bool Recording::is_empty() const {
  return std::ranges::none_of(streams_,
                              [](const Stream& stream) { return stream.replay.seen() != nullptr; });
}

bool Recording::has_ended(StreamId stream) const {
  const auto found = by_id_.find(stream);
  return found != by_id_.end() && found->second->replay.has_ended();
}

bool Recording::has_ended() const {
  return !is_empty() && std::ranges::all_of(streams_, [](const Stream& stream) {
    return stream.replay.has_ended();
  });
}

}  // namespace heapspy
