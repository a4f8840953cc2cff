#pragma once

#include <optional>
#include <string>

#include "base/endpoint.h"
#include "base/output_file.h"

namespace heapspy {

// Where a recording goes: a file, a stream or tcp://HOST:PORT. Forked watchers share one.
class Destination {
 public:
  // These two throw a UsageError. The first only checks, and what a file holds stays until it is
  // first used.
  explicit Destination(std::string name);
  void open();

  const std::string& name() const { return name_; }
  // It is one of these two.
  const std::optional<Endpoint>& collector() const { return collector_; }
  const std::optional<OutputFile>& file() const { return file_; }

  // Empty for a collector, but for the first time: each watcher has a connection of its own.
  Descriptor use();
  // By a forked watcher.
  void mark_as_used() { is_used_ = true; }

  static constexpr Seconds network_patience{5};

 private:
  std::string name_;
  std::optional<Endpoint> collector_;
  std::optional<OutputFile> file_;
  // The first connection stays open, so the collector waits for watchers that start later.
  Descriptor output_;
  bool is_used_ = false;
};

}  // namespace heapspy
