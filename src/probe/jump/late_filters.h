#pragma once

#include <cstdint>
#include <optional>

#include "probe/jump/install.h"
#include "target/target.h"

namespace heapspy {

// heapspy's side of a process that restricts itself while it is watched: it tries each new seccomp
// filter, and only then lets the stub make system calls again.
class LateFilters {
 public:
  // Right after the stub has been installed, and before it is armed. It starts silent unless the
  // filters so far let it wait.
  LateFilters(Target& target, const InstalledStub& stub);

  // May pause the process. Throws a TargetError if the stub has had to stand down for good.
  void check();

  // A silent stub cannot wake heapspy, and spins where it would sleep.
  bool is_stub_silent() const { return !stub::may_call_kernel(confinement_); }

 private:
  void note_unannounced_filter();
  void try_filters(std::uint32_t change);
  std::optional<std::uint64_t> count_filters_of_main_thread() const;

  Target& target_;
  stub::Settings& settings_;
  stub::Confinement& confinement_;
  Address lacks_clock_;
  std::optional<std::uint64_t> filters_;  // On the main thread, when it was last looked at.
  std::uint32_t judged_ = 0;              // The last change whose filters were tried.
  Deadline next_check_{Seconds::zero()};
};

}  // namespace heapspy
