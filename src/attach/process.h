#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "attach/memory_map.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/ids.h"
#include "base/memory_reader.h"
#include "base/process_figures.h"

namespace heapspy {

class Follower;

// One address space of a running process. Reads and writes go through a descriptor that is bound
// to that address space, so they cannot reach a new program after an exec, or a reused pid.
class Process final : public MemoryReader {
 public:
  // Throws a TargetError with the cause and the remedy.
  explicit Process(Pid pid, Follower* follower = nullptr);

  Pid pid() const { return pid_; }
  // Null unless the process stays traced between pauses.
  Follower* follower() const { return follower_; }
  std::uint64_t start_time() const { return start_time_; }
  Descriptor open_root() const;
  MemoryMap memory_map() const { return read_memory_map(pid_); }
  std::optional<MemoryUsage> memory_usage() const;
  // The time that all its threads have run.
  std::optional<Seconds> processor_time() const;
  Address main_stack_top() const { return main_stack_top_; }

  // Whether its resource limits leave room for one more descriptor, and for a mapping.
  bool can_open_descriptor() const;
  bool can_map(std::uint64_t size) const;

  // Whether the processor checks its returns against a copy of the stack, or is about to.
  bool has_shadow_stack() const;

  bool is_gone() const;
  // Empty while the address space lives.
  std::optional<ProcessEnd> end() const;
  // The signal that has ended it, or 0 if it has exited by itself. Empty if it lives, or that is
  // not known: once its parent has collected it, only Linux 6.15 and later tell.
  std::optional<int> ending_signal() const;
  // Empty unless one is known to have ended it.
  std::optional<int> fatal_signal() const;

  std::size_t read_some(Address address, std::span<std::byte> into) const override;
  // For data. Code is written through a StoppedThread.
  bool try_write(Address address, ByteView bytes) const;
  void write(Address address, ByteView bytes) const;

  // The file that is mapped, which may no longer be the one that its path names.
  Descriptor open_mapped_file(const Mapping& mapping) const;

 private:
  Tid live_thread() const;

  Pid pid_;
  Follower* follower_;
  std::uint64_t start_time_ = 0;
  Address main_stack_top_;
  Descriptor memory_;
  Descriptor handle_;  // A pidfd, if the kernel has them.
};

}  // namespace heapspy
