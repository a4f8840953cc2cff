#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "attach/process_search.h"
#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "command_line.h"
#include "report/json_reader.h"
#include "report/json_writer.h"
#include "watch/maintenance.h"
#include "watch/renaming.h"
#include "watch/signals.h"
#include "watch/supervisor.h"
#include "watch/watch.h"

namespace heapspy {
namespace {

enum class ExitStatus : std::uint8_t { done = 0, leak = 1, usage = 2, cannot_inspect = 3 };

ExitStatus status_for(const Report& report, const Presentation& presentation) {
  const bool leaks = std::ranges::any_of(report.sites, [](const Report::Site& site) {
    return is_leak(site.verdict) && !site.suppressed;
  });
  return presentation.fail_on_leak && leaks ? ExitStatus::leak : ExitStatus::done;
}

void render(const Report& report, const std::string& format, const Presentation& presentation,
            const OutputFile& output) {
  output.write([&](const Writer& write) {
    if (format == "json") {
      write_json(report, write);
    } else {
      write_text(report, presentation.text, write);
    }
  });
}

ExitStatus print_lines(const std::vector<std::string>& lines) {
  OutputFile("-").write([&](const Writer& write) {
    for (const std::string& line : lines) write(printable(line) + "\n");
  });
  return ExitStatus::done;
}

RunResult carry_out(const WatchCommand& command) {
  if (!command.program.empty()) return run_and_watch(command.program, command.options);
  WatchOptions options = command.options;
  if (command.name) options.pid = find_process_by_name(*command.name, options.follow_children);
  take_over_signals();
  Console console;
  return {options.follow_children ? watch_family(options) : watch(options, console)};
}

ExitStatus run(const WatchCommand& command) {
  const std::optional<OutputFile> json(command.json_path);
  const auto [report, program_status] = carry_out(command);

  // Whichever output fails, the other still gets the report.
  std::exception_ptr failure;
  try {
    if (json) render(report, "json", command.presentation, *json);
  } catch (const UsageError&) {
    failure = std::current_exception();
  }
  if (!json || !json->is_standard_output())
    render(report, "text", command.presentation, OutputFile("-"));
  if (failure) std::rethrow_exception(failure);
  return program_status != 0 ? static_cast<ExitStatus>(program_status)
                             : status_for(report, command.presentation);
}

ExitStatus run(const ReportCommand& command) {
  const OutputFile output(command.output);
  Report report = read_json_file(command.input);
  if (command.debug_search.is_requested()) {
    DebugFiles debug_files(command.debug_search);
    add_missing_names(report, debug_files);
  }
  render(report, command.format, command.presentation, output);
  return status_for(report, command.presentation);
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
