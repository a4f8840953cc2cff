// JUnit XML has no standard. This keeps to the schema that Jenkins publishes, which others follow.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pugixml.hpp>

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "report/render/ci_rules.h"
#include "report/render/formats.h"

namespace heapspy {
namespace {

// Besides what `printable` has escaped, XML forbids U+FFFE and U+FFFF, even as references.
std::string xml_safe(std::string text) {
  for (const std::string_view forbidden : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    const std::string escaped =
        fmt::format(R"(\xef\xbf\x{:02x})", static_cast<unsigned char>(forbidden.back()));
    for (std::size_t at = 0; (at = text.find(forbidden, at)) != std::string::npos;)
      text.replace(at, forbidden.size(), escaped);
  }
  return text;
}

void set_attribute(pugi::xml_node node, const char* name, const std::string& value) {
  node.append_attribute(name).set_value(xml_safe(value).c_str());
}

pugi::xml_node add_element(pugi::xml_node parent, const char* name, const std::string& text) {
  const pugi::xml_node element = parent.append_child(name);
  element.text().set(xml_safe(text).c_str());
  return element;
}

struct TestCase {
  struct Entry {
    const CiResults::Result* result;
    const CiResults::Words* words;
  };
  std::string program;
  std::string name;
  double seconds = 0;
  std::vector<Entry> entries;  // The gravest first.
};

// CI services follow a test from run to run by its name, so no name has a pid or a figure in it.
std::vector<TestCase> test_cases_of(const CiResults& all) {
  std::vector<TestCase> cases;
  cases.reserve(all.report.processes.size());
  for (const Report::Process& process : all.report.processes) {
    cases.push_back(
        {process.command.empty() ? "unknown" : printable(base_name(process.command.front())),
         all.commands[cases.size()] + (process.start == ProcessStart::fork ? " (forked)" : ""),
         process.seconds.value_or(0)});
  }
  for (const CiResults::Result& result : all.results) {
    for (const CiResults::Part& part : result.parts)
      cases[part.process].entries.push_back({&result, &part.words});
    if (result.parts.empty())
      cases.push_back(
          {"heapspy", std::string(describe(result.rule).name), 0, {{&result, &result.words}}});
  }

  std::vector<TestCase> checked;
  std::map<std::string, int> uses;
  for (std::size_t index = 0; index < cases.size(); ++index) {
    TestCase& each = cases[index];
    // `run` does not scan a program that calls exec, so that has not passed anything.
    if (each.entries.empty() && all.report.processes[index].start &&
        all.report.processes[index].end == WatchEnd::exec)
      continue;
    // Readers keep only one of two cases with the same name.
    if (const int use = ++uses[each.name]; use > 1) each.name += fmt::format(" #{}", use);
    checked.push_back(std::move(each));
  }
  return checked;
}

void add_case(pugi::xml_node suite, const TestCase& test) {
  using Level = CiResults::Level;
  const pugi::xml_node node = suite.append_child("testcase");
  set_attribute(node, "classname", test.program);
  set_attribute(node, "name", test.name);
  set_attribute(node, "time", fmt::format("{:.3f}", test.seconds));
  // Most readers show only a case's first failure, so that has all of them.
  std::string problems;
  std::string warnings;
  for (const auto& [result, words] : test.entries) {
    std::string& text = result->level == Level::warning ? warnings : problems;
    text += fmt::format("{}{}\n{}", text.empty() ? "" : "\n", words->title, words->details);
  }
  if (!problems.empty()) {
    const auto& [result, words] = test.entries.front();
    const pugi::xml_node problem =
        add_element(node, result->level == Level::failure ? "failure" : "error", problems);
    set_attribute(problem, "type", std::string(describe(result->rule).id));
    set_attribute(problem, "message", words->title);
  }
  if (!warnings.empty()) add_element(node, "system-out", warnings);
}

class XmlOutput final : public pugi::xml_writer {
 public:
  explicit XmlOutput(const Writer& write) : write_(write) {}
  void write(const void* data, std::size_t size) override {
    write_({static_cast<const char*>(data), size});
  }

 private:
  const Writer& write_;
};

}  // namespace

void write_junit(const CiResults& all, const Writer& write) {
  const std::vector<TestCase> cases = test_cases_of(all);
  const auto count = [&](CiResults::Level level) {
    return std::to_string(std::ranges::count_if(cases, [&](const TestCase& each) {
      return !each.entries.empty() && each.entries.front().result->level == level;
    }));
  };
  pugi::xml_document document;
  const pugi::xml_node declaration = document.append_child(pugi::node_declaration);
  set_attribute(declaration, "version", "1.0");
  set_attribute(declaration, "encoding", "UTF-8");
  pugi::xml_node root = document.append_child("testsuites");
  const pugi::xml_node suite = root.append_child("testsuite");
  for (const pugi::xml_node node : {root, suite}) {
    set_attribute(node, "name", "heapspy");
    set_attribute(node, "tests", std::to_string(cases.size()));
    set_attribute(node, "failures", count(CiResults::Level::failure));
    set_attribute(node, "errors", count(CiResults::Level::no_answer));
    set_attribute(node, "time", fmt::format("{:.3f}", all.report.watch.seconds));
  }
  for (const TestCase& each : cases) add_case(suite, each);
  add_element(suite, "system-out", all.headline);
  if (!all.blind_spots.empty())
    add_element(suite, "system-err", fmt::to_string(fmt::join(all.blind_spots, "\n")));
  XmlOutput output(write);
  document.save(output, "  ");
}

}  // namespace heapspy
