#pragma once

#include <optional>
#include <string>

#include "base/endpoint.h"

namespace heapspy {

// Where a recording goes: a file, "-" or tcp://HOST:PORT. Forked watchers share one.
class Destination {
 public:
  // Throws a UsageError if it cannot be opened. What a file holds stays until it is first used.
  explicit Destination(std::string name);

  const std::string& name() const { return name_; }
  const std::optional<Endpoint>& collector() const { return collector_; }

  // Empty for a collector, but for the first time: each watcher has a connection of its own.
  Descriptor use();
  // By a forked watcher.
  void mark_as_used() { is_used_ = true; }

  static constexpr Seconds network_patience{5};

 private:
  std::string name_;
  std::optional<Endpoint> collector_;
  // The first connection stays open, so the collector waits for watchers that start later.
  Descriptor output_;
  bool empties_at_first_use_ = false;
  bool is_used_ = false;
};

}  // namespace heapspy
