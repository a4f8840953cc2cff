#include "record/recording.h"

#include <fmt/format.h>
#include <algorithm>
#include <utility>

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

std::vector<Notice> Recording::notices_for(const Stream& stream) const {
  using enum NoticeKind;
  std::vector<Notice> notices;
  if (stream.replay.gaps().count > 0) notices.push_back(stream.replay.gaps());
  const double time = stream.replay.observed()->watched.count();
  if (is_full()) {
    notices.push_back({.kind = recording_too_large, .bytes = memory_limit_, .seconds = time});
  } else if (!stream.fault.empty()) {
    notices.push_back({.kind = recording_damaged, .cause = stream.fault, .seconds = time});
  } else if (!stream.replay.has_ended()) {
    notices.push_back({.kind = recording_cut_off, .seconds = time});
  }
  return notices;
}

std::vector<const Observations*> Recording::processes() {
  std::vector<const Observations*> all;
  for (const Stream& stream : streams_) {
    Observations* const observed = stream.replay.observed();
    if (observed == nullptr) continue;
    observed->recording_notices = notices_for(stream);
    all.push_back(observed);
  }
  return all;
}

bool Recording::is_empty() const {
  return std::ranges::none_of(
      streams_, [](const Stream& stream) { return stream.replay.observed() != nullptr; });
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
