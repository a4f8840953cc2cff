#pragma once

// Reports that no watch has made.

#include <sstream>
#include <string>
#include <vector>

#include "analysis/merge.h"
#include "analysis/upgrade.h"
#include "report/json_reader.h"

namespace heapspy {

using Names = std::vector<std::string>;

// Ten seconds of one process. A frame is "function", or "library/function".
struct MadeUp : Report {
  explicit MadeUp(int pid = 1) {
    watch = {.seconds = 10, .exact = true, .samples = 100};
    processes.push_back({.pid = pid, .allocator = "glibc", .diagnosis = Diagnosis::leak});
  }

  // A leaking site keeps all that it allocates, at an even rate.
  Site& add(Verdict verdict, std::uint64_t bytes, Names callers) {
    const std::uint64_t live = verdict == Verdict::transient ? 0 : bytes;
    Site site{.pid = processes[0].pid,
              .process = 0,
              .verdict = verdict,
              .live_bytes = live,
              .live_bytes_low = live,
              .live_bytes_high = live,
              .allocated_bytes = bytes,
              .growth_bytes_per_second = is_leak(verdict) ? static_cast<double>(bytes) / 10 : 0,
              .stack_complete = true};
    callers.insert(callers.begin(), "libc.so.6/malloc");
    callers.emplace_back("main");
    for (const std::string& name : callers) {
      const std::size_t slash = name.find('/');
      site.stack.push_back(static_cast<std::uint32_t>(frames.size()));
      frames.push_back({.function = name.substr(slash + 1),
                        .line = 1,
                        .module = slash == std::string::npos ? "app" : name.substr(0, slash)});
    }
    if (is_leak(verdict)) findings.push_back({.verdict = verdict, .sites = {sites.size()}});
    return sites.emplace_back(site);
  }
};

inline Report parsed(const std::string& json) {
  std::istringstream input(json);
  Report report = read_json(input, "made up");
  bring_up_to_date(report);
  return report;
}

inline Report merged(const std::vector<Report>& parts,
                     Merger::Sites sites = Merger::Sites::added_up) {
  Merger merger(sites);
  for (const Report& part : parts) merger.add(part);
  return std::move(merger).finish();
}

}  // namespace heapspy
