#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "command_line.h"

#include "base/error.h"
#include "base/secrets.h"
#include "ctest.h"
#include "option_groups.h"
#include "report/words.h"
#include "suggestion.h"

namespace heapspy {
namespace {

constexpr const char* summary =
    "Finds the line that leaks memory in a running process, without restarting it.\n"
    "The process pauses for milliseconds at the start and at the end, and is left as it "
    "was.";

constexpr const char* examples = R"(Examples:
  heapspy --pid 1234                          watch until Ctrl-C, then print the report
  heapspy --pid 1234 -d 10m --json leak.json  watch for ten minutes, and save the report too
  heapspy --name nginx --follow-children      watch a master and its workers
  heapspy run --exact -- ./tests              watch a program from start to end
  heapspy run --exact --follow-children --only 'build/*' --fail-on lost -- make test
  heapspy run --exact --fail-on lost --format junit -o leaks.xml -- ./tests
  heapspy scan --pid 1234                     say what has leaked already
  heapspy scan --core core.1234               the same, from a core file
  heapspy scan --pid 1234 --browse            walk through what holds its memory
  heapspy report leak.json -v                 show a saved report in full
  heapspy report leak.json --format html -o leak.html
  heapspy diff old.json new.json --fail-on-leak
  heapspy --pid 1234 --serve 9464             offer /metrics, and the report, over HTTP
  heapspy doctor --pid 1234                   say whether attaching would work

Exit status: 0 done; 1 a leak, with --fail-on; 2 bad usage or a file error;
3 the process cannot be inspected, or --fail-on could not check it.)";

// CLI11's own help would list each option's exclusions too.
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_size() == 0 ? "" : " " + option->get_type_name();
  }
};

void add_files(CLI::App& app, ReportCommand& command, const std::string& name, int count,
               const std::string& help) {
  app.add_option(name, command.inputs, help)->type_name("")->required()->expected(count);
  add_presentation(app, command.presentation);
  add_debug_search(app, command.debug_search);
}

void check(const Presentation& presentation) {
  if ((presentation.min_rate || presentation.min_bytes) && !presentation.fail_on)
    throw UsageError("--min-rate and --min-bytes need --fail-on or --fail-on-leak");
  if (presentation.is_for_ctest && !presentation.fail_on)
    throw UsageError("--log-file needs --fail-on or --fail-on-leak, or no test could fail");
}

void check(const ObserverOptions& observers, const Presentation& presentation) {
  if (observers.snapshot_period && presentation.json_path.value_or("-") == "-")
    throw UsageError("--snapshot-every needs --json FILE");
  check(presentation);
}

void check(const WatchOptions& options, Format format) {
  const HeapQuestions& questions = options.scan.questions;
  if (!questions.is_any_asked()) return;
  const char* const option = questions.browses   ? "--browse"
                             : questions.address ? "--why"
                             : questions.holder  ? "--holder"
                                                 : "--type";
  if (options.scan.skips_holders)
    throw UsageError(fmt::format("{} needs the holders, which --no-holders leaves out", option));
  if (options.follow_children && (questions.browses || questions.address)) {
    throw UsageError(
        fmt::format("{} is for one process; give its --pid, without --follow-children", option));
  }
  // After the browser comes the usual report.
  if (!questions.browses && format != Format::text && format != Format::json) {
    throw UsageError(
        fmt::format("{} is answered in text or json, and --format {} has no place for it", option,
                    word_for(format)));
  }
}

void check(const WatchCommand& command) {
  if (const WatchOptions& options = command.options; options.count_field) {
    if (!options.looks_for_drops)
      throw UsageError("--refcount TYPE.FIELD is part of the search that --no-drops turns off");
    if (options.breakpoints == Breakpoints::trap)
      throw UsageError("--refcount TYPE.FIELD needs jump breakpoints");
  }
  if (command.options.pid == Pid{} && !command.name && command.program.empty() &&
      !command.core.core) {
    throw UsageError(
        fmt::format("say which process to {}, with --pid or --name (see heapspy --help)",
                    command.only_scans ? "scan" : "watch"));
  }
  if (command.recording == "-" && !command.program.empty())
    throw UsageError("under run, standard output is the program's; give --record FILE");
  check(command.options, command.presentation.format);
  check(command.observers, command.presentation);
}

void check(const CollectCommand& command) {
  if (command.recording && command.recording->starts_with("tcp://"))
    throw UsageError("collect can --record only to a file");
  check(command.observers, command.presentation);
}

void check(const ReportCommand& command) {
  check(command.presentation);
}
void check(const auto& /*simple_command*/) {}

// Holds what the options are parsed into.
class CommandLine {
 public:
  CommandLine() {
    app_.formatter(std::make_shared<HelpFormatter>());
    app_.set_version_flag("--version", "heapspy " HEAPSPY_VERSION, "Print the version and exit");
    app_.require_subcommand(0, 1);
    add_commands();
    auto& watch = commands_[&app_].emplace<WatchCommand>();
    add_target(app_, watch, "watch");
    add_watch(app_, watch);
    add_long_watch(app_, watch);
    add_no_live(app_, watch.observers);
    app_.footer(examples);
  }

  Command parse(int argc, const char* const* argv) {
    try {
      const auto words = reorder_ctest_options({argv + std::min(argc, 1), argv + argc});
      app_.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them from the back.
    } catch (const CLI::CallForHelp&) {
      return PrintCommand{app_.help()};
    } catch (const CLI::CallForVersion& version) {
      return PrintCommand{std::string(version.what()) + "\n"};
    } catch (const CLI::ParseError& error) {
      const std::vector<std::string> extra = app_.remaining(true);
      const auto commands = app_.get_subcommands();
      const auto meant =
          extra.empty()
              ? std::nullopt
              : suggest_for(extra.front(), commands.empty() ? "" : commands.front()->get_name());
      // Without its --, `run` takes the program's options for its own, and would repeat them.
      const std::string what = dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr
                                   ? CLI::ExtrasError(mask_command(extra)).what()
                                   : error.what();
      throw UsageError(meant ? fmt::format("{}; {}", what, *meant)
                             : fmt::format("{} (see heapspy --help)", what));
    }
    const CLI::App* const chosen =
        app_.get_subcommands().empty() ? &app_ : app_.get_subcommands().front();
    for (const CLI::Option* option : app_.get_options()) {
      if (chosen == &app_ || option->count() == 0) continue;
      throw UsageError(fmt::format("{} cannot come before '{}' (see heapspy --help)",
                                   option->get_name(), chosen->get_name()));
    }
    std::visit([](const auto& command) { check(command); }, commands_.at(chosen));
    return commands_.at(chosen);
  }

 private:
  template <typename Kind>
  std::pair<CLI::App&, Kind&> add(const std::string& name, const std::string& help, Kind command) {
    CLI::App* const app = app_.add_subcommand(name, help);
    return {*app, commands_[app].emplace<Kind>(std::move(command))};
  }

  void add_commands() {
    using enum ReportCommand::Action;
    const auto [run_app, run] =
        add("run", "Start a program, and watch it from its first allocation",
            WatchCommand{.observers = {.wants_live_view = false},
                         .presentation = {.is_beside_program = true}});
    add_watch(run_app, run);
    add_only(run_app, run.options);
    add_ctest(run_app, run.presentation);
    run_app.add_option("PROGRAM", run.program, "The program and its arguments, after --")
        ->type_name("")
        ->required();

    const auto [scan_app, scan] =
        add("scan", "Say what has leaked already, and where the resident memory is",
            WatchCommand{.only_scans = true});
    scan.options.scan.max_pause = Seconds(1);
    add_target(scan_app, scan, "scan");
    scan_app.add_flag("--follow-children", scan.options.follow_children,
                      "Scan its descendants too");
    add_core(scan_app, scan.core);
    add_scan(scan_app, scan);
    add_questions(scan_app, scan.options.scan.questions);

    const auto [report_app, report] =
        add("report", "Show a saved report or a recording, in any format", ReportCommand{show});
    add_files(report_app, report, "FILE", 1, "From --json or --record; - is standard input");
    const auto [diff_app, comparison] =
        add("diff", "Say which leaks are new, worse or fixed", ReportCommand{diff});
    add_files(diff_app, comparison, "FILES", 2, "The old report and the new one");
    const auto [merge_app, sum] = add("merge", "Add reports up", ReportCommand{merge});
    add_files(merge_app, sum, "FILES", -1, "Any number of reports");

    const auto [collect_app, collection] =
        add("collect", "Receive a recording from a device, and report on it", CollectCommand{});
    add_collect(collect_app, collection);

    const auto [doctor_app, doctor] =
        add("doctor", "Say whether attaching would work, and if not, why", DoctorCommand{});
    add_pid(doctor_app, doctor.pid, "The process to check. Nothing in it is changed");
    add_trust(doctor_app, doctor.trusts_seccomp);
    add_debug_search(doctor_app, doctor.debug_search);
    const auto [clean_app, clean] =
        add("clean", "Remove what a killed heapspy left dormant in a process", CleanCommand{});
    add_pid(clean_app, clean.pid, "The process to clean, with its children")->required();
    add_trust(clean_app, clean.trusts_seccomp);
  }

  CLI::App app_{summary, "heapspy"};
  std::map<const CLI::App*, Command> commands_;
};

}  // namespace

Command parse_command_line(int argc, const char* const* argv) {
  return CommandLine().parse(argc, argv);
}

}  // namespace heapspy
