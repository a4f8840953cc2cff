#include "report/render/text_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "report/advice.h"
#include "report/frames.h"
#include "report/holder_phrases.h"
#include "report/losses.h"
#include "report/peak_phrases.h"
#include "report/phrases.h"
#include "report/render/process_shares.h"
#include "report/words.h"

namespace heapspy {
namespace {

class TextWriter {
 public:
  TextWriter(const TextPage& page, const ReportSummary& summary, const GateOutcome& outcome)
      : page_(page), report_(page.report()), summary_(summary), outcome_(outcome) {}

  // Whoever has asked a question has seen the rest, and wants the answer alone.
  void write() const {
    const bool are_answers_enough = report_.is_only_a_scan() && !outcome_.fails();
    if (report_.comparison || std::ranges::none_of(report_.processes, has_answers)) {
      overview();
      return closing();
    }
    if (!are_answers_enough) overview();
    for (const Report::Process& process : report_.processes) {
      if (has_answers(process)) write_answers(page_, process);
    }
    if (!are_answers_enough) return closing();
    std::vector<Notice> notices = all_notices(report_);
    std::erase_if(notices, [](const Notice& notice) {
      return notice.kind == NoticeKind::scan_has_no_stacks;
    });
    blind_spots(notices);
    page_.paragraph("", cost_text(report_));
  }

  void overview() const {
    write_summary(page_, summary_);
    lead();
    findings();
    runtime_heap_sites();
    details();
    if (!report_.comparison && (page_.is_verbose() || !is_finished_)) other_sites();
  }

  void lead() const {
    write_errors(page_);
    write_references(page_);
    peak_stack();
  }

  void details() const {
    for (const Report::Process* const process : summary_.processes) {
      if (fails_without_sites(*process)) lost_blocks(*process);
    }
    const bool has_details = !report_.comparison || report_.is_only_a_scan();
    for (const Report::Process* const each : page_.top(summary_.processes)) {
      if (!has_details) break;
      const Report::Process& process = *each;
      // Workers are much alike, so the worst stands for the rest.
      const bool is_shown = each == summary_.processes.front() || page_.is_verbose();
      const bool shows_losses = process.is_finished()
                                    ? process.balance.losses.lack_sites || page_.is_verbose()
                                    : is_shown;
      if (shows_losses && !fails_without_sites(process)) lost_blocks(process);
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

  void peak_stack() const {
    if (peaking_ == nullptr || !peaking_->balance.peak_comes_first || page_.top_count() == 0)
      return;
    const Report::Site* const site = largest_site_at_peak(report_, *peaking_);
    if (site == nullptr) return;
    page_.line("The stack with the most at the peak, {}",
               format_bytes(site->peak_bytes.value_or(0)));
    page_.stack("  ", site->stack, blamed_frame(report_, *site));
    page_.line("");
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

  bool fails_without_sites(const Report::Process& process) const {
    return outcome_.failing_without_sites.contains(&process - report_.processes.data());
  }

  // A test's name is often its last argument, so no command is cut here.
  void failing_processes(std::span<const std::size_t> sites) const {
    const std::vector<ProcessShare> shares = shares_of(report_, sites);
    if (shares.size() == 1) {
      return page_.line("    Fails the gate in {}",
                        whole_process_text(report_.processes[shares.front().process]));
    }
    page_.line("    Fails the gate{}", shares.empty() ? "" : " in");
    for (const ProcessShare& share : shares) {
      page_.line("      {}{}{}", whole_process_text(report_.processes[share.process]),
                 share.amount.empty() ? "" : ": ", share.amount);
    }
  }

  void finding(std::size_t index) const {
    const Report::Finding& finding = report_.findings[index];
    const ReportSummary::Finding& words = summary_.findings[index];
    page_.line("#{}  {}  {}  {}", index + 1, words.verdict, words.amount, words.where);
    constexpr std::size_t widest_place = 96;
    for (const std::string& line : place_lines(words.places, widest_place))
      page_.line("    {}", line);
    for (const std::string& note : words.notes) page_.paragraph("    ", note);
    const std::size_t stacks = page_.is_verbose() ? finding.sites.size() : 1;
    if (stacks < finding.sites.size()) {
      page_.line("    {} live from {}, of which {}:", format_bytes(finding.live_bytes),
                 format_count(finding.sites.size(), "stack"),
                 std::ranges::is_sorted(finding.sites) ? "the worst"
                 : finding.verdict == Verdict::lost    ? "this one holds others"
                                                       : "the nearest to the holder");
    }
    for (const std::size_t site : std::span(finding.sites).first(stacks))
      write_site(page_, "    ", report_.sites[site]);
    if (outcome_.failing_findings.contains(index) && !is_named_by_title(report_))
      failing_processes(outcome_.failing_findings.at(index));
    page_.line("");
  }

  void findings() const {
    const std::size_t wanted = page_.top(report_.findings).size();
    std::size_t left_out = 0;
    for (std::size_t index = 0; index < report_.findings.size(); ++index) {
      if (index < wanted || outcome_.failing_findings.contains(index)) {
        finding(index);
      } else {
        ++left_out;
      }
    }
    if (left_out == 0) return;
    page_.rest("", left_out, "finding", " (-v shows everything)");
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
    write_lost_blocks(page_, process, fails_without_sites(process));
    if (process.scan && process.scan->lost_cycles && report_.is_only_a_scan()) {
      section("Cycles that keep lost blocks alive", *process.scan->lost_cycles, "cycle",
              [&](const LostCycle& cycle) { page_.line("  {}", cycle_text(cycle.fields)); });
    }
  }

  // A runtime's own C code can leak too, and then these name the function.
  void runtime_heap_sites() const {
    std::vector<const Report::Site*> sites;
    for (const Report::Site& site : report_.sites) {
      if (site.reason == Reason::runtime_heap && !site.stack.empty() && !report_.comparison)
        sites.push_back(&site);
    }
    std::ranges::stable_sort(sites, std::greater(), &Report::Site::resident_growth);
    section("Where the runtime gets the memory for that heap", sites, "site",
            [&](const Report::Site* site) {
              page_.line("  {:>11}  {}", rate_text(site->resident_growth()), culprit(*site));
              if (site == sites.front())
                page_.stack("    ", site->stack, blamed_frame(report_, *site));
            });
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
    // If it ended at its peak, the table of that has said what it held.
    const bool ends_at_peak = peaking_ != nullptr && peaking_->peak->shape == Peak::Shape::last;
    for (const Report::Site& site : report_.sites) {
      if (ends_at_peak && !page_.is_verbose() && report_.is_site_of(*peaking_, site)) continue;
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
              if (page_.is_verbose()) write_site(page_, "    ", *site);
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

  void blind_spots(const std::vector<Notice>& notices) const {
    constexpr std::size_t most_blind_spots = 20;
    const std::span shown = page_.top(notices, most_blind_spots);
    if (!notices.empty()) page_.line("Blind spots");
    for (const Notice& notice : shown) page_.paragraph("  - ", notice.message);
    if (shown.size() < notices.size())
      page_.line("  ... and {} more", notices.size() - shown.size());
    if (!notices.empty()) page_.line("");
  }

  void closing() const {
    blind_spots(all_notices(report_));
    page_.paragraph("", cost_text(report_));
    const auto count = [&](bool restored) {
      return std::ranges::count(report_.processes, restored, &Report::Process::restored);
    };
    if (count(true) > 0 && count(false) == 0 && !report_.is_only_a_scan())
      page_.line("The detach was verified: code and mappings are as they were.");
    const NextStep next = next_step(report_);
    if (!next.text.empty()) page_.paragraph("Next: ", next.text);
    if (!next.command.empty()) page_.line("      {}", next.command);
  }

  const TextPage& page_;
  const Report& report_;
  const ReportSummary& summary_;
  const GateOutcome& outcome_;
  const bool is_finished_ = report_.is_finished_run();
  const Report::Process* peaking_ = find_peak_to_show(report_);
};

}  // namespace

void write_text(const Report& report, const TextOptions& options, const Writer& write,
                const GateOutcome& outcome) {
  TextWriter(TextPage(report, options, write), summarise(report, options.verbose), outcome).write();
}

void write_site(const TextPage& page, std::string_view indent, const Report::Site& site) {
  for (const std::string& sentence : site_sentences(page.report(), site))
    page.paragraph(indent, sentence);
  page.stack(indent, site.stack, blamed_frame(page.report(), site));
  if (!site.stack_complete) page.line("{}  (the stack could not be followed further)", indent);
}

void write_text_lead(const TextPage& page, const ReportSummary& summary) {
  TextWriter(page, summary, {}).lead();
}

void write_text_details(const TextPage& page, const ReportSummary& summary) {
  TextWriter(page, summary, {}).details();
}

}  // namespace heapspy
