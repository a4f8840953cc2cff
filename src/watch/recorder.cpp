#include "watch/recorder.h"

#include <fmt/format.h>
#include <cstdint>
#include <utility>

#include "base/random_seed.h"
#include "base/units.h"
#include "control/signals.h"

namespace heapspy {
namespace {

constexpr Seconds status_period{1};

}  // namespace

Recorder::Recorder(LiveProcess& live, Destination& destination, Console& console)
    : live_(live),
      destination_(destination),
      console_(console),
      queue_(destination),
      writer_(live.observed, StreamId{random_seed()},
              [this](std::string chunk) { backlog_ = queue_.send(std::move(chunk)); }) {
  write_checkpoint();
  live.listener = this;
}

void Recorder::write_checkpoint() {
  live_.up_to_date();
  writer_.write_checkpoint();
  // Under the budget, heapspy's own memory counts for more than a gap does.
  largest_backlog_ = backlog_ + (observed_.config.interval ? 32 << 20 : 512 << 10);
}

void Recorder::accept(Seconds time, const Event& event) {
  is_in_gap_ |= backlog_ > largest_backlog_;
  if (!is_in_gap_) writer_.accept(time, event);
}

bool Recorder::resume_if_possible(const SendQueue::State& state) {
  is_in_gap_ |= state.failure.has_value();
  if (!is_in_gap_) return false;
  if (!has_told_of_gap_ && next_notice_.passed()) {
    constexpr Seconds between_notices{60};
    console_.say(fmt::format("the recording to {} has a gap: {}", destination_.name(),
                             state.failure.value_or("it is taken too slowly")));
    has_told_of_gap_ = true;
    next_notice_ = Deadline(between_notices);
  }
  if (!state.can_resume || state.backlog > 0) return false;
  writer_.flush();
  queue_.resume();
  write_checkpoint();
  is_in_gap_ = false;
  return true;
}

void Recorder::keep_up() {
  const SendQueue::State state = queue_.state();
  if (state.is_closed) request_finish();
  if (resume_if_possible(state) || is_in_gap_) return;
  if (state.is_settled && std::exchange(has_told_of_gap_, false))
    console_.say("the recording goes on");
  if (writer_.is_checkpoint_due() && state.backlog == 0) {
    write_checkpoint();
  } else if (next_status_.passed() && state.backlog <= largest_backlog_) {
    next_status_ = Deadline(status_period);
    live_.up_to_date();
    writer_.write_status();
  }
  writer_.flush();
}

std::optional<Notice> Recorder::finish() {
  constexpr Seconds patience{20};
  live_.up_to_date();
  if (!is_in_gap_) writer_.write_end();
  int attempts_left = destination_.collector() ? 5 : 1;
  Deadline deadline(patience);
  const Deadline grace(Seconds(0.5));
  SendQueue::State state;
  console_.restart_progress();
  while (!deadline.passed() && !state.is_closed) {
    const std::uint64_t sent_before = state.sent;
    state = queue_.state();
    if (state.is_settled && !state.failure && !is_in_gap_) {
      console_.say(fmt::format("recorded {} in {} to {}",
                               format_count(observed_.event_count, "event"),
                               format_bytes(state.sent), destination_.name()));
      return std::nullopt;
    }
    if (state.failure && attempts_left == 0) break;
    if (resume_if_possible(state)) {
      --attempts_left;
      writer_.write_end();
    }
    if (state.sent != sent_before) deadline = Deadline(patience);
    // A Ctrl-C that gave up on the scan should not cost the recording its end.
    if (finish_is_requested() && grace.passed()) break;
    if (console_.wants_progress())
      console_.show_progress(
          fmt::format("waiting to send the rest to {}; Ctrl-C gives up", destination_.name()));
    nap(Seconds(0.005));
  }
  return worded({.kind = NoticeKind::recording_incomplete,
                 .subject = destination_.name(),
                 .cause = state.failure.value_or("it is taken too slowly")});
}

}  // namespace heapspy
