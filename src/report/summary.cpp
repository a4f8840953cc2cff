#include "report/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "report/change_summary.h"
#include "report/copy_phrases.h"
#include "report/headline.h"
#include "report/holder_phrases.h"
#include "report/losses.h"
#include "report/memory_phrases.h"
#include "report/peak_phrases.h"
#include "report/phrases.h"
#include "report/pool_phrases.h"
#include "report/runtime_phrases.h"
#include "report/scan_total.h"
#include "report/words.h"

namespace heapspy {
namespace {

using Tone = ReportSummary::Tone;

Tone tone_of(Diagnosis diagnosis) {
  constexpr std::array tones = {Tone::lost,    Tone::growing, Tone::growing,
                                Tone::growing, Tone::steady,  Tone::plain};
  return tones.at(raw(diagnosis));
}

void drop_empty_columns(ReportSummary::Table& table) {
  for (std::ptrdiff_t column = std::ssize(table.columns); column-- > 0;) {
    if (std::ranges::any_of(table.rows,
                            [&](const auto& row) { return !row.cells[column].empty(); }))
      continue;
    table.columns.erase(table.columns.begin() + column);
    for (ReportSummary::Table::Row& row : table.rows) row.cells.erase(row.cells.begin() + column);
  }
}

class Summariser {
 public:
  Summariser(const Report& report, bool in_full) : report_(report), in_full_(in_full) {
    summary_.processes = worst_first(report);
  }

  ReportSummary summarise() && {
    add_deaths();
    for (const Report::Finding& finding : report_.findings) add_finding(finding);
    if (report_.comparison) {
      summarise_changes(report_, summary_);
    } else if (report_.processes.empty()) {
      summary_.headline = {"No process is being watched."};
    } else {
      summary_.tone = tone_of(worst().diagnosis);
      report_.processes.size() == 1 ? describe_process() : describe_service();
      if (report_.is_only_a_scan()) add_holders();
      if (const Report::Site* const site = find_leading_pool(report_))
        summary_.sentences.insert(summary_.sentences.begin(), pool_text(report_, *site));
      add_copying();
      add_peak();
    }
    if (report_.comparison || report_.processes.size() > 1) add_runtime_heap();
    return std::move(summary_);
  }

 private:
  const Report::Process& worst() const { return *summary_.processes.front(); }

  void add_deaths() {
    for (const bool in_stub : {true, false}) {
      for (const Report::Process& process : report_.processes) {
        if (process.death && process.death->in_stub == in_stub)
          summary_.deaths.push_back(death_text(process));
      }
    }
  }

  std::string amount_of(const Report::Finding& finding) const {
    if (report_.comparison) return compared_amount(*report_.comparison, finding);
    // What was lost just once has no rate.
    const bool is_once = report_.processes.size() == 1 && finding.verdict == Verdict::lost &&
                         worst().diagnosis != Diagnosis::leak && worst().balance.has_lost_once;
    if (!is_finished_ && !is_once) return rate_text(finding.resident_growth());
    if (const Losses losses = losses_of(report_, finding); losses.blocks > 0)
      return fmt::format("{} in {}", format_bytes(losses.bytes),
                         format_count(losses.blocks, "block"));
    double peak = 0;
    for (const std::size_t site : finding.sites) peak += peak_of(report_.sites[site]);
    return "to " + format_bytes(peak);
  }

  void add_finding(const Report::Finding& finding) {
    const Report::Site& site = report_.sites[finding.sites.front()];
    ReportSummary::Finding& words = summary_.findings.emplace_back(
        ReportSummary::Finding{std::string(word_for(finding.verdict)), amount_of(finding),
                               finding.processes > 1U ? culprit_text(report_, site, in_full_)
                                                      : where_text(report_, site, in_full_)});
    words.places = drop_places(report_, finding, in_full_);
    words.notes = drop_sentences(report_, finding);
    if (finding.change) words.verdict.insert(0, fmt::format("{}: ", word_for(*finding.change)));
    if (finding.growth_bytes_per_second > 1.5 * finding.resident_growth()) {
      words.notes.push_back("That is resident memory. Its address space grows by " +
                            rate_text(finding.growth_bytes_per_second));
    }
    if (finding.before && report_.comparison)
      words.notes.push_back("It was " + compared_amount(*report_.comparison, *finding.before));
    if (finding.processes && (!is_finished_ || finding.processes > 1U)) {
      words.notes.push_back(
          fmt::format("In {} of {} processes", *finding.processes, report_.processes.size()));
    }
    if (finding.cycle && !site.cycle)
      words.notes.push_back("It is kept by a cycle, through " + cycle_text(*finding.cycle));
  }

  void describe_process() {
    const Report::Process& process = worst();
    summary_.title = title_text(report_, process);
    summary_.headline = {diagnosis_text(report_, process)};
    if (!process.is_finished() || process.diagnosis == Diagnosis::fragmentation ||
        process.diagnosis == Diagnosis::unexplained || in_full_)
      summary_.sentences = memory_sentences(process);
  }

  std::string service_title() const {
    // One process may have run several programs, while a merge may have one pid from many machines.
    std::set<std::pair<int, std::optional<std::string>>> distinct;
    for (const Report::Process& process : report_.processes)
      distinct.emplace(process.pid, process.instance);
    const std::size_t others = (is_finished_ ? distinct.size() : report_.processes.size()) - 1;
    const auto last = std::ranges::find_if(report_.processes, [](const Report::Process& process) {
      return process.end != WatchEnd::exec;
    });
    const Report::Process& first = last != report_.processes.end() ? *last : worst();
    constexpr std::size_t short_command = 24;  // The rest of the title needs room too.
    std::string who =
        others > 0 ? fmt::format("{} (pid {})", command_text(first, short_command), first.pid)
                   : process_text(first);
    if (others > 0) who += fmt::format(" and {} more process{}", others, others > 1 ? "es" : "");
    if (report_.is_only_a_scan()) return who + ", scanned";
    return fmt::format("{}, watched for {}{}", who, format_duration(Seconds(report_.watch.seconds)),
                       report_.watch.in_progress ? " so far" : "");
  }

  void describe_service() {
    summary_.title = service_title();
    summary_.headline = {service_headline(report_, summary_.processes)};
    if (!is_finished_ && !summary_.findings.empty()) {
      const Report::Site& site = report_.sites[report_.findings.front().sites.front()];
      summary_.sentences.push_back(
          fmt::format("The worst finding is {}: {}, {}.", culprit_text(report_, site),
                      summary_.findings.front().verdict, summary_.findings.front().amount));
    }
    // No finding says where such growth is.
    if (worst().diagnosis == Diagnosis::fragmentation ||
        worst().diagnosis == Diagnosis::unexplained) {
      summary_.sentences.push_back(
          fmt::format("In pid {}: {}", worst().pid, fmt::join(memory_sentences(worst()), " ")));
    }
    // A test suite's clean processes are of no interest.
    if (!is_finished_ || in_full_) add_process_table();
  }

  void add_process_table() {
    ReportSummary::Table table{.columns = {{"Pid", true},
                                           {"Verdict"},
                                           {"Lost", true},
                                           {"Growing", true},
                                           {"Resident", true},
                                           {"Command"}}};
    const auto rate = [&](double amount) {
      return amount >= 0.5 && !is_finished_ ? rate_text(amount) : "";
    };
    const bool goes_by_scan = !is_finished_ || report_.has_added_up_sites();
    for (const Report::Process* const each : summary_.processes) {
      const Report::Process& process = *each;
      const Balance& balance = process.balance;
      constexpr std::array endings = {"", " (exited)", " (until its exec)"};
      std::string lost = rate(balance.lost_bytes_per_second);
      // The scan's total includes what is suppressed.
      if (lost.empty() && lost_bytes_of(process, goes_by_scan) > 0 &&
          (process.diagnosis == Diagnosis::leak || balance.losses.has_any_without_sites() ||
           !report_.suppressions))
        lost = format_bytes(lost_bytes_of(process, goes_by_scan));
      table.rows.push_back(
          {{std::to_string(process.pid), std::string(diagnosis_word(process)), lost,
            rate(balance.leaking_bytes_per_second - balance.lost_bytes_per_second),
            process.memory ? format_bytes(resident_bytes_of(process)) : "",
            command_text(process) + endings.at(raw(process.end))},
           tone_of(process.diagnosis)});
    }
    drop_empty_columns(table);
    table.note = family_size_text(report_);
    summary_.tables.push_back(std::move(table));
  }

  // Whoever scans wants to know where the memory is, so the larger of held and lost comes first.
  void add_holders() {
    summary_.holders = HolderTable(report_.processes, in_full_);
    const HolderTable& holders = summary_.holders;
    const Report::Process& process = worst();
    if (holders.headline().empty() || process.diagnosis == Diagnosis::fragmentation ||
        process.runtime_heap || (process.core && !process.core->complete) ||
        holders.largest_bytes() <= ScanTotal(report_.processes).scan().lost_bytes)
      return;
    summary_.sentences.insert(summary_.sentences.begin(), summary_.headline.text);
    summary_.headline = {.text = holders.headline(), .has_path = true};
    summary_.tone = Tone::plain;
  }

  void add_copying() {
    const Report::Process* most = nullptr;
    std::size_t processes = 0;
    double all = 0;
    for (const Report::Process* const each : summary_.processes) {
      if (!each->memory || !each->memory->copying || !each->memory->growth) continue;
      if (processes++ == 0) most = each;
      all += each->memory->growth->copied_bytes.value_or(0);
    }
    if (most == nullptr) return;
    const bool is_the_headline =
        most == &worst() && most->balance.headline == Headline::copied_pages;
    std::vector<std::string> sentences;
    if (!is_the_headline) {
      sentences.push_back(copying_text(*most) + (report_.processes.size() > 1
                                                     ? fmt::format(" That is pid {}.", most->pid)
                                                     : ""));
    }
    sentences.push_back(copied_contents_text(*most));
    if (processes > 1)
      sentences.push_back(
          fmt::format("In all, {} processes have copied {}.", processes, format_bytes(all)));
    std::erase(sentences, "");
    summary_.sentences.insert(
        is_the_headline ? summary_.sentences.begin() : summary_.sentences.end(), sentences.begin(),
        sentences.end());
  }

  void add_peak() {
    const Report::Process* const process = find_peak_to_show(report_, in_full_);
    if (process == nullptr) return;
    std::string text = peak_text(*process);
    if (report_.processes.size() > 1) text += fmt::format(" That is {}.", process_text(*process));
    if (process->balance.peak_comes_first) {
      text = std::exchange(summary_.headline.text, text);
      if (summary_.tone != Tone::lost) summary_.tone = Tone::growing;
    }
    summary_.sentences.insert(summary_.sentences.begin(), std::move(text));
    ReportSummary::Table table = peak_table(report_, *process);
    drop_empty_columns(table);
    if (!table.rows.empty()) summary_.tables.push_back(std::move(table));
  }

  // Where processes have no headlines of their own, this must not go unsaid.
  void add_runtime_heap() {
    const auto grown = std::ranges::find_if(summary_.processes, [](const Report::Process* each) {
      return each->runtime_heap.has_value();
    });
    const bool is_the_headline = grown == summary_.processes.begin() && !report_.comparison &&
                                 !is_finished_ && worst().diagnosis >= Diagnosis::unexplained;
    if (grown == summary_.processes.end() || is_the_headline) return;
    summary_.sentences.push_back(process_text(**grown) + ": " + runtime_heap_headline(**grown));
  }

  const Report& report_;
  const bool in_full_;
  const bool is_finished_ = report_.is_finished_run();
  ReportSummary summary_;
};

}  // namespace

ReportSummary summarise(const Report& report, bool in_full) {
  return Summariser(report, in_full).summarise();
}

std::string where_text(const Report& report, const Report::Site& site, bool in_full) {
  std::string text = culprit_text(report, site, in_full);
  const bool is_shared = site.leaks_in || (!site.process && !report.is_migrated);
  if (report.processes.size() == 1 || is_shared || report.comparison) return text;
  if (site.process.value_or(UINT32_MAX) >= report.processes.size() || !report.is_finished_run())
    return fmt::format("{}, pid {}", text, site.pid);
  return fmt::format("{}, in {}", text, process_text(report.processes[*site.process]));
}

}  // namespace heapspy
