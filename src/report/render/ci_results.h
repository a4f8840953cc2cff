#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/render/gate_outcome.h"
#include "report/render/project_paths.h"
#include "report/report.h"

namespace heapspy {

// A report and its gate's outcome, as a CI service wants them. JUnit, SARIF and GitHub's commands
// only lay this out, so they cannot disagree. Every text has been through `printable`; paths have
// not. It points into the report.
struct CiResults {
  enum class Rule : std::uint8_t {
    lost,
    growing,
    lost_without_stack,
    double_free,
    realloc_after_free,
    missing_put,
    unchecked,
    program_failed
  };
  enum class Level : std::uint8_t {
    failure,    // It fails the gate.
    no_answer,  // The gate could not do its work.
    warning     // It is worth knowing, but passes.
  };

  struct Place {
    ProjectPaths::File file;
    int line = 0;  // 0 if it is not known, as when the file is a program.
    std::string function;
  };

  struct Trace {
    std::string heading;
    const Report::Stack* stack = nullptr;
  };

  struct Words {
    std::string title;    // One line.
    std::string details;  // Lines, each with its line feed.
  };

  // A result, as far as it concerns one process.
  struct Part {
    std::size_t process = 0;
    Words words;
  };

  struct Result {
    Rule rule = Rule::lost;
    Level level = Level::warning;
    Words words;
    std::optional<Place> place;  // The user's own line, if there is one.
    std::vector<Trace> traces;
    std::vector<Part> parts;  // Empty if it belongs to no one process.
    std::optional<Change> change;
    // Where it allocates, if `place` is where it drops. One run may find that line and another not,
    // so this is what the result is known by.
    std::optional<Place> origin;
  };

  const Report& report;
  const ProjectPaths paths;
  std::string headline;
  std::vector<std::string> blind_spots;
  std::vector<std::string> commands;  // Of each process, whole, with relative paths.
  std::vector<Result> results;        // By level, and then worst first.
};

// What is suppressed, and what a comparison calls fixed, gets no result: GitHub would open an alert
// for it however it was marked. The headline counts both.
CiResults collect_ci_results(const Report& report, const GateOutcome& outcome);

// "In COMMAND", a line for each of the result's processes.
std::string commands_text(const CiResults& all, const CiResults::Result& result);

}  // namespace heapspy
