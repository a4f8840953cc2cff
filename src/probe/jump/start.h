#pragma once

#include <memory>
#include <span>

#include "probe/probe.h"

namespace heapspy {

// These throw what start_jump_probe would refuse for, as far as that can be known without trying.
// Only the second pauses the process.
void check_stub_fits(Target& target, std::span<const Hook> hooks);
void check_calls_are_allowed(Target& target);

std::unique_ptr<Probe> start_jump_probe(const ProbeContext& context);

}  // namespace heapspy
