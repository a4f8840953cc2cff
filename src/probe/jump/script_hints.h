#pragma once

#include <span>
#include <vector>

#include <set>
#include "probe/jump/queue_reader.h"
#include "runtime/runtimes.h"
#include "target/target.h"

namespace heapspy {

// A sample's copies of its stack and of a runtime's threads, as memory.
class CopiedState final : public MemoryReader {
 public:
  explicit CopiedState(const Delivery& delivery);

  std::size_t read_some(Address address, std::span<std::byte> into) const override;

 private:
  std::vector<std::pair<Address, ByteView>> pieces_;
};

// Tells the stub about the target's runtimes: where their code is, how to copy their threads, and
// which words tell their lines apart.
class ScriptHints {
 public:
  ScriptHints(Target& target, stub::Shared& shared) : target_(target), shared_(shared) {}

  // Again whenever code has been loaded.
  void announce(const Runtimes& runtimes);
  void learn_threads(const Delivery& delivery, const RuntimeReading& reading);
  // True if the line now has a context of its own, and had none before.
  bool learn_position(const Delivery& delivery, Address position);

 private:
  Target& target_;
  stub::Shared& shared_;
  std::set<std::pair<std::uint64_t, Address>> separated_;
};

}  // namespace heapspy
