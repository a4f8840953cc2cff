#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <string>
#include <vector>

#include "analysis/diff.h"
#include "analysis/merge.h"
#include "analysis/recording_report.h"
#include "analysis/renaming.h"
#include "attach/process_search.h"
#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "command_line.h"
#include "control/signals.h"
#include "ctest.h"
#include "file_conflicts.h"
#include "live/heap_browser.h"
#include "observers.h"
#include "out_of_memory.h"
#include "presenter.h"
#include "watch/all_left_out.h"
#include "watch/maintenance.h"
#include "watch/process_scan.h"
#include "watch/supervisor.h"
#include "watch/watch.h"
#include "watch/watch_by_name.h"

namespace heapspy {
namespace {

ExitStatus fail(const std::exception& error, ExitStatus status) {
  static_cast<void>(
      std::fputs(fmt::format("heapspy: {}\n", printable(error.what())).c_str(), stderr));
  return status;
}

ExitStatus print_lines(const std::vector<std::string>& lines) {
  OutputFile("-").write([&](const Writer& write) {
    for (const std::string& line : lines) write(printable(line) + "\n");
  });
  return ExitStatus::done;
}

// Only a watch that records can do without.
bool wants_report(const WatchCommand& command) {
  return !command.recording || command.presentation.is_asked_for();
}

bool saves_at_signal(const WatchCommand& command) {
  return command.program.empty() || command.observers.snapshot_period;
}

std::shared_ptr<Destination> destination_for(const std::optional<std::string>& name) {
  return name ? std::make_shared<Destination>(*name) : nullptr;
}

// Makes the checks that every command needs, and returns the means for the rest.
FileConflicts check_outputs(std::vector<OutputFile> outputs, const Destination* recording,
                            const Presentation& presentation) {
  if (recording != nullptr && recording->file()) {
    for (const OutputFile& output : outputs) {
      if (!output.is_same_as(*recording->file())) continue;
      throw UsageError(output.is_standard_output()
                           ? "--record and the report both want standard output; give -o FILE"
                           : "the recording and the report need different files");
    }
    outputs.push_back(*recording->file());
  }
  FileConflicts conflicts(std::move(outputs));
  for (const std::string& path : presentation.suppression_files) conflicts.check_input(path);
  return conflicts;
}

void check_files(const WatchCommand& command, const WatchOptions& options,
                 const Presenter& presenter) {
  const FileConflicts conflicts =
      check_outputs(options.wants_report ? presenter.outputs() : std::vector<OutputFile>(),
                    options.recording.get(), command.presentation);
  if (command.core.core) conflicts.check_input(*command.core.core);
  if (command.core.program) conflicts.check_input(*command.core.program);
  if (!command.program.empty()) conflicts.check_program(command.program);
  if (options.pid != Pid{}) conflicts.check_process(options.pid, options.follow_children);
}

// With --wait, it is no error that there is not exactly one yet.
Pid find_target(const WatchCommand& command) {
  if (!command.name) return command.options.pid;
  try {
    return find_process_by_name(*command.name, command.options.follow_children);
  } catch (const std::runtime_error&) {
    if (!command.waits) throw;
    return Pid{};
  }
}

RunResult carry_out(const WatchCommand& command, const WatchOptions& options,
                    ObservedLoop& observed) {
  if (options.recording) options.recording->open();
  if (!command.program.empty())
    return run_and_watch(command.program, options, observed.loop, saves_at_signal(command));
  take_over_signals();
  const HeapQuestions& questions = options.scan.questions;
  if (questions.browses) require_terminal_to_browse();
  const Browse browse = [&](const HeapInspector& inspector, const Report& report) {
    browse_heap(inspector, report, questions);
  };
  if (command.core.core) return {scan_core(command.core, options, observed.console, browse)};
  if (command.only_scans) {
    return {options.follow_children ? scan_family(options, observed.console)
                                    : scan_process(options, observed.console, browse)};
  }
  return {options.follow_children ? watch_family(options, observed.loop)
                                  : watch(options, observed.loop)};
}

ExitStatus deliver(const WatchCommand& command, const Presenter& presenter, Report& report,
                   int program_status) {
  presenter.prepare(report);
  ExitStatus status =
      wants_report(command) ? presenter.present(report, program_status) : ExitStatus::done;
  for (const Notice& notice : report.notices) {
    const bool is_failure = notice.kind == NoticeKind::recording_incomplete;
    if (is_failure || !wants_report(command)) Console().say(worded(notice).message);
    if (is_failure) status = ExitStatus::usage;
  }
  return status;
}

struct WatchEnding {
  RunResult result;
  ExitStatus status = ExitStatus::done;  // heapspy's own, whatever the program's is.
};

WatchEnding watch_and_present(const WatchCommand& command, const Presenter& presenter) {
  WatchOptions options = command.options;
  options.wants_report = wants_report(command);
  options.scan.show_contents = command.presentation.secrets == Secrets::shown;
  options.recording = destination_for(command.recording);
  options.pid = find_target(command);
  check_files(command, options, presenter);

  ObserverOptions observers = command.observers;
  observers.wants_live_view &= !command.recording && !command.waits;
  ObservedLoop observed(observers, presenter, saves_at_signal(command));
  if (command.presentation.is_for_ctest) observed.console.fall_silent();
  // Under `run`, such a scan could be in the way of the one at the program's exit.
  if (observers.server && !options.scan.periods && command.program.empty())
    options.scan.periods = {.first = Seconds(30), .longest = Seconds(600)};

  ExitStatus status = ExitStatus::done;
  RunResult result;
  const auto use = [&](Report& report) {
    status = deliver(command, presenter, report, result.exit_status);
  };
  if (command.waits) {
    take_over_signals();
    result.report = keep_watching(command.name.value(), options, observed.loop, use);
  } else {
    try {
      result = carry_out(command, options, observed);
    } catch (const TargetError&) {
      result.failure = std::current_exception();
    }
    if (result.report) use(*result.report);
  }
  if (result.report && options.wants_report) observed.conclude(*result.report);
  return {std::move(result), status};
}

ExitStatus explain_failure(const WatchCommand& command, const Presenter& presenter,
                           const RunResult& result) {
  try {
    std::rethrow_exception(result.failure);
  } catch (const TargetError& error) {
    presenter.present_nothing(error.what(), result.exit_status);
    // ctest gives heapspy every test, also one that only lints a script.
    if (command.presentation.is_for_ctest && dynamic_cast<const AllLeftOut*>(&error) != nullptr &&
        names_existing_files(command.options.only))
      return ExitStatus::done;
    return fail(error, ExitStatus::cannot_inspect);
  }
}

ExitStatus run(const WatchCommand& command) {
  const Presenter presenter(command.presentation);
  auto [result, status] = watch_and_present(command, presenter);
  if (result.failure) status = explain_failure(command, presenter, result);
  share_interrupt(result.exit_status);
  if (command.presentation.is_for_ctest) {
    if (result.fatal_signal != 0) die_of(result.fatal_signal);
    if (status != ExitStatus::done) die_of(SIGABRT);
  }
  return result.exit_status != 0 ? static_cast<ExitStatus>(result.exit_status) : status;
}

ExitStatus run(const CollectCommand& command) {
  const Presenter presenter(command.presentation);
  CollectOptions options = command.options;
  options.copy = destination_for(command.recording);
  check_outputs(presenter.outputs(), options.copy.get(), command.presentation);
  ObservedLoop observed(command.observers, presenter, true);
  if (options.copy) options.copy->open();
  take_over_signals();
  Report report = collect(options, observed.loop);
  presenter.prepare(report);
  const ExitStatus status = presenter.present(report);
  observed.conclude(report);
  return status;
}

ExitStatus run(const ReportCommand& command) {
  const Presenter presenter(command.presentation);
  const FileConflicts conflicts = check_outputs(presenter.outputs(), nullptr, command.presentation);
  for (const std::string& input : command.inputs) conflicts.check_input(input);
  DebugFiles debug_files(command.debug_search);
  const auto finish = [&](Report report) {
    if (command.debug_search.is_requested()) add_missing_names(report, debug_files);
    presenter.prepare(report);
    return report;
  };
  const auto read = [&](const std::string& path) {
    const BlameForMemory blame(path);
    return read_saved_file(path, debug_files);
  };
  const BlameForMemory blame(command.inputs.back());
  if (command.action == ReportCommand::Action::merge) {
    Merger merger(Merger::Sites::added_up);
    for (const std::string& input : command.inputs) merger.add(read(input));
    return presenter.present(finish(std::move(merger).finish()));
  }
  Report report = finish(read(command.inputs.front()));
  if (command.action == ReportCommand::Action::diff)
    report = compare(std::move(report), finish(read(command.inputs.back())));
  return presenter.present(report);
}

ExitStatus run(const DoctorCommand& command) {
  take_over_signals();
  return print_lines(examine(command.pid, command.debug_search, command.trusts_seccomp));
}

ExitStatus run(const CleanCommand& command) {
  take_over_signals();
  return print_lines(clean(command.pid, command.trusts_seccomp));
}

ExitStatus run(const PrintCommand& command) {
  OutputFile("-").write([&](const Writer& write) { write(command.text); });
  return ExitStatus::done;
}

// Otherwise the target's memory could be opened as standard error, and messages written into it.
void occupy_closed_standard_streams() {
  int number = 0;
  while ((number = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0 && number <= STDERR_FILENO)
    continue;
  close(number);
}

ExitStatus run_command_line(int argc, const char* const* argv) {
  occupy_closed_standard_streams();
  try {
    return std::visit([](const auto& command) { return run(command); },
                      parse_command_line(argc, argv));
  } catch (const UsageError& error) {
    return fail(error, ExitStatus::usage);
  } catch (const std::exception& error) {
    return fail(error, ExitStatus::cannot_inspect);
  }
}

}  // namespace
}  // namespace heapspy

int main(int argc, char** argv) {
  return heapspy::raw(heapspy::run_command_line(argc, argv));
}
