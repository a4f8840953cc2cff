#include "report/render/text_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "report/advice.h"
#include "report/blame.h"
#include "report/headline.h"
#include "report/holder_phrases.h"
#include "report/losses.h"
#include "report/phrases.h"
#include "report/runtime_phrases.h"
#include "report/words.h"

namespace heapspy {
namespace {

class TextWriter {
 public:
  explicit TextWriter(const TextPage& page) : page_(page), report_(page.report()) {}

  void write() const {
    deaths();
    if (report_.comparison) {
      comparison(*report_.comparison);
    } else {
      headlines();
    }
    lead();
    findings();
    details();
    if (!report_.comparison && (page_.is_verbose() || !is_finished_)) other_sites();
    closing();
  }

  void lead() const {
    write_errors(page_);
    write_references(page_);
    if (report_.comparison) return write_growth_of_holders(page_, *report_.comparison);
    if (!report_.is_only_a_scan()) return;
    for (const Report::Process& process : page_.top(report_.processes))
      write_holders(page_, process);
  }

  void details() const {
    if (report_.comparison) {
      gone_findings("Fixed", report_.comparison->fixed);
      gone_findings("Unknown: the new report does not show that this code ran without leaking",
                    report_.comparison->unknown.value_or(std::vector<Report::Finding>()));
    }
    const std::vector<Losses> losses = losses_by_process(report_);
    std::vector<const Report::Process*> worst_first;
    for (const Report::Process& process : report_.processes) {
      if (!report_.comparison || report_.is_only_a_scan()) worst_first.push_back(&process);
    }
    std::ranges::stable_sort(worst_first, {}, &Report::Process::diagnosis);
    for (const Report::Process* const process : page_.top(worst_first)) {
      if (!process->is_finished() || losses[process - report_.processes.data()].lack_sites ||
          page_.is_verbose())
        lost_blocks(*process);
      pinning_sites(*process);
      // In a watch, what it held before matters less than what it adds.
      const bool held_much = process->scan && process->scan->in_use_bytes >= 16 << 20;
      if (!report_.is_only_a_scan() && (held_much || page_.is_verbose()))
        write_holders(page_, *process);
      if (!report_.comparison && (report_.is_only_a_scan() || held_much || page_.is_verbose()))
        write_census(page_, *process);
      write_stats(page_, *process);
    }
    write_frees(page_);
    suppressions();
  }

 private:
  std::string culprit(const Report::Site& site) const {
    std::string text = culprit_text(report_, site, page_.is_verbose());
    if (report_.processes.size() == 1 || site.leaks_in || report_.comparison) return text;
    if (!is_finished_ || site.process.value_or(UINT32_MAX) >= report_.processes.size())
      return fmt::format("{}, pid {}", text, site.pid);
    return fmt::format("{}, in {}", text, process_text(report_.processes[*site.process]));
  }

  void deaths() const {
    std::vector<const Report::Process*> dead;
    for (const Report::Process& process : report_.processes) {
      if (process.death) dead.push_back(&process);
    }
    std::ranges::stable_partition(dead, [](const auto* each) { return each->death->in_stub; });
    for (const Report::Process* const process : page_.top(dead, 8))
      page_.paragraph("", death_text(*process));
    page_.rest("", dead.size() - page_.top(dead, 8).size(), "death");
    if (!dead.empty()) page_.line("");
  }

  void run_summary() const {
    std::set<int> pids;
    for (const Report::Process& process : report_.processes) pids.insert(process.pid);
    const auto last = std::ranges::find_if(report_.processes, [](const Report::Process& process) {
      return process.end != WatchEnd::exec;
    });
    page_.line("{}{}, watched for {}", process_text(*last),
               pids.size() == 1   ? ""
               : pids.size() == 2 ? " and 1 more process"
                                  : fmt::format(" and {} more processes", pids.size() - 1),
               format_duration(Seconds(report_.watch.seconds)));
    page_.paragraph("", run_headline(report_));
    page_.line("");
  }

  // For where processes have no headlines of their own.
  void runtime_heaps() const {
    std::vector<const Report::Process*> grown;
    for (const Report::Process& process : report_.processes) {
      if (process.runtime_heap) grown.push_back(&process);
    }
    for (const Report::Process* const process : page_.top(grown))
      page_.paragraph("", process_text(*process) + ": " + runtime_heap_headline(*process));
    page_.rest("", grown.size() - page_.top(grown).size(), "heap");
  }

  void headlines() const {
    constexpr std::size_t most_in_full = 8;
    const bool is_merged = std::ranges::any_of(
        report_.sites, [](const Report::Site& site) { return site.leaks_in.has_value(); });
    if (is_finished_ && !is_merged && report_.processes.size() > 1) {
      run_summary();
      if (!page_.is_verbose()) return;
    }
    if (is_merged || (report_.processes.size() > most_in_full && !page_.is_verbose())) {
      std::map<Diagnosis, std::size_t> counts;
      for (const Report::Process& process : report_.processes) ++counts[process.diagnosis];
      std::vector<std::string> parts;
      parts.reserve(counts.size());
      for (const auto& [diagnosis, count] : counts)
        parts.push_back(fmt::format("{} {}", word_for(diagnosis), count));
      page_.line("{} processes: {}", report_.processes.size(), fmt::join(parts, ", "));
      runtime_heaps();
      page_.line("");
      return;
    }
    for (const Report::Process& process : report_.processes) {
      page_.line("{}", title_text(report_, process));
      page_.paragraph("", diagnosis_text(report_, process));
      if (!process.is_finished() || process.diagnosis == Diagnosis::fragmentation ||
          process.diagnosis == Diagnosis::unexplained || page_.is_verbose()) {
        for (const std::string& sentence : memory_sentences(process)) page_.paragraph("", sentence);
      }
      page_.line("");
    }
  }

  void comparison(const Report::Comparison& comparison) const {
    const auto count = [&](Change change) {
      return std::ranges::count(report_.findings, change, &Report::Finding::change);
    };
    std::uint64_t live = 0;
    for (const Report::Site& site : report_.sites) live += site.live_bytes;
    const std::size_t unknown = comparison.unknown ? comparison.unknown->size() : 0;
    if (!report_.is_only_a_scan() || unknown > 0) {
      page_.line("Findings: {} new, {} worse, {} the same, {} better, {} fixed{}.",
                 count(Change::appeared), count(Change::worse), count(Change::same),
                 count(Change::better), comparison.fixed.size(),
                 unknown > 0 ? fmt::format(", {} unknown", unknown) : "");
    }
    if (!comparison.comparable.value_or(true)) {
      page_.paragraph("", incomparable);
    } else if (comparison.lost_change) {
      page_.line("Lost memory went from {} in the old report to {} in the new: {}.",
                 format_bytes(comparison.lost_bytes_before.value_or(0)),
                 format_bytes(comparison.lost_bytes.value_or(0)),
                 word_for(*comparison.lost_change));
    } else {
      page_.line("Live memory went from {} in the old report to {} in the new.",
                 format_bytes(comparison.live_bytes_before), format_bytes(live));
    }
    runtime_heaps();
    page_.line("");
  }

  std::string amount_of(double rate, std::uint64_t bytes) const {
    return report_.comparison && report_.comparison->by_bytes ? format_bytes(bytes)
                                                              : rate_text(rate);
  }

  std::string amount_of(const Report::Finding& finding) const {
    if (!is_finished_ || report_.comparison)
      return amount_of(finding.resident_growth(), finding.live_bytes);
    if (const Losses losses = losses_of(report_, finding); losses.blocks > 0)
      return fmt::format("{} in {}", format_bytes(losses.bytes),
                         format_count(losses.blocks, "block"));
    double peak = 0;
    for (const std::size_t site : finding.sites) peak += peak_of(report_.sites[site]);
    return "to " + format_bytes(peak);
  }

  void site_in_full(const Report::Site& site) const {
    for (const std::string& sentence : site_sentences(report_, site))
      page_.paragraph("    ", sentence);
    page_.stack("    ", site.stack, blamed_frame(report_, site));
    if (!site.stack_complete) page_.line("      (the stack could not be followed further)");
  }

  void findings() const {
    const std::size_t shown = page_.top(report_.findings).size();
    for (std::size_t index = 0; index < shown; ++index) {
      const Report::Finding& finding = report_.findings[index];
      page_.line("#{}  {}{}  {}  {}", index + 1,
                 finding.change ? fmt::format("{}: ", word_for(*finding.change)) : "",
                 word_for(finding.verdict), amount_of(finding),
                 culprit(report_.sites[finding.sites.front()]));
      if (finding.growth_bytes_per_second > 1.5 * finding.resident_growth())
        page_.line("    That is resident memory. Its address space grows by {}",
                   rate_text(finding.growth_bytes_per_second));
      if (finding.before)
        page_.line("    It was {}",
                   amount_of(finding.before->growth_bytes_per_second, finding.before->live_bytes));
      if (finding.processes && (!is_finished_ || finding.processes > 1U))
        page_.line("    In {} of {} processes", *finding.processes, report_.processes.size());
      const std::size_t stacks = page_.is_verbose() ? finding.sites.size() : 1;
      if (stacks < finding.sites.size()) {
        const bool is_worst = std::ranges::is_sorted(finding.sites);
        page_.line("    {} live from {}, of which {}:", format_bytes(finding.live_bytes),
                   format_count(finding.sites.size(), "stack"),
                   report_.sites[finding.sites.front()].held_by_python ? "the nearest to the holder"
                   : is_worst                                          ? "the worst"
                                                                       : "this one holds others");
      }
      if (finding.cycle && !report_.sites[finding.sites.front()].cycle)
        page_.paragraph("    ", "It is kept by a cycle, through " + cycle_text(*finding.cycle));
      for (const std::size_t site : std::span(finding.sites).first(stacks))
        site_in_full(report_.sites[site]);
      page_.line("");
    }
    if (shown == report_.findings.size()) return;
    page_.rest("", report_.findings.size() - shown, "finding", " (-v shows everything)");
    page_.line("");
  }

  // A heading, and as many rows as are wanted.
  template <typename Item, typename WriteRow>
  void section(std::string_view heading, const std::vector<Item>& items, std::string_view noun,
               const WriteRow& write_row) const {
    if (page_.top(items).empty()) return;
    page_.paragraph("", heading);
    for (const Item& item : page_.top(items)) write_row(item);
    page_.rest("  ", items.size() - page_.top(items).size(), noun);
    page_.line("");
  }

  void gone_findings(std::string_view heading, const std::vector<Report::Finding>& gone) const {
    section(heading, gone, "finding", [&](const Report::Finding& finding) {
      page_.line(
          "  {:<9} {:>11}  {}", word_for(finding.verdict),
          amount_of(finding.resident_growth(), finding.live_bytes),
          finding.function && finding.file
              ? frame_text(
                    {.function = finding.function, .file = finding.file, .line = finding.line})
              : finding.function.value_or("code without a name"));
    });
  }

  void lost_blocks(const Report::Process& process) const {
    if (!process.scan || !process.scan->lost_groups) return;
    const Report::Scan& scan = *process.scan;
    const std::string heading =
        fmt::format("Lost in the whole heap{}: {} in {}. {}",
                    report_.processes.size() > 1 ? fmt::format(" of {}", process.pid) : "",
                    format_bytes(scan.lost_bytes), format_count(scan.lost_blocks, "block"),
                    process.kind == ProcessKind::scanned ? "These blocks have no stacks."
                    : process.is_finished() ? "Those that were not sampled have no stacks."
                                            : "Those from before the watch have no stacks.");
    section(heading, *scan.lost_groups, "group", [&](const Report::LostGroup& group) {
      page_.line("  {:>9}  {} of {}{}{}", format_bytes(group.size * group.blocks),
                 format_count(group.blocks, "block"), format_bytes(group.size),
                 group.type ? ", " + *group.type : "",
                 group.indirect_blocks > group.blocks / 2 ? ", held by other lost blocks" : "");
      if (group.contents)
        page_.line("             {}  \"{}\"", *group.contents, text_in(*group.contents));
    });
    if (scan.lost_cycles && report_.is_only_a_scan()) {
      section("Cycles that keep lost blocks alive", *scan.lost_cycles, "cycle",
              [&](const LostCycle& cycle) { page_.line("  {}", cycle_text(cycle.fields)); });
    }
  }

  static std::string text_in(std::string_view hex) {
    std::string text;
    for (; hex.size() >= 2; hex.remove_prefix(2)) {
      const int byte = parse_integer<int>(hex.substr(0, 2), 16).value_or(0);
      text += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
    }
    return text;
  }

  void pinning_sites(const Report::Process& process) const {
    std::vector<const Report::Site*> sites;
    for (const Report::Site& site : report_.sites) {
      if (process.diagnosis == Diagnosis::fragmentation && report_.is_site_of(process, site) &&
          site.pinned_bytes)
        sites.push_back(&site);
    }
    std::ranges::stable_sort(sites, std::greater(), &Report::Site::pinned_bytes);
    section("Blocks that pin free memory, by the size of the holes beside them", sites, "site",
            [&](const Report::Site* site) {
              page_.line("  {:>9}  {}", format_bytes(*site->pinned_bytes), culprit(*site));
            });
  }

  void other_sites() const {
    std::vector<const Report::Site*> sites;
    for (const Report::Site& site : report_.sites) {
      const bool holds_memory = site.verdict != Verdict::transient && site.live_bytes > 0 &&
                                !site.suppressed && !site.runtime_heap;
      if ((!is_leak(site.verdict) || site.suppressed) && (page_.is_verbose() || holds_memory))
        sites.push_back(&site);
    }
    section(page_.is_verbose() ? "Other sites" : "Holding memory, but not shown to grow", sites,
            "site", [&](const Report::Site* site) {
              page_.line("  {:<9} {:>9}  {}{}", word_for(site->verdict),
                         format_bytes(site->resident()), culprit(*site),
                         site->suppressed ? " (suppressed)" : "");
              if (page_.is_verbose()) site_in_full(*site);
            });
  }

  void suppressions() const {
    if (!report_.suppressions) return;
    std::vector<Report::Suppression> used;
    std::vector<Report::Suppression> unused;
    for (const Report::Suppression& rule : *report_.suppressions)
      (rule.sites > 0 ? used : unused).push_back(rule);
    std::ranges::stable_sort(used, std::greater(), &Report::Suppression::live_bytes);
    section("Suppressed", used, "rule", [&](const Report::Suppression& rule) {
      page_.line("  {:>9}  in {} ({} leaking) by {} ({}:{})", format_bytes(rule.live_bytes),
                 format_count(rule.sites, "site"), rule.leaking_sites, rule.rule, rule.file,
                 rule.line);
    });
    section("Unused suppressions, which matched nothing", unused, "rule",
            [&](const Report::Suppression& rule) {
              page_.line("  {} ({}:{})", rule.rule, rule.file, rule.line);
            });
  }

  void closing() const {
    constexpr std::size_t most_blind_spots = 20;
    const std::vector<Notice> notices = all_notices(report_);
    const std::span shown = page_.top(notices, most_blind_spots);
    if (!notices.empty()) page_.line("Blind spots");
    for (const Notice& notice : shown) page_.paragraph("  - ", notice.message);
    if (shown.size() < notices.size())
      page_.line("  ... and {} more", notices.size() - shown.size());
    if (!notices.empty()) page_.line("");
    page_.paragraph("", cost_text(report_));
    const auto count = [&](bool restored) {
      return std::ranges::count(report_.processes, restored, &Report::Process::restored);
    };
    if (count(true) > 0 && count(false) == 0 && !report_.is_only_a_scan())
      page_.line("The detach was verified: code and mappings are as they were.");
    if (const std::string step = next_step(report_); !step.empty()) page_.paragraph("Next: ", step);
  }

  const TextPage& page_;
  const Report& report_;
  const bool is_finished_ = report_.is_finished_run();
};

}  // namespace

void write_text(const Report& report, const TextOptions& options, const Writer& write) {
  TextWriter(TextPage(report, options, write)).write();
}

void write_text_lead(const Report& report, const TextOptions& options, const Writer& write) {
  TextWriter(TextPage(report, options, write)).lead();
}

void write_text_details(const Report& report, const TextOptions& options, const Writer& write) {
  TextWriter(TextPage(report, options, write)).details();
}

}  // namespace heapspy
