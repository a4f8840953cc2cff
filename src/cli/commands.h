#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "report/formats.h"
#include "watch/options.h"

namespace heapspy {

// What is done with a report, wherever it comes from.
struct Presentation {
  Format format = Format::text;
  std::string output = "-";
  TextOptions text;
  std::vector<std::string> suppression_files;
  bool fail_on_leak = false;
};

struct WatchCommand {
  WatchOptions options;
  // One of these, or the pid in the options.
  std::optional<std::string> name;
  std::vector<std::string> program;
  bool only_scans = false;
  std::optional<std::string> json_path;
  std::optional<Seconds> snapshot_period;
  bool wants_live_view = true;
  Presentation presentation;
};

struct ReportCommand {
  enum class Action : std::uint8_t { show, diff, merge };

  Action action = Action::show;
  std::vector<std::string> inputs;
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

}  // namespace heapspy
