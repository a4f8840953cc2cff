#pragma once

#include <optional>

#include "attach/process.h"
#include "ledger/trend.h"

namespace heapspy {

// The size of the whole process over time, to hold the ledger's figures against.
class MemoryGauge {
 public:
  // The first reading must come before the stub is mapped.
  void read(const Process& process, Seconds now, bool stub_is_mapped);

  std::optional<MemoryUsage> first() const { return first_; }
  const MemoryUsage& last() const { return last_; }
  // The time that its threads ran between the first reading and the last.
  Seconds processor_time() const { return last_processor_time_ - first_processor_time_; }

  // The most that it has grown by, in memory or in address space.
  std::optional<double> bytes_grown(Seconds now) const;
  // Set if its anonymous memory keeps rising.
  std::optional<Growth> growth(Seconds now) const;
  Series series(Seconds now) const { return anonymous_.series(now); }

 private:
  std::optional<MemoryUsage> first_;
  MemoryUsage last_;
  std::uint64_t most_grown_ = 0;
  Seconds first_processor_time_{};
  Seconds last_processor_time_{};
  History anonymous_;
  History address_space_;
};

}  // namespace heapspy
