#include "watch/observations.h"

namespace heapspy {
namespace {

// Under the budget, heapspy's own memory is bounded too.
std::size_t most_stacks(const WatchOptions& options) {
  return options.sampling.interval ? 2'000'000 : 20'000;
}

}  // namespace

Observations::Observations(const WatchOptions& options)
    : target(options.pid),
      command(target.process.command()),
      stacks(target.modules, most_stacks(options)) {}

}  // namespace heapspy
