#pragma once

#include <functional>
#include <optional>
#include <span>

#include "base/drop_evidence.h"
#include "report/report.h"

namespace heapspy {

struct UnansweredReference {
  Report::Stack stack;  // From the line that takes it.
  DropEvidence::Support support;
};

// The get that most kept objects have no put for, and that healthy ones lack or have answered.
// `name` adds a stack's frames to the report.
std::optional<UnansweredReference> find_unanswered_reference(
    const Report& report, std::span<const DropEvidence::History> histories,
    const std::function<Report::Stack(std::span<const CodeLocation>)>& name);

}  // namespace heapspy
