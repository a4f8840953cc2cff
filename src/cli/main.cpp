#include <fcntl.h>
#include <fmt/core.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "attach/process_search.h"
#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "command_line.h"
#include "live/live_view.h"
#include "presenter.h"
#include "report/diff.h"
#include "report/json_reader.h"
#include "report/merge.h"
#include "watch/maintenance.h"
#include "watch/renaming.h"
#include "watch/signals.h"
#include "watch/supervisor.h"
#include "watch/watch.h"

namespace heapspy {
namespace {

ExitStatus print_lines(const std::vector<std::string>& lines) {
  OutputFile("-").write([&](const Writer& write) {
    for (const std::string& line : lines) write(printable(line) + "\n");
  });
  return ExitStatus::done;
}

RunResult carry_out(const WatchCommand& command, const Presenter& presenter) {
  Console console;
  const auto prepare = [&](Report& report) { presenter.apply_suppressions(report); };
  ReportSaver saver(
      [&](Report report) {
        prepare(report);
        return "saved " + presenter.save_json(report);
      },
      command.snapshot_period, console);
  LiveView view(console, saver, prepare);
  std::vector<Spectator*> spectators;
  if (command.program.empty() || command.snapshot_period) spectators.push_back(&saver);
  if (command.wants_live_view) spectators.push_back(&view);

  if (!command.program.empty())
    return run_and_watch(command.program, command.options, console, spectators);
  WatchOptions options = command.options;
  if (command.name) options.pid = find_process_by_name(*command.name, options.follow_children);
  take_over_signals();
  if (command.only_scans) return {scan_process(options, console)};
  return {options.follow_children ? watch_family(options, console, spectators)
                                  : watch(options, console, spectators)};
}

ExitStatus run(const WatchCommand& command) {
  const Presenter presenter(command.presentation, command.json_path);
  auto [report, program_status] = carry_out(command, presenter);
  presenter.apply_suppressions(report);
  const ExitStatus status = presenter.present(report);
  return program_status != 0 ? static_cast<ExitStatus>(program_status) : status;
}

ExitStatus run(const ReportCommand& command) {
  const Presenter presenter(command.presentation);
  DebugFiles debug_files(command.debug_search);
  const auto finish = [&](Report report) {
    if (command.debug_search.is_requested()) add_missing_names(report, debug_files);
    presenter.apply_suppressions(report);
    return report;
  };
  if (command.action == ReportCommand::Action::merge) {
    Merger merger(Merger::Sites::added_up);
    for (const std::string& input : command.inputs) merger.add(read_json_file(input));
    return presenter.present(finish(std::move(merger).finish()));
  }
  Report report = finish(read_json_file(command.inputs.front()));
  if (command.action == ReportCommand::Action::diff)
    report = compare(std::move(report), finish(read_json_file(command.inputs.back())));
  return presenter.present(report);
}

ExitStatus run(const DoctorCommand& command) {
  take_over_signals();
  return print_lines(examine(command.pid, command.debug_search));
}

ExitStatus run(const CleanCommand& command) {
  take_over_signals();
  return print_lines(clean(command.pid));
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

ExitStatus fail(const std::exception& error, ExitStatus status) {
  static_cast<void>(
      std::fputs(fmt::format("heapspy: {}\n", printable(error.what())).c_str(), stderr));
  return status;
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
