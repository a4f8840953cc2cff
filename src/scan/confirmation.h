#pragma once

#include "scan/reachability.h"

namespace heapspy {

// In a running process a block can seem lost because its pointer moved while memory was read. But a
// lost block stays lost and never changes, so this reads everything again, and again, and takes
// each unreached block out of the running (`in_flux`) if it is pointed to, changed or freed. If
// that does not settle, those in doubt become `unchecked`. The rest stay unreached.
// Then `examine` may read those. Any that have changed by the time it returns are taken out too.
void confirm_losses(ProcessImage& image, Heap& heap, Reachability& reachability,
                    const ScanProgress& progress, const std::function<void()>& examine);

}  // namespace heapspy
