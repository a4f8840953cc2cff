#include "runtime/cpython/code_cache.h"

#include <utility>

namespace heapspy::python {

void CodeCache::check(const MemoryReader& memory, Address code, Entry& entry) {
  // Longer than a sample waits in the queue.
  constexpr Seconds doubt{0.25};
  const bool is_new = std::exchange(entry.batch, batch_) == 0;
  const auto head = reader_.head(memory, code);
  if (head == entry.head) return;
  entry = {.head = head, .batch = batch_};
  if (!is_new) entry.doubted_until.emplace(doubt);
  auto read = head ? reader_.read(memory, *head) : std::nullopt;
  if (!head || !read) return;
  has_read_any_ = true;
  has_seen_jit_ = has_seen_jit_ || head->is_compiled;
  entry.lines = std::move(read->lines);
  // Two functions on one line differ in their last line, or are as good as one.
  const bool is_module = read->name == "<module>";
  entry.function = frames_.intern(
      {"python", std::move(read->file), is_module ? 0 : head->first_line, entry.lines.last_line()});
  if (entry.function) frames_.name(*entry.function, std::move(read->name));
}

std::optional<std::uint32_t> CodeCache::intern(const MemoryReader& memory, const Frame& frame,
                                               Age age) {
  constexpr std::size_t most_entries = 200'000;
  if (entries_.size() >= most_entries) entries_.clear();
  Entry& entry = entries_[frame.code];
  if (age == Age::alive_now) entry = {};
  if (entry.batch == 0 || (age == Age::any && entry.batch != batch_))
    check(memory, frame.code, entry);
  if (entry.head && entry.function && (!entry.doubted_until || entry.doubted_until->passed())) {
    if (const auto known = entry.frames.find(frame.position); known != entry.frames.end())
      return known->second;
    const auto offset = reader_.offset_of(frame.code, frame.position);
    if (const auto line = offset ? entry.lines.line_at(*offset) : entry.head->first_line) {
      const auto index = frames_.intern(ScriptFrames::Frame{*entry.function, *line});
      if (index && offset) entry.frames[frame.position] = *index;
      return index;
    }
  }
  const auto unknown = frames_.intern({.language = "python"});
  if (!unknown) return std::nullopt;
  frames_.name(*unknown, "<short-lived code>");
  return frames_.intern(ScriptFrames::Frame{*unknown});
}

}  // namespace heapspy::python
