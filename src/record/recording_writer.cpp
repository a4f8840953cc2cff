#include "record/recording_writer.h"

#include <algorithm>
#include <variant>

namespace heapspy {

void RecordingWriter::send(std::string_view payload) {
  size_ += Chunk::header_size + payload.size();
  send_(Chunk{stream_, sequence_++, std::exchange(starts_checkpoint_, false), payload}.bytes());
}

void RecordingWriter::write(const Entry& entry) {
  append_entry(pending_, entry);
  std::string_view rest = pending_;
  for (; rest.size() >= Chunk::largest_payload; rest.remove_prefix(Chunk::largest_payload))
    send(rest.substr(0, Chunk::largest_payload));
  pending_.erase(0, pending_.size() - rest.size());
}

void RecordingWriter::flush() {
  if (!pending_.empty()) send(pending_);
  pending_.clear();
}

void RecordingWriter::write_new_code() {
  const auto write_new = [this](const auto& table, std::size_t& written) {
    while (written < table.size()) write(table[written++]);
  };
  write_new(observed_.modules, written_.modules);
  write_new(observed_.functions, written_.functions);
  write_new(observed_.script_frames.functions(), written_.script_functions);
  write_new(observed_.script_frames.frames(), written_.script_frames);
  write_new(observed_.stacks.nodes, written_.nodes);
}

void RecordingWriter::accept(Seconds time, const Event& event) {
  write_new_code();
  const auto now = std::chrono::round<std::chrono::microseconds>(time);
  if (now != written_.time) write(TimeStep{(now - std::exchange(written_.time, now)).count()});
  std::visit([this](const auto& kind) { write(kind); }, event);
}

void RecordingWriter::write_status() {
  write_new_code();
  for (const auto& [function, name] : observed_.script_frames.names()) {
    if (written_.script_names.insert(function).second) write(ScriptFunctionName{function, name});
  }
  UnloadedModules unloaded;
  for (std::uint32_t index = 0; index < observed_.modules.size(); ++index) {
    if (!observed_.modules[index].is_loaded) unloaded.modules.push_back(ModuleId{index + 1});
  }
  std::string notes;
  append_entry(notes, unloaded);
  append_entry(notes, static_cast<const WatchNotes&>(observed_));
  if (const std::size_t hash = std::hash<std::string>()(notes);
      std::exchange(written_.notes_hash, hash) != hash)
    pending_ += notes;
  write(static_cast<const WatchStatus&>(observed_));
}

void RecordingWriter::write_ledger() {
  for (const Ledger::Site& site : observed_.ledger.sites()) {
    write(SiteSoFar{site.stack, site.is_mapping, site.allocated, site.unknown_bytes,
                    site.history.state(), site.first_seen, site.collector, site.collector_changes,
                    site.smallest, site.largest});
  }
  observed_.ledger.for_each_block(
      [this](Address address, const Block& block) { write(PlacedBlock{address, block}); });
  for (const auto& [collector, collections] : observed_.ledger.collections())
    write(CollectorSoFar{collector, collections.horizon, collections.count});
}

void RecordingWriter::write_checkpoint() {
  flush();
  const std::uint64_t start = size_;
  starts_checkpoint_ = true;
  written_ = {};
  write(CheckpointBegan{observed_.config, observed_.event_count});
  write_new_code();
  write_ledger();
  const MemoryGauge& memory = observed_.memory;
  write(CheckpointEnded{memory.first, memory.last, memory.most_grown, memory.anonymous.state(),
                        memory.address_space.state(), observed_.watched,
                        observed_.ledger.peak_log().settled()});
  write_status();
  flush();

  constexpr std::uint64_t closest = 1 << 20;
  next_checkpoint_ = size_ + std::max(closest, 50 * (size_ - start));
}

bool RecordingWriter::is_checkpoint_due() const {
  return size_ >= next_checkpoint_;
}

void RecordingWriter::write_end() {
  write_status();
  write(WatchEnded{});
  flush();
}

}  // namespace heapspy
