#pragma once

#include <span>
#include <vector>

#include "probe/jump/queue_reader.h"
#include "probe/target.h"
#include "runtime/runtimes.h"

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
  void learn(const Delivery& delivery, const RuntimeReading& reading);

 private:
  Target& target_;
  stub::Shared& shared_;
  bool has_tried_copying_ = false;
};

}  // namespace heapspy
