#pragma once

#include <memory>
#include <span>

#include "probe/probe.h"

namespace heapspy {

// Throws what start_jump_probe would refuse for, as far as that can be known without trying.
void check_stub_fits(Target& target, std::span<const Hook> hooks);

std::unique_ptr<Probe> start_jump_probe(const ProbeContext& context);

}  // namespace heapspy
