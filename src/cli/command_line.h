#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "report/text_writer.h"
#include "watch/options.h"

namespace heapspy {

struct Presentation {
  TextOptions text;
  bool fail_on_leak = false;
};

struct WatchCommand {
  WatchOptions options;
  // One of these, or the pid in the options.
  std::optional<std::string> name;
  std::vector<std::string> program;
  std::optional<std::string> json_path;
  Presentation presentation;
};

struct ReportCommand {
  std::string input;
  std::string format = "text";
  std::string output = "-";
  DebugSearch debug_search;
  Presentation presentation;
};

struct DoctorCommand {
  std::optional<Pid> pid;
  DebugSearch debug_search;
};

struct CleanCommand {
  Pid pid{};
};

// For --help and --version.
struct PrintCommand {
  std::string text;
};

using Command =
    std::variant<WatchCommand, ReportCommand, DoctorCommand, CleanCommand, PrintCommand>;

// Throws a UsageError.
Command parse_command_line(int argc, const char* const* argv);

}  // namespace heapspy
