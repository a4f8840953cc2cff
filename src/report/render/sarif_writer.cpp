// SARIF 2.1.0, within what GitHub's code scanning accepts. Section numbers are the standard's.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "report/phrases.h"
#include "report/render/ci_rules.h"
#include "report/render/formats.h"

namespace heapspy {
namespace {

using Sarif = nlohmann::json;

// GitHub turns down a file with more results, and keeps 1,000 of one result's frames.
constexpr std::size_t most_sarif_results = 25'000;
constexpr std::size_t most_sarif_frames = 200;

// A brace starts a placeholder unless it is doubled (3.11.5), and "[words](target)" is a link
// (3.11.6), which "operator new[](unsigned long)" must not become.
Sarif sarif_message(std::string_view text) {
  const bool has_link = text.find("](") != std::string_view::npos;
  std::string escaped;
  for (const char letter : trim(text)) {
    if (letter == '{' || letter == '}') escaped += letter;
    if (has_link && (letter == '[' || letter == ']' || letter == '\\')) escaped += '\\';
    escaped += letter;
  }
  return {{"text", escaped}};
}

// A colon is encoded too, or "a:b.c" would have a scheme.
std::string uri_of(std::string_view path) {
  constexpr std::string_view plain_marks = "/-._~+";
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const char letter : path) {
    const bool is_plain = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
                          (letter >= '0' && letter <= '9') ||
                          plain_marks.find(letter) != std::string_view::npos;
    uri += is_plain ? std::string(1, letter)
                    : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return uri;
}

Sarif physical_location(const ProjectPaths::File& file, int line) {
  Sarif location;
  location["artifactLocation"]["uri"] = uri_of(file.path);
  if (file.is_in_project) location["artifactLocation"]["uriBaseId"] = "%SRCROOT%";
  if (line > 0) location["region"]["startLine"] = line;
  return location;
}

// GitHub turns down the whole file if one result has no file, so the project itself stands in.
Sarif result_location(const CiResults::Result& result) {
  const CiResults::Place place = result.place.value_or(CiResults::Place{{".", true}});
  Sarif location = {{"physicalLocation", physical_location(place.file, place.line)}};
  if (!place.function.empty())
    location["logicalLocations"].push_back({{"fullyQualifiedName", place.function}});
  return location;
}

// The standard's place for a stack is `stacks`, but GitHub shows only `codeFlows`, whose steps run
// from the outermost call and must each have a file.
void add_trace(Sarif& result, const CiResults& all, const CiResults::Trace& trace) {
  Sarif frames = Sarif::array();
  Sarif steps = Sarif::array();
  for (const std::uint32_t index : *trace.stack | std::views::take(most_sarif_frames)) {
    const Report::Frame& frame = all.report.frames[index];
    Sarif location = {{"message", sarif_message(printable(frame_name(frame, false)))}};
    if (const auto file = all.paths.source_of(frame)) {
      location["physicalLocation"] = physical_location(*file, frame.line.value_or(0));
      steps.push_back({{"location", location}});
    }
    frames.push_back({{"location", std::move(location)}});
    if (frame.module) frames.back()["module"] = printable(all.paths.program_at(*frame.module).path);
  }
  const Sarif heading = sarif_message(trace.heading);
  const auto add_once = [](Sarif& list, Sarif item) {
    // The schema forbids equal stacks, as of two tests that run one program.
    if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(std::move(item));
  };
  if (!frames.empty()) add_once(result["stacks"], {{"message", heading}, {"frames", frames}});
  if (steps.empty()) return;
  std::reverse(steps.begin(), steps.end());
  Sarif flow = {{"message", heading}};
  flow["threadFlows"].push_back({{"locations", std::move(steps)}});
  add_once(result["codeFlows"], std::move(flow));
}

// FNV-1a, which unlike std::hash is the same in every build.
std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

// A result is known again by its rule, file and function, or else its command. No line, size or pid
// is part of that, so it survives edits. Those of one function are numbered from its top.
std::vector<std::string> fingerprints_of(const CiResults& all) {
  std::map<std::string, std::multimap<int, std::size_t>> alike;
  for (std::size_t index = 0; index < all.results.size(); ++index) {
    const CiResults::Result& result = all.results[index];
    const CiResults::Place place =
        result.origin.value_or(result.place.value_or(CiResults::Place()));
    const bool is_in_code = !result.traces.empty();
    const std::string key = fmt::format("{}\n{}\n{}", describe(result.rule).id, place.file.path,
                                        is_in_code ? place.function : commands_text(all, result));
    alike[key].emplace(place.line, index);
  }
  std::vector<std::string> fingerprints(all.results.size());
  for (const auto& [key, by_line] : alike) {
    int number = 0;
    for (const auto& [line, index] : by_line)
      fingerprints[index] = fmt::format("{:016x}:{}", stable_hash(key), ++number);
  }
  return fingerprints;
}

Sarif sarif_result(const CiResults& all, const CiResults::Result& result,
                   const std::string& fingerprint) {
  constexpr std::array baseline_states = {"new", "updated", "unchanged", "updated", "absent"};
  Sarif entry = {
      {"ruleId", describe(result.rule).id},
      {"ruleIndex", raw(result.rule)},
      {"level", result.level == CiResults::Level::warning ? "warning" : "error"},
      {"message", sarif_message(result.words.title + "\n" + commands_text(all, result))}};
  entry["locations"].push_back(result_location(result));
  // GitHub's upload action adds its own primaryLocationLineHash, and warns of any other.
  entry["partialFingerprints"]["heapspyResult/v1"] = fingerprint;
  if (result.change) entry["baselineState"] = baseline_states.at(raw(*result.change));
  for (const CiResults::Trace& trace : result.traces) add_trace(entry, all, trace);
  return entry;
}

Sarif sarif_driver() {
  Sarif driver = {{"name", "heapspy"}, {"version", HEAPSPY_VERSION}};
  for (const CiRule& rule : ci_rules) {
    driver["rules"].push_back({{"id", rule.id},
                               {"shortDescription", sarif_message(rule.name)},
                               {"fullDescription", sarif_message(rule.meaning)},
                               {"help", sarif_message(rule.remedy)}});
  }
  return driver;
}

Sarif sarif_invocation(const CiResults& all) {
  using Level = CiResults::Level;
  // GitHub reads no result of an unsuccessful run. That must not hide a leak; but where there is
  // none, it rightly keeps old alerts from being closed by a run that could not check them.
  const bool is_successful = all.results.empty() || all.results.front().level != Level::no_answer;
  Sarif notifications = Sarif::array();
  const auto notify = [&](const char* level, std::string_view text) {
    notifications.push_back({{"level", level}, {"message", sarif_message(text)}});
  };
  notify("note", all.headline);
  for (const CiResults::Result& result : all.results) {
    if (result.level == Level::no_answer)
      notify(is_successful ? "warning" : "error", result.words.title);
  }
  for (const std::string& blind_spot : all.blind_spots) notify("warning", blind_spot);
  if (all.results.size() > most_sarif_results) {
    notify("warning", fmt::format("The last {} are left out.",
                                  format_count(all.results.size() - most_sarif_results, "result")));
  }
  return {{"executionSuccessful", is_successful}, {"toolExecutionNotifications", notifications}};
}

}  // namespace

void write_sarif(const CiResults& all, const Writer& write) {
  Sarif run = {{"results", Sarif::array()}};
  run["tool"]["driver"] = sarif_driver();
  run["invocations"].push_back(sarif_invocation(all));
  if (const auto root = all.paths.root())
    run["originalUriBaseIds"]["%SRCROOT%"]["uri"] = uri_of((*root / "").string());
  const std::vector<std::string> fingerprints = fingerprints_of(all);
  for (std::size_t index = 0; index < std::min(all.results.size(), most_sarif_results); ++index)
    run["results"].push_back(sarif_result(all, all.results[index], fingerprints[index]));

  Sarif log = {{"$schema",
                "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/"
                "sarif-schema-2.1.0.json"},
               {"version", "2.1.0"}};
  log["runs"].push_back(std::move(run));
  write(log.dump(-1, ' ', false, Sarif::error_handler_t::replace) + "\n");
}

}  // namespace heapspy
