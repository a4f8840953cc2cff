#include "analysis/exit_statement.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace heapspy {
namespace {

constexpr int nearby_lines = 6;

bool starts_with_keyword(std::string_view text, std::initializer_list<std::string_view> keywords) {
  return std::ranges::count(keywords, text.substr(0, text.find_first_of(" ;({"))) > 0;
}

// The other side has no code in the `if`. And this side has, or is not the one that goes on below
// it.
bool is_body_of_taken_side(const BranchLines& lines, int last) {
  const auto taken = lines.taken.upper_bound(lines.branch);
  const auto other = lines.other.upper_bound(lines.branch);
  if (other != lines.other.end() && *other <= last) return false;
  return (taken != lines.taken.end() && *taken <= last) ||
         (other != lines.other.end() && *other <= last + nearby_lines &&
          (taken == lines.taken.end() || *taken > *other));
}

}  // namespace

std::optional<int> find_exit_statement(const BranchLines& lines,
                                       const std::function<std::string(int)>& text_at) {
  if (lines.branch <= 0 || lines.branch > INT32_MAX - 2 * nearby_lines) return std::nullopt;
  for (int line = lines.branch; line <= lines.branch + nearby_lines; ++line) {
    const std::string text = text_at(line);
    if (line == lines.branch) {
      // The whole `if` may be on this line.
      if (text.empty() || text.find(';') != std::string::npos) break;
    } else if (starts_with_keyword(text, {"return", "goto", "break", "continue"})) {
      return is_body_of_taken_side(lines, line) ? std::optional(line) : std::nullopt;
    } else if (text.starts_with('}') ||
               starts_with_keyword(text, {"if", "else", "for", "while", "do", "switch", "case"})) {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace heapspy
