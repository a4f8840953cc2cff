#pragma once

#include <optional>

#include "control/console.h"
#include "record/recording_writer.h"
#include "record/send_queue.h"
#include "watch/live_process.h"

namespace heapspy {

// Records a watch. When the destination fails or falls behind, events are left out, and a
// checkpoint makes up for them once it is back.
class Recorder final : public EventSink {
 public:
  Recorder(LiveProcess& live, Destination& destination, Console& console);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() override { live_.listener = nullptr; }

  void accept(Seconds time, const Event& event) override;
  // A few times a second.
  void keep_up();
  // After the detach. Returns a notice if the end could not be delivered.
  std::optional<Notice> finish();

 private:
  void write_checkpoint();
  // Returns true if it has started afresh.
  bool resume_if_possible(const SendQueue::State& state);

  LiveProcess& live_;
  const Observations& observed_ = live_.observed;
  const Destination& destination_;
  Console& console_;
  SendQueue queue_;
  RecordingWriter writer_;
  std::size_t backlog_ = 0;
  std::size_t largest_backlog_ = 0;
  bool is_in_gap_ = false;
  bool has_told_of_gap_ = false;
  Deadline next_notice_{Seconds::zero()};
  Deadline next_status_{Seconds::zero()};
};

}  // namespace heapspy
