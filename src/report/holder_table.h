#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "report/report.h"

namespace heapspy {

// Who holds the heap of one or more processes. Each byte in use is in exactly one row.
class HolderTable {
 public:
  struct Row {
    std::uint64_t bytes = 0;
    int percent = 0;   // Those of a table come to 100.
    std::string name;  // A path, or words such as "lost".
    std::string what;  // "15,000 Alarm, in a boost::intrusive::set"
    std::vector<std::string> remarks;
  };

  HolderTable() = default;
  // Unless it is wanted in full, long types are shortened and small holders get no row.
  HolderTable(std::span<const Report::Process> processes, bool in_full);

  // So many of the largest holders, then the others together, and then what is lost. Empty if no
  // holder has a row.
  std::vector<Row> rows(std::size_t most) const;
  // How many holders are too large to go among the others unless the reader asks for that.
  std::size_t large_holders() const;

  // Of the first row: "1.3 GiB is held by main: server->sessions_". Empty if there is none.
  const std::string& headline() const { return headline_; }
  std::uint64_t largest_bytes() const { return holders_.empty() ? 0 : holders_.front().bytes; }
  // Of those whose holder is not known.
  std::uint64_t unknown_bytes() const { return unknown_bytes_; }

 private:
  std::vector<Row> holders_;  // Largest first. Those that are not known are one.
  std::size_t worth_a_row_ = 0;
  std::string headline_;
  std::uint64_t unknown_bytes_ = 0;
  std::uint64_t total_bytes_ = 0;
  Row lost_;
};

}  // namespace heapspy
