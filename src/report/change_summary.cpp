#include "report/change_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "report/holder_identity.h"
#include "report/holder_phrases.h"
#include "report/phrases.h"
#include "report/words.h"

namespace heapspy {
namespace {

using SizeChanges = std::vector<Report::SizeChange>;

std::string gone_place_text(const Report::Finding& finding) {
  if (!finding.function) return "code without a name";
  const Report::Frame frame{
      .function = finding.function, .file = finding.file, .line = finding.line};
  return finding.file ? frame_text(frame) : frame_name(frame, false);
}

// What has changed comes before what has not.
ReportSummary::Table changed_findings(const Report& report, const ReportSummary& summary) {
  using enum ReportSummary::Tone;
  const Report::Comparison& comparison = report.comparison.value();
  ReportSummary::Table table{
      .columns = {{"Change"}, {"Verdict"}, {"Before", true}, {"Now", true}, {"Where"}},
      .essential_rows = 20};
  const auto add_present = [&](Change change, ReportSummary::Tone tone) {
    for (const Report::Finding& finding : report.findings) {
      if (finding.change != change) continue;
      const ReportSummary::Finding& words = summary.findings.at(&finding - report.findings.data());
      table.rows.push_back({{std::string(word_for(change)), std::string(word_for(finding.verdict)),
                             finding.before ? compared_amount(comparison, *finding.before) : "none",
                             words.amount, words.where},
                            tone});
    }
  };
  const auto add_gone = [&](const Report::Finding& finding) {
    const bool is_fixed = finding.change == Change::fixed;
    table.rows.push_back(
        {{is_fixed ? "fixed" : "unknown", std::string(word_for(finding.verdict)),
          compared_amount(comparison, finding), is_fixed ? "none" : "?", gone_place_text(finding)},
         is_fixed ? steady : growing});
    if (!is_fixed)
      table.note = "Unknown: the new report does not show that this code ran without leaking.";
  };
  add_present(Change::appeared, lost);
  add_present(Change::worse, lost);
  std::ranges::for_each(comparison.fixed, add_gone);
  if (comparison.unknown) std::ranges::for_each(*comparison.unknown, add_gone);
  add_present(Change::better, steady);
  add_present(Change::same, plain);
  return table;
}

SizeChanges worth_listing(const std::optional<SizeChanges>& changes) {
  SizeChanges grown = changes.value_or(SizeChanges());
  const double least = grown.empty() ? 0 : std::max(grown.front().growth() / 100, 0.0);
  std::erase_if(grown, [&](const Report::SizeChange& change) { return change.growth() <= least; });
  return grown;
}

ReportSummary::Table grown_sizes(std::string heading, std::string noun, const SizeChanges& grown) {
  ReportSummary::Table table{
      std::move(heading), {{"Change", true}, {"Before", true}, {"Now", true}, {std::move(noun)}}};
  for (const Report::SizeChange& change : grown) {
    table.rows.push_back({{signed_bytes_text(change.growth()), format_bytes(change.bytes_before),
                           format_bytes(change.bytes), change.name}});
  }
  return table;
}

// Bytes without blocks are a bound, for a holder that the older scan does not list.
std::string held_before_text(const Report::SizeChange& change) {
  const bool is_bound = change.blocks_before == 0 && change.bytes_before > 0;
  return (is_bound ? "at most " : "") + format_bytes(change.bytes_before);
}

// The paths of the newer report's holders that are not certain.
std::set<std::string> guessed_holders(const Report& report) {
  std::set<std::string> paths;
  for (const Report::Process& process : report.processes) {
    if (!process.scan || !process.scan->holders) continue;
    for (const Holder& holder : *process.scan->holders) {
      if (!holder.certain) paths.insert({holder.path, without_thread_id(holder.path)});
    }
  }
  return paths;
}

ReportSummary::Table grown_holders(const Report& report, const SizeChanges& grown) {
  ReportSummary::Table table = grown_sizes("Holders that grew", "Holder", grown);
  const std::set<std::string> guessed = guessed_holders(report);
  for (std::size_t index = 0; index < grown.size(); ++index) {
    std::vector<std::string>& cells = table.rows[index].cells;
    cells.at(1) = held_before_text(grown[index]);
    if (guessed.contains(grown[index].name)) cells.back() += " (guessed)";
  }
  return table;
}

std::string most_grown_text(const Report& report, const Report::SizeChange& change) {
  const std::string sizes =
      fmt::format("from {} to {}", held_before_text(change), format_bytes(change.bytes));
  if (change.name == unknown_holder)
    return fmt::format("The holder of what grew most is not known: {}.", sizes);
  return fmt::format("What {} holds grew most: {}{}.", change.name, sizes,
                     guessed_holders(report).contains(change.name) ? " (guessed)" : "");
}

std::string totals_change_text(const Report& report) {
  const Report::Comparison& comparison = report.comparison.value();
  if (!comparison.comparable.value_or(true)) return std::string(incomparable);
  if (comparison.lost_change) {
    return fmt::format(
        "Lost memory went from {} in the old report to {} in the new: {}.{}",
        format_bytes(comparison.lost_bytes_before.value_or(0)),
        format_bytes(comparison.lost_bytes.value_or(0)), word_for(*comparison.lost_change),
        comparison.lost_in_doubt.value_or(false) ? " " + std::string(rise_in_doubt) : "");
  }
  std::uint64_t live = 0;
  for (const Report::Site& site : report.sites) live += site.live_bytes;
  return fmt::format(
      "Memory allocated and not freed went from {} in the old report to {} in the new.",
      format_bytes(comparison.live_bytes_before), format_bytes(live));
}

void add_peak_change(const Report& report, const Report::PeakChange& peak, bool has_other_news,
                     ReportSummary& summary) {
  using enum ReportSummary::Tone;
  std::string text = fmt::format("The peak went from {} in the old report to {} in the new: {}.",
                                 format_bytes(peak.resident_bytes_before),
                                 format_bytes(peak.resident_bytes), word_for(peak.change));
  if (!has_other_news && report.findings.empty()) {
    text = std::exchange(summary.headline.text, text);
    summary.tone = peak.change == Change::worse  ? growing
                   : peak.change == Change::same ? plain
                                                 : steady;
  }
  summary.sentences.insert(summary.sentences.begin(), std::move(text));
  SizeChanges parts = peak.parts;
  const std::uint64_t least = std::max(peak.resident_bytes, peak.resident_bytes_before) / 100;
  std::erase_if(parts, [&](const Report::SizeChange& part) {
    return std::max(part.bytes, part.bytes_before) < least;
  });
  summary.tables.push_back(grown_sizes("What was live at the peak", "Where", parts));
}

}  // namespace

void summarise_changes(const Report& report, ReportSummary& summary) {
  using enum ReportSummary::Tone;
  const Report::Comparison& comparison = report.comparison.value();
  const auto count = [&](Change change) {
    return std::ranges::count(report.findings, change, &Report::Finding::change);
  };
  const std::size_t unknown = comparison.unknown ? comparison.unknown->size() : 0;
  const SizeChanges holders = worth_listing(comparison.holders);
  const double more_lost = static_cast<double>(comparison.lost_bytes.value_or(0)) -
                           static_cast<double>(comparison.lost_bytes_before.value_or(0));
  const bool is_worse = count(Change::appeared) + count(Change::worse) > 0 ||
                        comparison.lost_change.value_or(Change::same) <= Change::worse;
  const bool is_clear = report.findings.empty() && unknown == 0 && !comparison.fixed.empty();
  summary.tone = is_worse ? lost : is_clear ? steady : plain;
  summary.sentences = {totals_change_text(report)};
  if (!report.is_only_a_scan() || unknown > 0) {
    summary.headline = {fmt::format(
        "Findings: {} new, {} worse, {} the same, {} better, {} fixed{}.", count(Change::appeared),
        count(Change::worse), count(Change::same), count(Change::better), comparison.fixed.size(),
        unknown > 0 ? fmt::format(", {} unknown", unknown) : "")};
  } else if (comparison.comparable.value_or(true) && !holders.empty() &&
             holders.front().growth() > more_lost) {
    summary.tone = growing;
    summary.headline = {most_grown_text(report, holders.front())};
  } else {
    summary.headline = {std::exchange(summary.sentences, {}).front()};
  }
  summary.tables = {changed_findings(report, summary), grown_holders(report, holders),
                    grown_sizes("Types that grew", "Type", worth_listing(comparison.types))};
  if (comparison.peak && comparison.peak->notable)
    add_peak_change(report, *comparison.peak, is_worse || is_clear || unknown > 0, summary);
  std::erase_if(summary.tables,
                [](const ReportSummary::Table& table) { return table.rows.empty(); });
}

std::string compared_amount(const Report::Comparison& comparison, const Report::Finding& finding) {
  return comparison.by_bytes ? format_bytes(finding.live_bytes)
                             : rate_text(finding.resident_growth());
}

std::string compared_amount(const Report::Comparison& comparison, const Report::Before& before) {
  return compared_amount(
      comparison,
      Report::Finding{.live_bytes = before.live_bytes,
                      .growth_bytes_per_second = before.growth_bytes_per_second,
                      .resident_growth_bytes_per_second = before.resident_growth_bytes_per_second});
}

}  // namespace heapspy
