#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "attach/pause.h"
#include "attach/residency.h"
#include "scan/process_image.h"
#include "snapshot/module_data.h"
#include "target/target.h"

namespace heapspy {

// A live process, read through /proc. That makes no system call in it, and unlike process_vm_readv
// it pins no page, which would give a forked worker its own copy of those that it shares.
class LiveImage final : public ProcessImage {
 public:
  using WhileStopped = std::function<void(std::span<StoppedThread>)>;

  // The scan may be on another thread than the one that may use ptrace and the unwinder.
  struct Hooks {
    std::function<void()> check_in;  // Before each read. It may throw ScanAbandoned.
    std::function<void(const std::function<void()>&)> on_tracer_thread;
    std::function<void(const WhileStopped&)> pause;
    Seconds time_to_copy{};  // In each pause.
  };

  LiveImage(Target& target, Hooks hooks);

  // For a process that stays stopped. One whose thread pointer is `exiting` has called exit from
  // `caller`, and its frames below that no longer matter.
  void read_stopped(std::span<const StoppedThread> stopped, const BadPlace& heap_code,
                    Address exiting, const Registers& caller);

  std::size_t read_some(Address address, std::span<std::byte> into) const override;
  std::uint64_t read_unmapped_shared_pages(
      const std::function<void(Address, ByteView)>& visit) const override;
  ForkSharing read_fork_sharing() const override;
  void refresh() override;
  std::vector<Bytes> pause_and_copy(std::span<const AddressRange> ranges) override;
  bool has_vanished(Address page) const override;
  std::optional<std::uint64_t> sleep_mark() const override;

 private:
  Thread& add_thread(const StoppedThread& stopped, const Registers& registers);
  void copy_innermost_frames(Thread& thread) const;
  const Backtrace& examine_stack(Thread& thread, const Registers& registers);

  Target& target_;
  Hooks hooks_;
  Residency residency_;
  Globals data_;
  std::vector<MappingUsage> shared_;
  std::vector<MappingUsage> shared_since_fork_;
};

}  // namespace heapspy
