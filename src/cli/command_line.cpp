#include "command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "probe/stub/gaps.h"
#include "symbols/debuginfod.h"

namespace heapspy {
namespace {

constexpr const char* summary =
    "Finds the line that leaks memory in a running process, without restarting it.\n"
    "The process pauses for about a millisecond at the start and at the end, and is left as it "
    "was.";

constexpr const char* examples = R"(Examples:
  heapspy --pid 1234                          watch until Ctrl-C, then print the report
  heapspy --pid 1234 -d 10m --json leak.json  watch for ten minutes, and save the report too
  heapspy --name nginx --follow-children      watch a master and its workers
  heapspy run --exact -- ./tests              watch a program from start to end
  heapspy report leak.json -v                 show a saved report in full
  heapspy doctor --pid 1234                   say whether attaching would work

Exit status: 0 done; 1 a leak, with --fail-on-leak; 2 bad usage or a file error;
3 the process cannot be inspected.)";

// An option whose value `parse` turns down, by returning nothing, unless it is `wanted`.
template <typename Value, typename Parse>
CLI::Option* add_parsed(CLI::App& app, const std::string& names, const std::string& type,
                        Value& value, Parse parse, const std::string& wanted,
                        const std::string& help) {
  const std::string name = names.substr(names.rfind(',') + 1);
  const auto assign = [=, &value](const std::string& text) {
    const auto parsed = parse(text);
    if (!parsed) throw UsageError(fmt::format("{} wants {}, not '{}'", name, wanted, text));
    value = *parsed;
  };
  return app.add_option_function<std::string>(names, assign, help)->type_name(type);
}

template <typename Value>
CLI::Option* add_pid(CLI::App& app, Value& pid, const std::string& help) {
  const auto parse = [](std::string_view text) -> std::optional<Pid> {
    const auto number = parse_integer<int>(trim(text));
    return number > 0 ? std::optional(Pid{*number}) : std::nullopt;
  };
  return add_parsed(app, "-p,--pid", "PID", pid, parse, "one process id", help);
}

void add_presentation(CLI::App& app, Presentation& presentation) {
  const std::string group = "Report";
  const auto parse_count = [](std::string_view text) { return parse_integer<std::size_t>(text); };
  add_parsed(app, "--top", "N", presentation.text.top, parse_count, "a whole number",
             "Show this many findings and other sites (default 5)")
      ->group(group);
  app.add_flag("-v,--verbose", presentation.text.verbose, "Show every site, with whole stacks")
      ->group(group);
  app.add_flag("--fail-on-leak", presentation.fail_on_leak, "Exit with status 1 if a site leaks")
      ->group(group);
}

void add_debug_search(CLI::App& app, DebugSearch& search) {
  const std::string group = "Names";
  const CLI::Validator is_directory = CLI::Validator(CLI::ExistingDirectory).description("");
  app.add_option("--debug-dir", search.directories,
                 "Look for debug files anywhere in this folder. Repeatable")
      ->type_name("DIR")
      ->allow_extra_args(false)
      ->check(is_directory)
      ->group(group);
  app.add_option("--sysroot", search.sysroot,
                 "Look for programs and debug files under this root too")
      ->type_name("DIR")
      ->check(is_directory)
      ->group(group);
  app.add_flag_callback(
         "--debuginfod",
         [&search] {
           require_debuginfod();
           search.debuginfod = true;
         },
         "Fetch debug files from the servers in DEBUGINFOD_URLS")
      ->group(group);
}

void add_sampling(CLI::App& app, SamplingPolicy& sampling) {
  const std::string group = "Sampling";
  const auto parse_share = [](std::string_view text) {
    const auto share = parse_percent(text);
    return share >= 1e-4 && share <= 1.0 ? share : std::nullopt;
  };
  const auto parse_interval = [](std::string_view text) {
    const auto size = parse_size(text);
    return size > 0U && size <= stub::longest_interval ? size : std::nullopt;
  };
  const auto parse_seed = [](std::string_view text) { return parse_integer<std::uint64_t>(text); };

  auto* const budget =
      add_parsed(app, "--max-overhead", "PERCENT", sampling.max_overhead, parse_share,
                 "a percentage from 0.01 to 100",
                 "The most of any second that a thread may lose to samples\n(default 1%)")
          ->group(group);
  auto* const interval =
      add_parsed(app, "--sample-interval", "SIZE", sampling.interval, parse_interval,
                 "a size from 1 to 64GiB, such as 4096, 64k or 1MiB",
                 "Sample once in this many bytes, whatever it costs the process")
          ->group(group)
          ->excludes(budget);
  app.add_flag_callback(
         "--exact", [&sampling] { sampling.interval = 0; },
         "Record every allocation. A busy process slows down a lot")
      ->group(group)
      ->excludes(budget, interval);
  sampling.seed = std::random_device()();
  add_parsed(app, "--seed", "N", sampling.seed, parse_seed, "a whole number",
             "Seed of the sampler (default: random)")
      ->group(group);
}

// "pool_alloc:2", or "Pool::take:2". `role` is the field of the signature that the number gives.
void add_private_function(CLI::App& app, const std::string& name, const std::string& type,
                          std::uint8_t Signature::* role, HookOptions& hooks,
                          const std::string& help) {
  const auto add = [=, &hooks](const std::string& text) {
    const std::size_t colon = text.rfind(':');
    const auto position = parse_integer<std::uint8_t>(text.substr(colon + 1));
    if (colon == 0 || colon == std::string::npos || !position || *position < 1 ||
        *position > Arguments().size()) {
      throw UsageError(fmt::format("{} wants {}, with an argument number from 1 to 6, not '{}'",
                                   name, type, text));
    }
    // Given to both options, a function resizes.
    auto& functions = hooks.private_functions;
    auto function = std::ranges::find(functions, text.substr(0, colon), &AllocatorFunction::name);
    if (function == functions.end())
      function = functions.insert(function, {text.substr(0, colon), {}});
    function->signature.*role = *position;
    function->signature.nests = function->signature.allocates();
  };
  app.add_option_function<std::string>(name, add, help)
      ->type_name(type)
      ->trigger_on_parse()
      ->group("Allocators");
}

void add_allocators(CLI::App& app, HookOptions& hooks) {
  add_private_function(app, "--alloc", "FUNC:SIZE_ARG", &Signature::size, hooks,
                       "Also hook this function, which returns a block of the size\n"
                       "in that argument (from 1). It must not throw. Repeatable");
  add_private_function(app, "--free", "FUNC:PTR_ARG", &Signature::pointer, hooks,
                       "Also hook this function, which frees that argument");
  app.add_flag_callback(
         "--no-mmap", [&hooks] { hooks.mappings = false; }, "Do not hook mmap, munmap and mremap")
      ->group("Allocators");
}

void add_watch(CLI::App& app, WatchCommand& command) {
  WatchOptions& options = command.options;
  const std::string times = "a time such as 90, 1.5s, 500ms, 10m or 2h";
  const auto parse_length = [](std::string_view text) {
    const auto time = parse_duration(text);
    return time > Seconds::zero() ? time : std::nullopt;
  };
  const auto parse_kind = [](std::string_view text) -> std::optional<Breakpoints> {
    if (text == "jump") return Breakpoints::jump;
    return text == "trap" ? std::optional(Breakpoints::trap) : std::nullopt;
  };
  add_parsed(app, "-d,--duration", "TIME", options.duration, parse_length, times,
             "Stop after this long (default: at Ctrl-C, or when it exits)");
  add_parsed(app, "--breakpoints", "KIND", options.breakpoints, parse_kind, "jump or trap",
             "jump (default): malloc jumps to a small stub that is mapped\n"
             "  into the process. Fast, and safe even if heapspy is killed\n"
             "trap: maps nothing, but stops a thread at every call, and a\n"
             "  SIGKILL of heapspy kills the process");
  app.add_flag("--follow-children", options.follow_children,
               "Attach to its descendants too, present and future, and again\nafter an exec");
  add_allocators(app, options.hooks);
  add_sampling(app, options.sampling);
  add_parsed(app, "--min-age", "TIME", options.min_age, parse_duration, times,
             "Do not suspect blocks that are younger than this")
      ->group("Report");
  app.add_option("--json", command.json_path,
                 "Also write the report as JSON; - prints it in place of the text")
      ->type_name("FILE")
      ->group("Report");
  add_presentation(app, command.presentation);
  add_debug_search(app, options.debug_search);
}

CLI::App* add_report(CLI::App& app, ReportCommand& command) {
  CLI::App* const report = app.add_subcommand("report", "Show a saved report. Touches no process");
  const auto parse_format = [](const std::string& text) {
    return text == "text" || text == "json" ? std::optional(text) : std::nullopt;
  };
  report->add_option("FILE", command.input, "A report from --json; - is standard input")
      ->type_name("")
      ->required();
  add_parsed(*report, "--format", "FORMAT", command.format, parse_format, "text or json",
             "text (default) or json");
  report->add_option("-o,--output", command.output, "Write to this file")->type_name("FILE");
  add_presentation(*report, command.presentation);
  add_debug_search(*report, command.debug_search);
  return report;
}

// CLI11's own help would list each option's exclusions too.
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_size() == 0 ? "" : " " + option->get_type_name();
  }
};

}  // namespace

Command parse_command_line(int argc, const char* const* argv) {
  WatchCommand watch;
  WatchCommand run;
  ReportCommand report;
  DoctorCommand doctor;
  CleanCommand clean;

  CLI::App app(summary, "heapspy");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("--version", "heapspy " HEAPSPY_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  CLI::App* const is_run =
      app.add_subcommand("run", "Start a program, and watch it from its first allocation");
  add_watch(*is_run, run);
  is_run->add_option("PROGRAM", run.program, "The program and its arguments, after --")
      ->type_name("")
      ->required();
  const CLI::App* const is_report = add_report(app, report);
  CLI::App* const is_doctor = app.add_subcommand(
      "doctor", "Say whether attaching would work, and if not, why. Changes nothing");
  add_pid(*is_doctor, doctor.pid, "The process to check");
  CLI::App* const is_clean =
      app.add_subcommand("clean", "Remove what a killed heapspy left dormant in a process");
  add_pid(*is_clean, clean.pid, "The process to clean, with its children")->required();
  add_debug_search(*is_doctor, doctor.debug_search);
  CLI::Option* const pid = add_pid(app, watch.options.pid, "The process to watch");
  app.add_option("--name", watch.name, "The process to watch, by its program's name")
      ->type_name("NAME")
      ->excludes(pid);
  add_watch(app, watch);
  app.footer(examples);

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return PrintCommand{app.help()};
  } catch (const CLI::CallForVersion& version) {
    return PrintCommand{std::string(version.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{} (see heapspy --help)", error.what()));
  }

  if (app.get_subcommands().empty()) {
    if (watch.options.pid == Pid{} && !watch.name)
      throw UsageError("say which process to watch, with --pid or --name (see heapspy --help)");
    return watch;
  }
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() == 0) continue;
    throw UsageError(fmt::format("{} cannot come before '{}' (see heapspy --help)",
                                 option->get_name(), app.get_subcommands().front()->get_name()));
  }
  if (is_run->parsed()) return run;
  if (is_report->parsed()) return report;
  return is_doctor->parsed() ? Command(doctor) : Command(clean);
}

}  // namespace heapspy
