#pragma once

#include "base/error.h"

namespace heapspy {

// Nothing was watched, and only because --only named none of the programs that ran.
class AllLeftOut : public TargetError {
 public:
  using TargetError::TargetError;
};

}  // namespace heapspy
