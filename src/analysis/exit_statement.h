#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

namespace heapspy {

// The line of a branch, and those of the code that comes next on each side.
struct BranchLines {
  int branch = 0;
  std::set<int> taken;
  std::set<int> other;
};

// A branch is in an `if`, and the reader wants the `return` or the `goto` under that. Such a
// statement often has no code of its own, so it is looked for in the source. `text_at` gives a
// line without its indentation. Empty unless it is sure that the branch leads there.
std::optional<int> find_exit_statement(const BranchLines& lines,
                                       const std::function<std::string(int)>& text_at);

}  // namespace heapspy
