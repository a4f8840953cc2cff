#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace heapspy {

// One of the lines that a finding comes down to.
struct FindingPlace {
  std::string label;
  std::string where;
  std::string source;  // Empty if it is not known.
};

// Where the blocks are made and where they are dropped. Empty unless both are known.
std::vector<FindingPlace> drop_places(const Report& report, const Report::Finding& finding,
                                      bool in_full);
// Those in columns. A source line goes below its place if the two are wider than `width`.
std::vector<std::string> place_lines(const std::vector<FindingPlace>& places, std::size_t width);
// How they are dropped and how much that explains, or else what was tried.
std::vector<std::string> drop_sentences(const Report& report, const Report::Finding& finding);

// Both are empty if there is nothing of the kind to advise.
std::string step_for_drop(const Report& report, const Report::Finding& finding);
std::string step_for_count(const Report& report, const Report::Finding& finding);

}  // namespace heapspy
