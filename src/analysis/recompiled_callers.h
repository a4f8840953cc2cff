#pragma once

#include <span>

#include "ledger/assessment.h"
#include "ledger/observations.h"

namespace heapspy {

// When a JIT compiles the caller of native code anew, one site stops and another takes over.
// Neither then rises for the whole watch, and their rates overlap. This judges such sites by their
// sum.
void judge_recompiled_callers(const Observations& observed, std::span<Assessment> sites);

}  // namespace heapspy
