#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "report/report.h"

namespace heapspy {

// The name of the variable at an address in a module's file, if a debug file has it.
using VariableNamer =
    std::function<std::optional<std::string>(const Report::Module& module, std::uint64_t address)>;

// Names the globals that a saved report knows only by their addresses. Each becomes a holder of
// its own, as in a scan of a program with symbols.
void name_globals(Report& report, const VariableNamer& name_at);

}  // namespace heapspy
