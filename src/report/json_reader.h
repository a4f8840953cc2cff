#pragma once

#include <istream>
#include <span>
#include <string>

#include "base/input_file.h"
#include "report/report.h"

namespace heapspy {

inline constexpr std::uint64_t largest_report = 4ULL << 30;

// These throw a UsageError that names the file, and the place in it. "-" is standard input.
Report read_json(InputFile& file);
Report read_json(std::istream& input, const std::string& name);

// Infers what a report by release 0.1 lacks. Nothing else may look at the wording of a message.
void migrate(Report& report, std::span<const std::string> warnings);

}  // namespace heapspy
