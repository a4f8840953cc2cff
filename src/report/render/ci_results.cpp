#include "report/render/ci_results.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/text.h"
#include "report/frames.h"
#include "report/losses.h"
#include "report/phrases.h"
#include "report/render/ci_rules.h"
#include "report/render/process_shares.h"
#include "report/render/text_writer.h"
#include "report/summary.h"
#include "report/words.h"

namespace heapspy {
namespace {

class ResultCollector {
  using Level = CiResults::Level;
  using Result = CiResults::Result;
  using Rule = CiResults::Rule;

 public:
  ResultCollector(CiResults& all, const GateOutcome& outcome) : all_(all), outcome_(outcome) {}

  void collect() {
    all_.headline = printable(summary_.headline.text);
    for (const Notice& notice : report_.notices)
      all_.blind_spots.push_back(printable(worded(notice).message));
    for (const std::string& death : summary_.deaths) all_.blind_spots.push_back(printable(death));
    for (const Report::Process& process : report_.processes)
      all_.commands.push_back(
          printable(whole_command_text(paths_.relative_command(process.command))));

    if (report_.errors) {
      for (const Report::Error& error : *report_.errors) add_error(error);
    }
    for (std::size_t index = 0; index < report_.findings.size(); ++index) add_finding(index);
    add_losses_without_stacks();
    add_missing_puts();
    add_unanswered();
    std::ranges::stable_sort(all_.results, {}, &Result::level);
  }

 private:
  // The lines that `write_part` puts on a page of the text report, but with the project's paths.
  std::string lines_of(const std::function<void(const TextPage&)>& write_part) const {
    std::string text;
    const Writer append = [&](std::string_view piece) { text += piece; };
    write_part(TextPage(report_, options_, append));
    return text;
  }

  std::string located_text(const Report::Frame& frame) const {
    const auto file = paths_.source_of(frame);
    if (!file || !frame.function) return frame_text(frame);
    return fmt::format("{} {} {}{}", frame_name(frame, false), frame.approximate ? "near" : "at",
                       file->path, frame.line > 0 ? fmt::format(":{}", *frame.line) : "");
  }

  // An annotation shows only in the project's own files. So where the blame is on a dependency's
  // line, it goes on the project's call of that.
  std::optional<CiResults::Place> place_in(const Report::Stack& stack, std::size_t blamed) const {
    if (blamed >= stack.size()) return std::nullopt;
    const auto is_own = [&](std::uint32_t index) {
      const auto file = paths_.source_of(report_.frames[index]);
      return file && file->is_in_project;
    };
    const std::span outwards = std::span(stack).subspan(blamed);
    const auto own = std::ranges::find_if(outwards, is_own);
    const Report::Frame& frame = report_.frames[own != outwards.end() ? *own : outwards.front()];
    const std::string function = printable(frame.function.value_or(""));
    if (const auto file = paths_.source_of(frame))
      return CiResults::Place{*file, std::max(frame.line.value_or(0), 0), function};
    if (!frame.module || frame.module->empty()) return std::nullopt;
    return CiResults::Place{paths_.program_at(*frame.module), 0, function};
  }

  std::string caller_in(const Report::Stack& stack, std::size_t blamed) const {
    return blamed < stack.size() ? located_text(report_.frames[stack[blamed]]) : "an unknown place";
  }

  Result& add(Rule rule, Level level, std::string_view title, std::string details = {}) {
    return all_.results.emplace_back(Result{rule, level, {printable(title), std::move(details)}});
  }

  void give_to(Result& result, std::size_t process) const {
    result.parts.push_back({process, result.words});
    const std::vector<std::string>& command = report_.processes[process].command;
    if (!result.place && !command.empty() && !command.front().empty())
      result.place = {paths_.program_at(command.front())};
  }

  // A pid is shared by the programs that one process runs in turn, and in a merge by strangers.
  // The result is then no one's, since a wrong test's name would be worse than none.
  void give_to_pid(Result& result, int pid) const {
    const auto& processes = report_.processes;
    const auto has_pid = [&](const Report::Process& each) {
      return each.pid == pid && (each.end != WatchEnd::exec || !each.start);
    };
    if (std::ranges::count_if(processes, has_pid) == 1)
      give_to(result, std::ranges::find_if(processes, has_pid) - processes.begin());
  }

  // No gate counts these, but someone who has set none wants every bug to show.
  Level level_outside_gate() const {
    return outcome_.is_asked_for ? Level::warning : Level::failure;
  }

  CiResults::Words finding_words(const Report::Finding& finding, const std::string& amount,
                                 std::span<const std::size_t> sites,
                                 std::span<const std::string> notes) const {
    const Report::Site& site = report_.sites[sites.front()];
    const std::size_t blamed = blamed_frame(report_, site);
    std::string title = site.verdict == Verdict::lost ? "Lost" : "Growing";
    if (finding.change) title += fmt::format(" ({})", word_for(*finding.change));
    title += fmt::format(
        ": {}{}from {}", amount, amount.empty() ? "" : ", ",
        site.stack.empty() ? culprit_text(report_, site) : caller_in(site.stack, blamed));
    if (finding.dropped) title += ", dropped by " + caller_in(finding.dropped->stack, 0);
    if (site.holder) title += ", held by " + *site.holder;
    return {printable(title), lines_of([&](const TextPage& page) {
              for (const std::string& note : notes) page.paragraph("", note);
              if (sites.size() > 1) page.line("One of its {} stacks:", sites.size());
              write_site(page, "", site);
            })};
  }

  void add_finding(std::size_t index) {
    constexpr std::size_t most_traces = 5;
    const Report::Finding& finding = report_.findings[index];
    const ReportSummary::Finding& summary = summary_.findings[index];
    const auto failing = outcome_.failing_findings.find(index);
    const bool fails = failing != outcome_.failing_findings.end();
    const std::span sites(fails ? failing->second : finding.sites);
    const Report::Site& first = report_.sites[sites.front()];
    Result result{.rule = first.verdict == Verdict::lost ? Rule::lost : Rule::growing,
                  .level = fails ? Level::failure : Level::warning,
                  .words = finding_words(finding, summary.amount, sites, summary.notes),
                  .place = place_in(first.stack, blamed_frame(report_, first)),
                  .change = finding.change};
    if (finding.dropped) {
      result.origin = std::exchange(result.place, place_in(finding.dropped->stack, 0));
      result.traces.push_back({"Dropped by", &finding.dropped->stack});
    }
    for (const std::size_t site : sites.first(std::min(sites.size(), most_traces)))
      result.traces.push_back({"Allocated by", &report_.sites[site].stack});
    const std::vector<ProcessShare> shares = shares_of(report_, sites);
    for (const ProcessShare& share : shares) {
      give_to(result, share.process);
      if (shares.size() > 1)
        result.parts.back().words = finding_words(finding, share.amount, share.sites, {});
    }
    all_.results.push_back(std::move(result));
  }

  void add_losses_without_stacks() {
    for (std::size_t index = 0; index < report_.processes.size(); ++index) {
      const Report::Process& process = report_.processes[index];
      const Losses& losses = process.balance.losses;
      const bool fails = outcome_.failing_without_sites.contains(index);
      if (!process.scan || !(fails || losses.lack_sites || losses.has_any_without_sites()))
        continue;
      Result& result = add(
          Rule::lost_without_stack, fails ? Level::failure : Level::warning,
          fmt::format("Lost in the whole heap: {} in {}", format_bytes(process.scan->lost_bytes),
                      format_count(process.scan->lost_blocks, "block")),
          lines_of([&](const TextPage& page) {
            write_lost_groups(page, *process.scan);
            page.paragraph("", describe(Rule::lost_without_stack).remedy);
          }));
      if (report_.comparison) result.change = report_.comparison->lost_change;
      give_to(result, index);
    }
  }

  void add_error(const Report::Error& error) {
    const Rule rule =
        error.kind == ErrorKind::double_free ? Rule::double_free : Rule::realloc_after_free;
    const std::size_t blamed = first_own_frame(report_, error.stack);
    const std::vector<CiResults::Trace> traces = {{"Called by", &error.stack},
                                                  {"The block had been freed by", &error.freed_at},
                                                  {"It was allocated by", &error.allocated_at}};
    Result& result = add(rule, level_outside_gate(),
                         fmt::format("{}{} in {}", describe(rule).name,
                                     error.times > 1 ? fmt::format(", {} times,", error.times) : "",
                                     caller_in(error.stack, blamed)),
                         lines_of([&](const TextPage& page) {
                           for (const auto& [heading, stack] : traces) {
                             page.line("{}", heading);
                             page.stack("", *stack, first_own_frame(report_, *stack));
                           }
                         }));
    result.place = place_in(error.stack, blamed);
    result.traces = traces;
    give_to_pid(result, error.pid);
  }

  void add_missing_puts() {
    if (!report_.reference_groups) return;
    std::map<std::uint64_t, std::set<int>> pids;
    if (report_.references) {
      for (const Report::Reference& object : *report_.references)
        pids[object.group].insert(object.pid);
    }
    for (std::size_t index = 0; index < report_.reference_groups->size(); ++index) {
      const Report::ReferenceGroup& group = (*report_.reference_groups)[index];
      const std::size_t blamed = std::min<std::size_t>(group.blamed_frame, group.stack.size() - 1);
      Result& result =
          add(Rule::missing_put, level_outside_gate(),
              "Missing put for the reference taken in " + caller_in(group.stack, blamed),
              lines_of([&](const TextPage& page) {
                page.line("{}{}{} left with {} too many", group.estimated ? "About " : "",
                          format_count(group.objects, "object"),
                          group.type ? " of type " + *group.type : "",
                          format_count(group.missing_puts, "reference"));
                page.stack("", group.stack, blamed);
              }));
      result.place = place_in(group.stack, blamed);
      result.traces = {{"Taken by", &group.stack}};
      for (const int pid : pids[index]) give_to_pid(result, pid);
    }
  }

  void add_unanswered() {
    for (const auto& [process, reason] : outcome_.unchecked_processes)
      give_to(add(Rule::unchecked, Level::no_answer, "Not checked: " + reason), process);
    for (const std::string& reason : outcome_.unchecked_elsewhere)
      add(Rule::unchecked, Level::no_answer, "Not checked: " + reason);
    if (outcome_.program_status != 0) {
      add(Rule::program_failed, Level::no_answer,
          fmt::format("The program ended with status {}", outcome_.program_status));
    }
  }

  CiResults& all_;
  const GateOutcome& outcome_;
  const Report& report_ = all_.report;
  const ProjectPaths& paths_ = all_.paths;
  const ReportSummary summary_ = summarise(report_);
  const TextOptions options_{
      .frame_text = [this](const Report::Frame& frame) { return located_text(frame); }};
};

}  // namespace

CiResults collect_ci_results(const Report& report, const GateOutcome& outcome) {
  CiResults all{report};
  ResultCollector(all, outcome).collect();
  return all;
}

std::string commands_text(const CiResults& all, const CiResults::Result& result) {
  std::set<std::string_view> seen;  // Forked workers have one command.
  std::string text;
  for (const CiResults::Part& part : result.parts) {
    const std::string& command = all.commands[part.process];
    if (seen.insert(command).second) text += fmt::format("In {}\n", command);
  }
  return text;
}

}  // namespace heapspy
