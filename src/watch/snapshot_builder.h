#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "attach/memory_map.h"
#include "probe/probe.h"
#include "scan/snapshot.h"
#include "target/target.h"

namespace heapspy {

// The code in which glibc changes its heap. Nowhere, if its functions have no symbols.
BadPlace find_heap_code(const LoadedModules& modules);

// Gathers what a scan needs: as little as possible while the threads are stopped, and the rest
// after.
class SnapshotBuilder {
 public:
  // `exiting` is a thread whose frames below that call no longer matter.
  SnapshotBuilder(Target& target, std::vector<MappingUsage> usage, BadPlace heap_code,
                  std::optional<ExitCall> exiting);

  void record_threads(std::span<const StoppedThread> threads);
  // For a clone, which lacks some mappings.
  void copy_what_is_not_inherited();

  // `source` is the target, still stopped, or its clone. Valid while both live.
  const Snapshot& build(const Process& source);

 private:
  class Memory final : public MemoryReader {
   public:
    std::size_t read_some(Address address, std::span<std::byte> into) const override;

    const Process* source = nullptr;
    std::map<Address, Bytes> copies_by_end;
  };

  void find_occupied(const Process& source);
  void find_globals();
  void examine_stack(Snapshot::Thread& thread, const Registers& registers);

  Target& target_;
  std::vector<MappingUsage> usage_;
  BadPlace heap_code_;
  std::optional<ExitCall> exiting_;
  std::vector<int> epoll_descriptors_;
  std::vector<Registers> registers_;
  std::vector<AddressRange> occupied_;
  Memory memory_;
  Snapshot snapshot_;
};

}  // namespace heapspy
