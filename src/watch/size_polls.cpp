#include "watch/size_polls.h"

#include <algorithm>

namespace heapspy {

Deadline paced(Seconds shortest_wait, const std::function<void()>& measure) {
  const Seconds before = own_processor_time();
  measure();
  return Deadline(std::max(shortest_wait, (own_processor_time() - before) * 100));
}

Seconds SizePolls::period() const {
  return Seconds(is_racing_ ? 0.002 : 0.02);
}

void SizePolls::poll(Seconds now) {
  constexpr std::uint64_t leap = 512 << 10;
  constexpr Seconds page_period{0.05};
  const MemoryGauge& memory = live_.observed.memory;
  const std::uint64_t grown_before = memory.most_grown;
  live_.measure_size(now);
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
