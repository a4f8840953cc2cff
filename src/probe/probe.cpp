#include "probe/probe.h"

#include <cmath>

#include "probe/stub/gaps.h"

namespace heapspy {

double sampling_probability(std::uint64_t size, std::uint64_t interval) {
  if (interval == 0) return 1;
  return -std::expm1(-static_cast<double>(stub::sampling_size(size)) /
                     static_cast<double>(interval));
}

}  // namespace heapspy
