#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "probe/call_reporter.h"
#include "probe/jump/queue_reader.h"
#include "runtime/runtimes.h"
#include "target/target.h"

namespace heapspy {

// A sample's copies of its stack and of a runtime's threads, as memory.
class CopiedState final : public MemoryReader {
 public:
  explicit CopiedState(const Delivery& delivery);

  std::size_t read_some(Address address, std::span<std::byte> into) const override;
  // Null if there is none.
  Address first_thread() const { return pieces_.size() > 1 ? pieces_[1].first : Address(); }

 private:
  std::vector<std::pair<Address, ByteView>> pieces_;
};

// Tells the stub about the target's runtimes: where their code is, how to copy their threads, and
// which words tell their lines apart.
class ScriptHints final : public CodeLog {
 public:
  ScriptHints(Target& target, stub::Shared& shared) : target_(target), shared_(shared) {}

  // Again whenever code has been loaded.
  void announce(const Runtimes& runtimes);
  void learn_threads(const Delivery& delivery, const RuntimeReading& reading);
  // True if the line now has a context of its own, and had none before.
  bool learn_position(const Delivery& delivery, Address position);
  // After that, lets later samples from the same place be brief.
  void learn_line(const Delivery& delivery, const Callers& callers);
  // For a brief sample: its frames up to the script's line. Valid until the next call.
  const Callers* recall_line(std::uint64_t line);
  bool take_if_unread(Address code) override;

 private:
  struct Line {
    std::vector<Address> frames;
    Address collector;
  };

  Target& target_;
  stub::Shared& shared_;
  std::set<std::pair<std::uint64_t, Address>> separated_;
  std::map<std::uint64_t, Line> lines_;
  Backtrace brief_trace_;
  Callers brief_callers_;
};

}  // namespace heapspy
