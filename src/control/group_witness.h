#pragma once

#include "base/channel.h"
#include "control/worker.h"

namespace heapspy {

// A signal does not say whether it was sent to heapspy alone or to its whole process group. So a
// small process waits in that group, with every signal blocked, and is asked whether it has got the
// signal too. It ends when heapspy does.
class GroupWitness {
 public:
  explicit GroupWitness(CollectChild collect);

  // True once for each such signal. Safe in a signal handler.
  bool has_got(int signal) const;

 private:
  Channel channel_{Descriptor()};  // Only its socket is used: a signal handler cannot allocate.
};

}  // namespace heapspy
