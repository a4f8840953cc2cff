#include "watch/size_polls.h"

#include <algorithm>
#include <utility>

namespace heapspy {
namespace {

constexpr std::uint64_t leap = 512 << 10;

}  // namespace

Deadline paced(Seconds shortest_wait, const std::function<void()>& measure) {
  const Seconds before = own_processor_time();
  measure();
  return Deadline(std::max(shortest_wait, (own_processor_time() - before) * 100));
}

Seconds SizePolls::period() const {
  return Seconds(is_racing_ ? 0.002 : 0.02);
}

std::optional<std::uint64_t> SizePolls::surge() const {
  const std::uint64_t size = live_.observed.memory.last.anonymous;
  // A few of an allocator's steps in a row are no reason to sample in another way.
  constexpr std::uint64_t least = 4 << 20;
  return surge_ && size >= surge_->from + least ? std::optional(size - surge_->from) : std::nullopt;
}

// A surge takes samples from quiet code, where rare leaks are. So a process that rises and falls
// all the time has them for a fifth of the time at most, unless it comes to a new height.
void SizePolls::follow_surge(Seconds now, std::uint64_t size_before, bool is_at_new_height) {
  constexpr double bytes_per_second = 10 << 20;
  constexpr Seconds pause_that_ends_one{0.25};
  constexpr Seconds head_start{3};
  const Seconds step = now - std::exchange(last_poll_, now);
  if (surge_) time_in_surges_ += step;
  const double rise =
      static_cast<double>(live_.observed.memory.last.anonymous) - static_cast<double>(size_before);
  // An allocator takes memory in steps, which says nothing of its pace.
  const bool is_quick =
      rise >= std::max(bytes_per_second * step.count(), is_racing_ ? 1.0 : leap / 2.0);
  if (is_quick && (is_at_new_height || time_in_surges_ < head_start + now / 5))
    surge_ = {surge_ ? surge_->from : size_before, now + pause_that_ends_one};
  if (surge_ && now > surge_->until) surge_.reset();
}

void SizePolls::poll(Seconds now) {
  constexpr Seconds page_period{0.05};
  const MemoryGauge& memory = live_.observed.memory;
  const std::uint64_t grown_before = memory.most_grown;
  const std::uint64_t size_before = memory.last.anonymous;
  live_.measure_size(now);
  follow_surge(now, size_before, memory.most_grown > grown_before);
  // At the quicker pace, each step is a tenth as long.
  is_racing_ = memory.most_grown - grown_before >= (is_racing_ ? leap / 10 : leap);
  next_size_ = Deadline(period() / 2);

  const bool has_outgrown_pages =
      memory.most_grown - grown_at_last_pages_ >= std::max(2 * leap, memory.most_grown / 32);
  if (!next_pages_.passed() && !(has_outgrown_pages && soonest_pages_.passed())) return;
  grown_at_last_pages_ = memory.most_grown;
  const Stopwatch measuring;
  next_pages_ = paced(page_period, [&] { live_.pages.measure(now); });
  soonest_pages_ = Deadline(measuring.elapsed() * 5);
}

}  // namespace heapspy
