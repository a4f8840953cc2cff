#pragma once

#include <optional>

#include "base/stack_switch.h"
#include "symbols/go_table.h"
#include "symbols/module.h"
#include "unwind/unwind_tables.h"

namespace heapspy {

// Go code has no .eh_frame, but always keeps frame pointers. Empty for any other address.
std::optional<Rule> go_rule_at(const GoTable& table, std::uint64_t file_address);

// Where a goroutine calls C. Empty unless the module has Go's runtime for x86-64.
std::optional<StackSwitch> find_go_stack_switch(const Module& module);

}  // namespace heapspy
