#include "analysis/suppression_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/input_file.h"
#include "base/text.h"

namespace heapspy {
namespace {

using Pattern = SuppressionRule::FramePattern;
using enum Pattern::Field;

constexpr std::uint64_t largest_file = 16 << 20;
constexpr std::size_t most_rules = 10000;
constexpr std::size_t most_frames = 500;
constexpr std::size_t longest_line = 4096;

std::string escaped(std::string_view pattern, std::string_view plain_characters) {
  std::string glob;
  for (const char letter : pattern) {
    if (plain_characters.find(letter) != std::string_view::npos) glob += '\\';
    glob += letter;
  }
  return glob;
}

class Parser {
 public:
  Parser(std::string_view text, const std::string& name) : rest_(text), name_(name) {}

  std::vector<SuppressionRule> parse() && {
    while (const auto line = next_line()) {
      if (*line == "{") {
        parse_valgrind_rule();
      } else {
        parse_sanitizer_rule(*line);
      }
      if (rules_.size() > most_rules) fail(fmt::format("the limit is {} rules", most_rules));
    }
    return std::move(rules_);
  }

 private:
  [[noreturn]] void fail(std::string_view why) const {
    fail_to_read(name_, fmt::format("line {}: {}", number_, why));
  }

  std::optional<std::string_view> next_line() {
    while (!rest_.empty()) {
      ++number_;
      const std::string_view line = trim(take_until(rest_, '\n'));
      if (line.size() > longest_line)
        fail(fmt::format("the limit is {} bytes in a line", longest_line));
      if (line.find('\0') != std::string_view::npos) fail("this is not text");
      if (!line.empty() && !line.starts_with('#')) return line;
    }
    return std::nullopt;
  }

  void parse_sanitizer_rule(std::string_view line) {
    std::string_view pattern = line;
    const bool is_rule = trim(take_until(pattern, ':')) == "leak";
    pattern = trim(pattern);
    if (!is_rule || pattern.empty())
      fail(fmt::format("expected leak:PATTERN, or {{ to start a Valgrind rule, not '{}'",
                       line.substr(0, 60)));
    SuppressionRule rule{.name = fmt::format("leak:{}", pattern), .file = name_, .line = number_};
    const bool at_start = pattern.starts_with('^');
    pattern.remove_prefix(at_start ? 1 : 0);
    const bool at_end = pattern.ends_with('$');
    pattern.remove_suffix(at_end ? 1 : 0);
    rule.frames = {{any_frames},
                   {any, (at_start ? "" : "*") + escaped(pattern, "?[\\") + (at_end ? "" : "*")}};
    rules_.push_back(std::move(rule));
  }

  void parse_valgrind_rule() {
    SuppressionRule rule{.file = name_, .line = number_};
    const auto next = [&] {
      const auto line = next_line();
      if (!line || *line == "{")
        fail(fmt::format("the rule that starts on line {} has no closing }}", rule.line));
      return *line;
    };
    rule.name = next();
    std::string_view kind = rule.name == "}" ? "" : next();
    const std::string_view tools = take_until(kind, ':');
    if (kind.empty()) fail("expected a name, and then a tool and a kind such as Memcheck:Leak");
    const bool is_for_leaks =
        trim(kind) == "Leak" && tools.find("Memcheck") != std::string_view::npos;
    for (std::string_view line; (line = next()) != "}";) {
      if (is_for_leaks) add_line(rule, line);
    }
    if (!is_for_leaks) return;
    if (rule.frames.empty()) fail("the rule has no frames");
    rules_.push_back(std::move(rule));
  }

  void add_line(SuppressionRule& rule, std::string_view line) const {
    std::string_view value = line;
    const std::string_view key = trim(take_until(value, ':'));
    value = trim(value);
    if (line == "...") {
      rule.frames.push_back({any_frames});
    } else if (key == "match-leak-kinds") {
      set_kinds(rule, value);
    } else if (key == "fun" || key == "obj") {
      rule.frames.push_back({key == "fun" ? function : module, escaped(value, "[\\")});
    } else if (key == "src") {
      const std::string_view file = take_until(value, ':');
      const auto number = value.empty() ? 0 : parse_integer<int>(trim(value));
      if (!number) fail(fmt::format("'{}' is not a line number", value));
      rule.frames.push_back({source, escaped(file, "[\\"), *number});
    } else {
      fail(fmt::format("expected fun:, obj:, src: or ..., not '{}'", line.substr(0, 60)));
    }
    if (rule.frames.size() > most_frames)
      fail(fmt::format("the limit is {} frames in a rule", most_frames));
  }

  void set_kinds(SuppressionRule& rule, std::string_view kinds) const {
    rule.hides_directly_lost = rule.hides_indirectly_lost = rule.hides_reachable = false;
    while (!kinds.empty()) {
      const std::string_view kind = trim(take_until(kinds, ','));
      constexpr std::array known = {"all", "none", "definite", "indirect", "possible", "reachable"};
      if (std::ranges::find(known, kind) == known.end())
        fail(fmt::format("'{}' is not one of {}", kind, fmt::join(known, ", ")));
      rule.hides_directly_lost |= kind == "all" || kind == "definite";
      rule.hides_indirectly_lost |= kind == "all" || kind == "indirect";
      // Valgrind doubts a pointer into the middle of a block. For heapspy that holds it.
      rule.hides_reachable |= kind == "all" || kind == "reachable" || kind == "possible";
    }
  }

  std::string_view rest_;
  const std::string& name_;
  std::uint64_t number_ = 0;
  std::vector<SuppressionRule> rules_;
};

}  // namespace

std::vector<SuppressionRule> parse_suppressions(std::string_view text, const std::string& name) {
  return Parser(text, name).parse();
}

std::vector<SuppressionRule> read_suppressions(const std::string& path) {
  InputFile file(path, largest_file);
  return parse_suppressions(file.text(), file.name());
}

}  // namespace heapspy
