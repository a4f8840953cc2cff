#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "scan/process_image.h"

namespace heapspy {

// Ranges that follow one another and cover all addresses, each with about as much occupied memory.
std::vector<AddressRange> cut_into_pieces(const RangeSet& occupied);

// One pass over memory, shared out by address. The crew calls read(worker, piece) for each piece,
// several at a time, so that may change only what is the worker's or the piece's own. The caller's
// thread then calls take(worker, piece), in address order. Workers come from make(), and are used
// again.
template <typename Make, typename Read, typename Take>
void sweep(const ProcessImage& image, const ScanProgress& progress, const char* stage,
           const Make& make, const Read& read, const Take& take) {
  const std::vector<AddressRange> pieces = cut_into_pieces(image.occupied);
  const std::size_t at_once = std::min(pieces.size(), 3 * image.crew->size() - 2);
  std::vector<decltype(make())> workers;
  while (workers.size() < at_once) workers.push_back(make());
  std::deque<Crew::Task> tasks;
  for (std::size_t taken = 0; taken < pieces.size(); ++taken) {
    for (std::size_t next = taken + tasks.size(); tasks.size() < at_once && next < pieces.size();
         ++next)
      tasks.emplace_back(*image.crew, [&, next] { read(*workers[next % at_once], pieces[next]); });
    tasks.front().finish();
    tasks.pop_front();
    take(*workers[taken % at_once], pieces[taken]);
    progress(stage, static_cast<double>(taken + 1) / static_cast<double>(pieces.size()));
  }
}

}  // namespace heapspy
