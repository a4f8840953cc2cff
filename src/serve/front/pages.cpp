#include "pages.h"

#include <algorithm>

#include "base/ids.h"

namespace heapspy {

const Message* Pages::find(const Route& route, Seconds age) {
  constexpr Seconds freshness{1};
  constexpr Seconds time_to_draw{3};
  if (route.edition == Edition::last && !are_final_) return nullptr;
  Kept& kept = kept_[route.content];
  const bool is_recent = route.edition == Edition::recent;
  if (kept.answer &&
      (are_final_ || kept.age.elapsed() <= age + (is_recent ? freshness : Seconds::zero()))) {
    if (!are_final_ && route.edition == Edition::next) follower_due_ = Deadline(time_to_draw);
    return &*kept.answer;
  }
  // Pages that are left open take a tenth of a processor at most.
  const bool is_due =
      is_recent || !kept.answer || kept.age.elapsed() >= std::max(freshness, kept.took * 9);
  if (is_due && !kept.asking && channel_.send(Message::Kind::request, {}, raw(route.content)))
    kept.asking.emplace();
  return nullptr;
}

void Pages::receive() {
  while (auto message = channel_.receive()) {
    if (message->kind == Message::Kind::finish) {
      are_final_ = true;
      kept_.clear();
      continue;
    }
    Kept& kept = kept_[Content{message->topic}];
    kept = {.answer = std::move(message), .took = kept.asking.value_or(Stopwatch()).elapsed()};
  }
}

}  // namespace heapspy
