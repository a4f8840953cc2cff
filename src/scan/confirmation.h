#pragma once

#include <optional>

#include "base/clock.h"
#include "scan/reachability.h"

namespace heapspy {

struct ConfirmationTerms {
  std::optional<std::uint64_t> sleep_mark;  // The image's, from before the heap was walked.
  Seconds patience;                         // After this, it makes do with fewer passes.
};

// In a running process a block can seem lost because its pointer moved while memory was read. But a
// lost block stays lost and never changes, so this reads everything again, and again, and takes
// each unreached block out of the running (`in_flux`) if it is pointed to, changed or freed. If
// that does not settle, those in doubt become `unchecked`. The rest stay unreached.
// Then `examine` may read those. Any that have changed by the time it returns are taken out too.
//
// Returns how many blocks of one size have to be left for them to count as lost: 1, unless there
// was no time for all the passes.
std::uint64_t confirm_losses(ProcessImage& image, Heap& heap, Reachability& reachability,
                             const ConfirmationTerms& terms, const ScanProgress& progress,
                             const std::function<void()>& examine);

}  // namespace heapspy
