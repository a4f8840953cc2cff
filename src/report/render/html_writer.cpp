#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/embedded_file.h"
#include "base/text.h"
#include "report/advice.h"
#include "report/blame.h"
#include "report/headline.h"
#include "report/holder_stacks.h"
#include "report/phrases.h"
#include "report/render/formats.h"
#include "report/render/text_writer.h"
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

Json describe_processes(const Report& report) {
  constexpr std::size_t most = 16;
  std::vector<const Report::Process*> worst_first;
  worst_first.reserve(report.processes.size());
  for (const Report::Process& process : report.processes) worst_first.push_back(&process);
  std::ranges::stable_sort(worst_first, {}, &Report::Process::diagnosis);
  Json processes = Json::array();
  for (const Report::Process* process :
       std::span(worst_first).first(std::min(most, worst_first.size()))) {
    processes.push_back(
        {{"pid", process->pid},
         {"title", printable(title_text(report, *process))},
         {"kind", word_for(process->diagnosis)},
         {"diagnosis", printable(diagnosis_text(report, *process))},
         {"memory", printable_list(memory_sentences(*process))},
         {"history", process->memory ? process->memory->history : Report::Curve()}});
  }
  return processes;
}

Json describe_findings(const Report& report) {
  Json findings = Json::array();
  for (const Report::Finding& finding : report.findings) {
    Json& entry = findings.emplace_back(Json{{"verdict", word_for(finding.verdict)},
                                             {"rate", finding.resident_growth()},
                                             {"live", finding.live_bytes},
                                             {"sites", finding.sites}});
    if (finding.change) entry["change"] = word_for(*finding.change);
    if (finding.processes) entry["processes"] = *finding.processes;
  }
  return findings;
}

Json describe_site(const Report& report, const Report::Site& site) {
  Json entry = {{"verdict", word_for(site.verdict)},
                {"rate", site.resident_growth()},
                {"live", site.live_bytes},
                {"allocated", site.allocated_bytes},
                {"stack", std::vector<std::uint32_t>(site.stack)},
                {"blamed", blamed_frame(report, site)},
                {"notes", printable_list(site_sentences(report, site))}};
  if (site.stack.empty()) entry["where"] = culprit_text(report, site);
  if (site.suppressed) entry["suppressed"] = true;
  if (!site.stack_complete) entry["short"] = true;
  if (is_leak(site.verdict) && site.history) entry["history"] = *site.history;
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
                     {"stack", std::vector<std::uint32_t>(site.stack)}});
  }
  return {{"names", names}, {"sites", sites}};
}

void write_data(const Report& report, const Writer& write) {
  std::string details;
  write_text_details(report, {.top = 20}, [&](std::string_view piece) { details += piece; });
  std::string lead;
  write_text_lead(report, {.top = 20}, [&](std::string_view piece) { lead += piece; });
  Json deaths = Json::array();
  for (const Report::Process& process : report.processes) {
    if (process.death) deaths.push_back(printable(death_text(process)));
  }
  Json blind_spots = Json::array();
  for (const Notice& notice : all_notices(report)) blind_spots.push_back(printable(notice.message));
  std::string head = embeddable({{"processes", describe_processes(report)},
                                 {"processCount", report.processes.size()},
                                 {"findings", describe_findings(report)},
                                 {"holders", describe_holders(report)},
                                 {"blindSpots", blind_spots},
                                 {"deaths", deaths},
                                 {"lead", lead},
                                 {"details", details},
                                 {"cost", cost_text(report)},
                                 {"next", printable(next_step(report))}});
  head.pop_back();
  write(head + R"(,"frames":[)");
  const char* separator = "";
  for (const Report::Frame& frame : report.frames) {
    write(std::exchange(separator, ",") +
          embeddable(Json::array({printable(frame_name(frame, false)), printable(frame_text(frame)),
                                  printable(frame.source.value_or(""))})));
  }
  write(R"(],"sites":[)");
  separator = "";
  for (const Report::Site& site : report.sites)
    write(std::exchange(separator, ",\n") + embeddable(describe_site(report, site)));
  write("]}");
}

}  // namespace

HEAPSPY_EMBED(page_html, HEAPSPY_SOURCE "/src/report/html/page.html")
HEAPSPY_EMBED(page_css, HEAPSPY_SOURCE "/src/report/html/page.css")
HEAPSPY_EMBED(page_js, HEAPSPY_SOURCE "/src/report/html/page.js")
HEAPSPY_EMBED(charts_css, HEAPSPY_SOURCE "/third_party/charts/charts.min.css")
HEAPSPY_EMBED(charts_js, HEAPSPY_SOURCE "/third_party/charts/charts.min.js")

void write_html(const Report& report, const Writer& write) {
  std::string_view page = page_html();
  const auto up_to = [&](std::string_view marker) {
    write(page.substr(0, page.find(marker)));
    page.remove_prefix(page.find(marker) + marker.size());
  };
  up_to("/*STYLE*/");
  write(charts_css());
  write(page_css());
  up_to("/*DATA*/");
  write_data(report, write);
  up_to("/*SCRIPT*/");
  write(charts_js());
  write(page_js());
  write(page);
}

}  // namespace heapspy
