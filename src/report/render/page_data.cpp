#include "report/render/page_data.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "base/text.h"
#include "report/advice.h"
#include "report/frames.h"
#include "report/holder_stacks.h"
#include "report/peak_phrases.h"
#include "report/phrases.h"
#include "report/render/text_writer.h"
#include "report/summary.h"
#include "report/words.h"

namespace heapspy {
namespace {

using Json = nlohmann::json;

// Inside a script element, "<" could end it.
std::string embeddable(const Json& json) {
  std::string text;
  for (const char letter : json.dump(-1, ' ', true))
    text += letter == '<' ? "\\u003c" : std::string(1, letter);
  return text;
}

Json printable_list(std::span<const std::string> sentences) {
  Json list = Json::array();
  for (const std::string& sentence : sentences) list.push_back(printable(sentence));
  return list;
}

Json describe_holder_row(const HolderTable::Row& row) {
  return {{"size", format_bytes(row.bytes)},
          {"percent", row.percent},
          {"name", printable(row.name)},
          {"what", printable(row.what)},
          {"remarks", printable_list(row.remarks)}};
}

Json describe_table(const ReportSummary::Table& table) {
  Json columns = Json::array();
  for (const auto& [name, is_number] : table.columns)
    columns.push_back({{"name", name}, {"isNumber", is_number}});
  Json rows = Json::array();
  for (const auto& [cells, tone] : table.rows)
    rows.push_back({{"cells", printable_list(cells)}, {"tone", word_for(tone)}});
  return {{"heading", table.heading},
          {"columns", columns},
          {"rows", rows},
          {"note", table.note},
          {"essentialRows", table.essential_rows}};
}

Json describe_summary(const ReportSummary& summary) {
  Json tables = Json::array();
  for (const ReportSummary::Table& table : summary.tables) tables.push_back(describe_table(table));
  Json holders = Json::array();
  for (const HolderTable::Row& row : summary.holders.rows(SIZE_MAX))
    holders.push_back(describe_holder_row(row));
  return {{"deaths", printable_list(summary.deaths)},
          {"title", printable(summary.title)},
          {"headline", printable(summary.headline.text)},
          {"tone", word_for(summary.tone)},
          {"sentences", printable_list(summary.sentences)},
          {"tables", tables},
          {"holders", holders}};
}

// More lines than this cannot be told apart by their colours.
constexpr std::size_t most_charted = 6;

Json describe_processes(const Report& report, const ReportSummary& summary) {
  Json processes = Json::array();
  for (const Report::Process* const each : summary.processes) {
    const Report::Process& process = *each;
    if (!process.memory || process.memory->history.size() < 2) continue;
    processes.push_back({{"pid", process.pid}, {"history", process.memory->history}});
    if (processes.size() == most_charted) break;
  }
  Json all = {{"count", report.processes.size()}, {"charted", processes}};
  if (const Report::Process* const process = find_peak_to_show(report)) {
    const Peak& peak = process->peak.value();
    all["peak"] = {{"pid", process->pid},
                   {"bytes", peak.resident_bytes},
                   {"at", peak.at_seconds},
                   {"from", peak.from_seconds},
                   {"until", peak.from_seconds + peak.seconds},
                   {"comesFirst", process->balance.peak_comes_first}};
  }
  return all;
}

Json describe_findings(const Report& report, const ReportSummary& summary) {
  Json findings = Json::array();
  for (const Report::Finding& finding : report.findings) {
    const ReportSummary::Finding& words = summary.findings.at(findings.size());
    findings.push_back({{"verdict", word_for(finding.verdict)},
                        {"label", words.verdict},
                        {"amount", words.amount},
                        {"where", printable(words.where)},
                        {"places", printable_list(place_lines(words.places, SIZE_MAX))},
                        {"notes", printable_list(words.notes)},
                        {"rate", finding.resident_growth()},
                        {"live", finding.live_bytes},
                        {"sites", finding.sites}});
  }
  return findings;
}

std::vector<int> pids_of(const Report& report, const Report::Site& site) {
  if (!site.leaks_in) return {site.pid};
  std::vector<int> pids;
  for (const std::uint32_t index : *site.leaks_in) {
    if (index < report.processes.size()) pids.push_back(report.processes[index].pid);
  }
  return pids;
}

Json describe_site(const Report& report, const Report::Site& site) {
  Json entry = {{"verdict", word_for(site.verdict)},
                {"rate", site.resident_growth()},
                {"live", site.live_bytes},
                {"allocated", site.allocated_bytes},
                {"peak", site.peak_bytes.value_or(0)},
                {"stack", std::vector<std::uint32_t>(site.stack)},
                {"blamed", blamed_frame(report, site)},
                {"where", printable(where_text(report, site))},
                {"pids", pids_of(report, site)},
                {"notes", printable_list(site_sentences(report, site))}};
  if (site.holder || site.held_by) {
    entry["holder"] =
        printable(fmt::format("{} {} {}", site.holder.value_or(""), site.holder_type.value_or(""),
                              fmt::join(site.held_by.value_or(std::vector<std::string>()), " ")));
  }
  if (site.suppressed) entry["suppressed"] = true;
  if (!site.stack_complete) entry["short"] = true;
  if (is_leak(site.verdict) && site.history) entry["history"] = *site.history;
  return entry;
}

// A list, since there are so many.
Json describe_frame(const Report::Frame& frame) {
  Json entry = printable_list(std::array{frame_name(frame, false), frame_text(frame),
                                         frame_text(frame, true), frame.source.value_or("")});
  entry.push_back(is_plumbing(frame));
  return entry;
}

// As sites and frames, for the flame graph.
Json describe_holders(const Report& report) {
  const Report holders = holders_as_stacks(report);
  Json names = Json::array();
  for (const Report::Frame& frame : holders.frames) names.push_back(printable(frame_name(frame)));
  Json sites = Json::array();
  for (const Report::Site& site : holders.sites) {
    sites.push_back({{"verdict", word_for(site.verdict)},
                     {"held", site.live_bytes},
                     {"pids", std::array{site.pid}},
                     {"stack", std::vector<std::uint32_t>(site.stack)}});
  }
  return {{"names", names}, {"sites", sites}};
}

std::string section_text(const Report& report, const ReportSummary& summary,
                         void (*write_section)(const TextPage&, const ReportSummary&)) {
  std::string text;
  const Writer append = [&](std::string_view piece) { text += piece; };
  write_section(TextPage(report, {.top = 20}, append), summary);
  return text;
}

}  // namespace

void write_page_data(const Report& report, PageUpdates updates, const Writer& write) {
  const ReportSummary summary = summarise(report);
  Json blind_spots = Json::array();
  for (const Notice& notice : all_notices(report)) blind_spots.push_back(printable(notice.message));
  const NextStep next = next_step(report);
  std::string head = embeddable({{"follows", updates == PageUpdates::follow},
                                 {"isFinishedRun", report.is_finished_run()},
                                 {"summary", describe_summary(summary)},
                                 {"processes", describe_processes(report, summary)},
                                 {"findings", describe_findings(report, summary)},
                                 {"holders", describe_holders(report)},
                                 {"blindSpots", blind_spots},
                                 {"lead", section_text(report, summary, write_text_lead)},
                                 {"details", section_text(report, summary, write_text_details)},
                                 {"cost", cost_text(report)},
                                 {"next", printable(next.text)},
                                 {"command", printable(next.command)}});
  head.pop_back();
  write(head + R"(,"frames":[)");
  const char* separator = "";
  for (const Report::Frame& frame : report.frames)
    write(std::exchange(separator, ",") + embeddable(describe_frame(frame)));
  write(R"(],"sites":[)");
  separator = "";
  for (const Report::Site& site : report.sites)
    write(std::exchange(separator, ",\n") + embeddable(describe_site(report, site)));
  write("]}");
}

}  // namespace heapspy
