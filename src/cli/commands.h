#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/gate.h"
#include "analysis/quotations.h"
#include "report/render/formats.h"
#include "watch/collector.h"
#include "watch/core_scan.h"
#include "watch/options.h"

namespace heapspy {

// What is done with a report, wherever it comes from.
struct Presentation {
  Format format = Format::text;
  std::string output = "-";
  std::optional<std::string> json_path;
  TextOptions text;
  Secrets secrets = Secrets::masked;
  std::vector<std::string> suppression_files;
  std::optional<Gate::FailOn> fail_on;
  std::optional<std::uint64_t> min_rate;
  std::optional<std::uint64_t> min_bytes;
  bool is_beside_program = false;  // A program that heapspy runs writes to the same streams.
  bool is_for_ctest = false;

  bool is_asked_for() const {
    return json_path || format != Format::text || output != "-" || fail_on;
  }
};

// Who gets to see the report before the end.
struct ObserverOptions {
  std::optional<Seconds> snapshot_period;
  std::optional<Endpoint> server;
  bool wants_live_view = true;
};

struct WatchCommand {
  WatchOptions options;
  // One of these, or the pid in the options.
  std::optional<std::string> name;
  std::vector<std::string> program;
  CorePaths core;
  bool only_scans = false;
  bool waits = false;
  std::optional<std::string> recording;
  ObserverOptions observers;
  Presentation presentation;
};

struct CollectCommand {
  CollectOptions options;
  std::optional<std::string> recording;
  ObserverOptions observers;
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
  bool trusts_seccomp = false;
};

struct CleanCommand {
  Pid pid{};
  bool trusts_seccomp = false;
};

// For --help and --version.
struct PrintCommand {
  std::string text;
};

using Command = std::variant<WatchCommand, CollectCommand, ReportCommand, DoctorCommand,
                             CleanCommand, PrintCommand>;

}  // namespace heapspy
