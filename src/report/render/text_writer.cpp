#include "report/render/text_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "report/advice.h"
#include "report/blame.h"
#include "report/holder_phrases.h"
#include "report/losses.h"
#include "report/phrases.h"
#include "report/words.h"

namespace heapspy {
namespace {

class TextWriter {
 public:
  TextWriter(const TextPage& page, const ReportSummary& summary)
      : page_(page), report_(page.report()), summary_(summary) {}

  void write() const {
    write_summary(page_, summary_);
    lead();
    findings();
    details();
    if (!report_.comparison && (page_.is_verbose() || !is_finished_)) other_sites();
    closing();
  }

  void lead() const {
    write_errors(page_);
    write_references(page_);
  }

  void details() const {
    const std::vector<Losses> losses = losses_by_process(report_);
    const bool has_details = !report_.comparison || report_.is_only_a_scan();
    for (const Standing& standing : page_.top(summary_.standings)) {
      if (!has_details) break;
      const Report::Process& process = *standing.process;
      // Workers are much alike, so the worst stands for the rest.
      const bool is_shown = &standing == summary_.standings.data() || page_.is_verbose();
      if (process.is_finished()
              ? losses[&process - report_.processes.data()].lack_sites || page_.is_verbose()
              : is_shown)
        lost_blocks(process);
      if (is_shown) heap_of(process);
      write_stats(page_, process);
    }
    write_frees(page_);
    suppressions();
  }

 private:
  std::string culprit(const Report::Site& site) const {
    return where_text(report_, site, page_.is_verbose());
  }

  void heap_of(const Report::Process& process) const {
    if (report_.processes.size() > 1 && page_.is_verbose()) write_process(page_, process);
    pinning_sites(process);
    // In a watch, what it held before matters less than what it adds.
    const bool held_much =
        page_.is_verbose() || (process.scan && process.scan->in_use_bytes >= 16 << 20);
    if (!report_.is_only_a_scan() && held_much) write_holders(page_, process);
    if (!report_.comparison && (report_.is_only_a_scan() || held_much))
      write_census(page_, process);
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
      const ReportSummary::Finding& words = summary_.findings[index];
      page_.line("#{}  {}  {}  {}", index + 1, words.verdict, words.amount, words.where);
      for (const std::string& note : words.notes) page_.paragraph("    ", note);
      const std::size_t stacks = page_.is_verbose() ? finding.sites.size() : 1;
      if (stacks < finding.sites.size()) {
        const bool is_worst = std::ranges::is_sorted(finding.sites);
        page_.line("    {} live from {}, of which {}:", format_bytes(finding.live_bytes),
                   format_count(finding.sites.size(), "stack"),
                   report_.sites[finding.sites.front()].held_by_python ? "the nearest to the holder"
                   : is_worst                                          ? "the worst"
                                                                       : "this one holds others");
      }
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
  const ReportSummary& summary_;
  const bool is_finished_ = report_.is_finished_run();
};

}  // namespace

void write_text(const Report& report, const TextOptions& options, const Writer& write) {
  TextWriter(TextPage(report, options, write), summarise(report, options.verbose)).write();
}

void write_text_lead(const TextPage& page, const ReportSummary& summary) {
  TextWriter(page, summary).lead();
}

void write_text_details(const TextPage& page, const ReportSummary& summary) {
  TextWriter(page, summary).details();
}

}  // namespace heapspy
