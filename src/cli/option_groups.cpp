#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "function_options.h"
#include "option_groups.h"

#include "base/error.h"
#include "base/random_seed.h"
#include "base/text.h"
#include "base/units.h"
#include "probe/stub/gaps.h"
#include "report/words.h"
#include "symbols/debuginfod.h"

namespace heapspy {
namespace {

constexpr const char* times = "a time such as 90, 1.5s, 500ms, 10m or 2h";
constexpr const char* addresses = "HOST:PORT, [IPV6]:PORT, or a PORT on loopback";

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

// One of the words, which are in the order of the enumeration's values.
template <typename Enum, typename Words>
CLI::Option* add_choice(CLI::App& app, const std::string& name, const std::string& type,
                        Enum& value, const Words& words, const std::string& help) {
  const auto parse = [words](std::string_view text) {
    const auto found = std::ranges::find(words, text);
    return found != words.end() ? std::optional(static_cast<Enum>(found - words.begin()))
                                : std::nullopt;
  };
  const std::string wanted =
      fmt::format("{} or {}", fmt::join(words.begin(), words.end() - 1, ", "), words.back());
  return add_parsed(app, name, type, value, parse, wanted, help);
}

std::optional<Pid> parse_pid(std::string_view text) {
  const auto number = parse_integer<int>(trim(text));
  return number > 0 ? std::optional(Pid{*number}) : std::nullopt;
}

std::optional<Seconds> parse_length(std::string_view text) {
  const auto time = parse_duration(text);
  return time > Seconds::zero() ? time : std::nullopt;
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
  sampling.seed = static_cast<std::uint32_t>(random_seed());
  add_parsed(app, "--seed", "N", sampling.seed, parse_seed, "a whole number",
             "Seed of the sampler (default: random)")
      ->group(group);
}

void add_allocators(CLI::App& app, HookOptions& hooks) {
  const auto add_function = [&](const char* name, const char* type, auto* add, const char* help) {
    app.add_option_function<std::string>(
           name, [add, &hooks](const std::string& text) { add(text, hooks.private_functions); },
           help)
        ->type_name(type)
        ->trigger_on_parse()
        ->group("Allocators");
  };
  add_function("--alloc", "FUNC:SIZE_ARG|FUNC:=SIZE", add_allocating_function,
               "Also hook this function, which returns a block of the size\n"
               "in that argument (from 1), or of that size. It must not throw.\n"
               "Without symbols, FUNC is FILE+0xOFFSET. Repeatable");
  add_function("--free", "FUNC:PTR_ARG", add_freeing_function,
               "Also hook this function, which frees that argument");
  app.add_flag_callback(
         "--no-mmap", [&hooks] { hooks.mappings = false; }, "Do not hook mmap, munmap and mremap")
      ->group("Allocators");
  app.add_flag("--lua", hooks.lua, "Add Lua frames to stacks, and hook LuaJIT's own allocator")
      ->group("Allocators");
}

void add_lifetimes(CLI::App& app, WatchOptions& options) {
  const std::string group = "A block's life";
  app.add_option_function<std::string>(
         "--refcount",
         [&options](const std::string& text) {
           if (const auto field = parse_field_name(text)) {
             if (options.count_field) throw UsageError("--refcount can follow only one TYPE.FIELD");
             options.count_field = field;
           } else {
             add_counting_functions(text, options.hooks.private_functions);
           }
         },
         "Also hook these two functions, and say which get has no put.\nThe object is the first "
         "argument, or as in GET@2 or GET@ret;\nPUT@*1 takes a pointer to its pointer.\n'gobject' "
         "stands for GLib's. Repeatable.\nTYPE.FIELD follows a count that is changed inline, with "
         "watchpoints.\nFor some seconds that costs up to 4 times --max-overhead,\nand slows large "
         "copies down")
      ->type_name("GET:PUT|TYPE.FIELD")
      ->trigger_on_parse()
      ->group(group);
  app.add_flag_callback(
         "--no-drops", [&options] { options.looks_for_drops = false; },
         "Do not look for the line that drops a leaking site's blocks")
      ->group(group);
  app.add_flag("--free-stacks", options.sampling.wants_free_stacks,
               "Say where blocks are freed; with --exact, catch double frees")
      ->group(group);
  app.add_flag("--stats", options.sampling.wants_failures,
               "Add a table of blocks by size, and of failed calls")
      ->group(group);
}

// Options are applied in the order in which they were added, so `breakpoints` has been by then.
void add_unwinder(CLI::App& app, WatchOptions& options, const CLI::Option& breakpoints) {
  const auto choose = [&](std::string_view text) -> std::optional<bool> {
    if (text != "ptrace") return text == "cached" ? std::optional(false) : std::nullopt;
    if (breakpoints.count() > 0 && options.breakpoints == Breakpoints::jump)
      throw UsageError("--unwinder ptrace needs a stopped thread, so not --breakpoints jump");
    options.breakpoints = Breakpoints::trap;
    return true;
  };
  add_parsed(app, "--unwinder", "KIND", options.sampling.unwinds_with_ptrace, choose,
             "cached or ptrace",
             "cached (default), or ptrace: libunwind-ptrace as it comes, to\n"
             "check a doubtful stack. Very slow; implies --breakpoints trap");
}

// Options are applied in the order in which they were added, so --scan has been by then.
void add_scan_above(CLI::App& app, ScanOptions& scan) {
  const auto parse = [&scan](std::string_view text) -> std::optional<ScanOptions::Threshold> {
    if (scan.when == ScanOptions::When::never)
      throw UsageError("--scan-above asks for a scan, so not --scan never");
    if (!trim(text).ends_with('%')) return parse_size(text);
    const auto share = parse_percent(text);
    if (share > 0.0 && share <= 1.0) return ScanOptions::ShareOfLimit{*share};
    return std::nullopt;
  };
  add_parsed(app, "--scan-above", "SIZE|PERCENT", scan.above, parse,
             "a size such as 500M or 2GiB, or a percentage up to 100%",
             "Scan when resident memory first passes this size, or this share\n"
             "of its limit, so that a peak has holders (default: 85% of a\n"
             "control group's limit, unless heapspy is in that group too)")
      ->group("Scan");
}

void add_gate(CLI::App& app, Presentation& presentation) {
  const std::string group = "Failing";
  const auto parse_kind = [](std::string_view text) -> std::optional<Gate::FailOn> {
    if (text == "lost") return Gate::FailOn::lost;
    return text == "growing" ? std::optional(Gate::FailOn::growing) : std::nullopt;
  };
  CLI::Option* const kind =
      add_parsed(app, "--fail-on", "KIND", presentation.fail_on, parse_kind, "lost or growing",
                 "Exit with status 1 if memory is lost, or also if it is growing;\n"
                 "and with 3 if that could not be checked")
          ->group(group);
  app.add_flag_callback(
         "--fail-on-leak", [&presentation] { presentation.fail_on = Gate::FailOn::growing; },
         "The same as --fail-on growing")
      ->group(group)
      ->excludes(kind);
  const auto parse_rate = [](std::string_view text) {
    return parse_size(text.ends_with("/s") ? text.substr(0, text.size() - 2) : text);
  };
  const std::string sizes = "a size such as 4096, 64k or 1MiB";
  add_parsed(app, "--min-rate", "SIZE", presentation.min_rate, parse_rate, sizes,
             "A finding under this much a second does not fail")
      ->group(group);
  add_parsed(app, "--min-bytes", "SIZE", presentation.min_bytes, parse_size, sizes,
             "Nor does one under this much in all")
      ->group(group);
}

void add_observers(CLI::App& app, ObserverOptions& observers) {
  add_parsed(app, "--snapshot-every", "TIME", observers.snapshot_period, parse_length, times,
             "Rewrite the --json file this often. SIGUSR1 does it at once")
      ->group("Report");
  add_parsed(
      app, "--serve", "ADDRESS", observers.server, Endpoint::parse, addresses,
      "Offer the report, /metrics and /debug/pprof/heap over HTTP.\nA port alone is on loopback")
      ->group("Other machines");
}

}  // namespace

CLI::Option* add_pid(CLI::App& app, std::optional<Pid>& pid, const std::string& help) {
  return add_parsed(app, "-p,--pid", "PID", pid, parse_pid, "one process id", help);
}

CLI::Option* add_pid(CLI::App& app, Pid& pid, const std::string& help) {
  return add_parsed(app, "-p,--pid", "PID", pid, parse_pid, "one process id", help);
}

void add_target(CLI::App& app, WatchCommand& command, const std::string& verb) {
  CLI::Option* const pid = add_pid(app, command.options.pid, "The process to " + verb);
  app.add_option("--name", command.name, "The same, by its program's name")
      ->type_name("NAME")
      ->excludes(pid);
}

void add_core(CLI::App& app, CorePaths& paths) {
  CLI::Option* const core =
      app.add_option("--core", paths.core, "A core file instead, plain or packed with zstd")
          ->type_name("FILE")
          ->excludes("--pid", "--name", "--follow-children");
  app.add_option("--exe", paths.program, "Its program, if that is not where the core says")
      ->type_name("FILE")
      ->needs(core);
}

void add_presentation(CLI::App& app, Presentation& presentation) {
  const std::string group = "Report";
  const auto parse_count = [](std::string_view text) { return parse_integer<std::size_t>(text); };
  app.add_option("--json", presentation.json_path,
                 "Also write the report as JSON; - prints it in place of the text")
      ->type_name("FILE")
      ->group(group);
  add_choice(app, "--format", "FORMAT", presentation.format, words_for(Format{}),
             "text (default), json, html; for CI, junit, sarif or github;\n"
             "for profile viewers, folded, pprof, speedscope or massif")
      ->group(group);
  app.add_option("-o,--output", presentation.output,
                 "Write it to this file, not to standard output")
      ->type_name("FILE")
      ->group(group);
  add_parsed(app, "--top", "N", presentation.text.top, parse_count, "a whole number",
             "Show this many findings and other sites (default 5). All\nthat fails a gate is shown "
             "as well")
      ->group(group);
  app.add_flag("-v,--verbose", presentation.text.verbose, "Show every site, with whole stacks")
      ->group(group);
  app.add_flag("--by-holder", presentation.text.by_holder,
               "Export a watch's holders in place of its stacks, as for a scan")
      ->group(group);
  app.add_flag_callback(
         "--show-contents", [&presentation] { presentation.secrets = Secrets::shown; },
         "Do not mask credentials in command lines and source lines. A\n"
         "scan also adds the first bytes of lost blocks, and some keys\n"
         "and text of each holder. All of these may be secrets")
      ->group(group);
  app.add_option("--suppressions", presentation.suppression_files,
                 "Hide the sites that these LeakSanitizer or Valgrind rules\nmatch. Repeatable")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->group(group);
  add_gate(app, presentation);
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

void add_scan(CLI::App& app, WatchCommand& command) {
  ScanOptions& scan = command.options.scan;
  add_parsed(app, "--max-pause", "TIME", scan.max_pause, parse_length, times,
             fmt::format("The longest that a scan may stop the process (default {:g}s)",
                         scan.max_pause.count()))
      ->group("Scan");
  app.add_flag("--scan-stopped", scan.stopped,
               "Hold the process for the whole scan, within --max-pause.\n"
               "Without it the process runs on while it is read")
      ->group("Scan");
  constexpr std::size_t most_jobs = 64;
  const auto parse_jobs = [](std::string_view text) {
    const auto jobs = parse_integer<std::size_t>(text);
    return jobs && *jobs >= 1 && *jobs <= most_jobs ? jobs : std::nullopt;
  };
  add_parsed(app, "--jobs", "N", scan.jobs, parse_jobs,
             fmt::format("a number from 1 to {}", most_jobs),
             "The most threads that a scan uses (default: one for each\n"
             "core that the process is not using, up to 8)")
      ->group("Scan");
  const auto add_hints = [&scan](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const auto hint = parse_type_hint(text);
      if (!hint)
        throw UsageError(fmt::format(
            "--type-hint wants STRUCT.FIELD=TYPE, STRUCT.FIELD[]=TYPE or VARIABLE[]=TYPE, not '{}'",
            text));
      scan.type_hints.push_back(*hint);
    }
  };
  app.add_option_function<std::vector<std::string>>(
         "--type-hint", add_hints,
         "What a void*, a union or, with [], a container holds. Repeatable")
      ->type_name("STRUCT.FIELD=TYPE")
      ->allow_extra_args(false)
      ->group("Scan");
  app.add_flag("--no-holders", scan.skips_holders, "Look only for lost blocks, which is quicker")
      ->group("Scan");
  app.add_flag_callback(
         "--no-python", [&hooks = command.options.hooks] { hooks.python = false; },
         "Treat CPython as any native program")
      ->group("Scan");
  add_presentation(app, command.presentation);
  add_debug_search(app, command.options.debug_search);
}

void add_questions(CLI::App& app, HeapQuestions& questions) {
  const std::string group = "Looking inside";
  const auto parse_name = [](const std::string& text) {
    return trim(text).empty() ? std::nullopt : std::optional(text);
  };
  add_parsed(app, "--holder", "PATH", questions.holder, parse_name, "a path from a report",
             "Only this holder, opened: what is in it, and its largest\n"
             "elements. Their keys need --show-contents")
      ->group(group);
  add_parsed(app, "--type", "NAME", questions.type, parse_name, "the name of a type",
             "The blocks of this type, and who holds them")
      ->group(group);
  add_parsed(app, "--why", "ADDRESS", questions.address, parse_address,
             "an address such as 0x55d0c0a0, or a decimal one such as Python's id()",
             "What the block at this address is, and the paths that keep it")
      ->group(group);
  app.add_flag("--browse", questions.browses,
               "Walk the holders in the terminal, from where those three say")
      ->group(group);
}

void add_watch(CLI::App& app, WatchCommand& command) {
  WatchOptions& options = command.options;
  add_parsed(app, "-d,--duration", "TIME", options.duration, parse_length, times,
             "Stop after this long (default: at Ctrl-C, or when it exits)");
  const CLI::Option* const breakpoints =
      add_choice(app, "--breakpoints", "KIND", options.breakpoints, words_for(Breakpoints{}),
                 "jump (default, but absent on 32-bit ARM): malloc jumps to a\n"
                 "  small stub in the process. Fast, and safe if heapspy is killed\n"
                 "trap: maps nothing, but stops a thread at every call, and a\n"
                 "  SIGKILL of heapspy kills the process");
  add_unwinder(app, options, *breakpoints);
  add_trust(app, options.sampling.trusts_seccomp);
  app.add_flag("--follow-children", options.follow_children,
               "Watch its descendants too, present and future, and whatever\nprograms they run");
  add_allocators(app, options.hooks);
  add_sampling(app, options.sampling);
  add_lifetimes(app, options);
  add_choice(app, "--scan", "WHEN", options.scan.when, word_list("auto", "always", "never"),
             "Whether to look for blocks that nothing points to: auto\n"
             "(default), never, or always, which lifts the limits on\n"
             "pause and memory")
      ->group("Scan");
  add_scan(app, command);
  add_parsed(app, "--min-age", "TIME", options.min_age, parse_duration, times,
             "Do not suspect blocks that are younger than this")
      ->group("Report");
  app.add_option("--record", command.recording,
                 "Stream raw events to a FILE, to - or to tcp://HOST:PORT, for\n`report` or "
                 "`collect`. Makes no report here, unless asked to")
      ->type_name("WHERE")
      ->group("Other machines");
  add_observers(app, command.observers);
}

void add_long_watch(CLI::App& app, WatchCommand& command) {
  app.add_flag("--wait", command.waits,
               "Wait for the process to appear, and for the next whenever it\n"
               "ends. Each watch makes a report")
      ->needs("--name")
      ->excludes("--record", "--fail-on", "--fail-on-leak");
  const auto parse_periods = [](std::string_view text) {
    const auto period = parse_length(text);
    return period ? std::optional(ScanOptions::Periods{*period, *period}) : std::nullopt;
  };
  add_parsed(app, "--scan-every", "TIME", command.options.scan.periods, parse_periods, times,
             "Scan this often while watching (default: only at the end; with\n"
             "--serve, after 30s and then ever more rarely, up to 10m)")
      ->group("Scan");
  add_scan_above(app, command.options.scan);
}

void add_only(CLI::App& app, WatchOptions& options) {
  const auto add = [&options](const std::string& pattern) {
    if (pattern.empty())
      throw UsageError("--only wants a program's name, or a pattern for its path");
    const bool is_relative = pattern.find('/') != std::string::npos && !pattern.starts_with('*');
    options.only.push_back(
        is_relative ? std::filesystem::weakly_canonical(std::filesystem::absolute(pattern)).string()
                    : pattern);
  };
  app.add_option_function<std::string>(
         "--only", add,
         "Watch only the programs with this name or path, in which *\n"
         "stands for anything, as in 'build/*'. Repeatable")
      ->type_name("PATTERN")
      ->trigger_on_parse();
}

void add_ctest(CLI::App& app, Presentation& presentation) {
  const auto use = [&presentation](const std::string& path) {
    presentation.output = path;
    presentation.is_for_ctest = true;
  };
  app.add_option_function<std::string>(
         "--log-file", use,
         "As `ctest -T memcheck` gives it: write the report there, and\n"
         "be silent; but if the gate does not pass, print it and abort")
      ->type_name("FILE")
      ->group("Failing")
      ->excludes("--output");
}

void add_collect(CLI::App& app, CollectCommand& command) {
  add_parsed(app, "--listen", "HOST:PORT", command.options.address, Endpoint::parse, addresses,
             "Where to listen. Nothing is encrypted or authenticated")
      ->required();
  add_parsed(app, "-d,--duration", "TIME", command.options.duration, parse_length, times,
             "Stop after this long (default: when all recordings have ended)");
  app.add_option("--record", command.recording, "Also save what is received")->type_name("FILE");
  add_presentation(app, command.presentation);
  add_observers(app, command.observers);
  add_no_live(app, command.observers);
  add_debug_search(app, command.options.debug_search);
}

void add_trust(CLI::App& app, bool& trusts_seccomp) {
  app.add_flag("--trust-seccomp", trusts_seccomp,
               "Go ahead under a seccomp filter that cannot be read. It must\n"
               "allow the calls that `doctor` lists, as Docker's default does");
}

void add_no_live(CLI::App& app, ObserverOptions& observers) {
  app.add_flag_callback(
         "--no-live", [&observers] { observers.wants_live_view = false; },
         "Print plain lines while watching, even on a terminal")
      ->group("Report");
}

}  // namespace heapspy
