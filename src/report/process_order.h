#pragma once

#include <string_view>
#include <vector>

#include "report/report.h"

namespace heapspy {

using Processes = std::vector<const Report::Process*>;

inline bool is_troubled(const Report::Process& process) {
  return process.diagnosis < Diagnosis::steady;
}
inline std::uint64_t resident_bytes_of(const Report::Process& process) {
  return process.memory ? process.memory->resident_bytes_end : 0;
}
// What a table of processes gives as its lost bytes.
std::uint64_t lost_bytes_of(const Report::Process& process, bool goes_by_scan);
// Its diagnosis in a word or two.
std::string_view diagnosis_word(const Report::Process& process);

Processes worst_first(const Report& report);

}  // namespace heapspy
