#pragma once

#include "analysis/gate.h"
#include "report/render/gate_outcome.h"

namespace heapspy {

// Puts every finding and process of the report to the gate, for renderers, which cannot ask it.
GateOutcome apply_gate(const Gate& gate, const Report& report);

}  // namespace heapspy
