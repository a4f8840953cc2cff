#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "record/chunk.h"
#include "record/entries.h"

namespace heapspy {

// Writes down what a watch observes, as chunks.
class RecordingWriter final : public EventSink {
 public:
  using Send = std::function<void(std::string chunk)>;

  RecordingWriter(const Observations& observed, StreamId stream, Send send)
      : observed_(observed), stream_(stream), send_(std::move(send)) {}

  // Comes first, and after any event or chunk has been left out.
  void write_checkpoint();
  // The observations must have had the event already.
  void accept(Seconds time, const Event& event) override;
  // What is known apart from events.
  void write_status();
  void write_end();
  void flush();

  // True when a checkpoint would add little to the size. Reading goes on there after damage.
  bool is_checkpoint_due() const;
  std::uint64_t size() const { return size_; }

 private:
  void write(const Entry& entry);
  void write_new_code();
  void write_ledger();
  void send(std::string_view payload);

  const Observations& observed_;
  StreamId stream_;
  Send send_;
  std::string pending_;
  std::uint32_t sequence_ = 0;
  bool starts_checkpoint_ = false;
  std::uint64_t size_ = 0;
  std::uint64_t next_checkpoint_ = 0;

  // Since the checkpoint.
  struct Written {
    std::chrono::microseconds time{};
    std::size_t modules = 0;
    std::size_t functions = 0;
    std::size_t nodes = StackTree().nodes.size();
    std::size_t script_functions = 0;
    std::size_t script_frames = 0;
    std::set<std::uint32_t> script_names;
    std::size_t notes_hash = 0;
  };
  Written written_;
};

}  // namespace heapspy
