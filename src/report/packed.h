#pragma once

#include <string>
#include <string_view>

#include "report/report.h"

namespace heapspy {

// A report on its way from one of heapspy's forks to another. It has what the JSON has, but each
// frame only once. It is no format: only the program that has packed it can unpack it.
std::string pack(const Report& report);
Report unpack(std::string_view packed);

}  // namespace heapspy
