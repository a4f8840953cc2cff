#include "report/holder_stacks.h"

#include "report/phrases.h"

namespace heapspy {
namespace {

void add_site(Report& result, const Report::Process& process, Report::Stack stack, Verdict verdict,
              std::uint64_t blocks, std::uint64_t bytes) {
  result.sites.push_back({.pid = process.pid,
                          .verdict = verdict,
                          .live_bytes = bytes,
                          .live_bytes_low = bytes,
                          .live_bytes_high = bytes,
                          .live_blocks = blocks,
                          .allocated_bytes = bytes,
                          .allocated_blocks = blocks,
                          .stack_complete = true,
                          .stack = std::move(stack)});
}

Report::Stack called_from(Report::Stack stack, std::string name, Report& result) {
  stack.insert(stack.begin(), static_cast<std::uint32_t>(result.frames.size()));
  result.frames.push_back({.function = std::move(name)});
  return stack;
}

}  // namespace

Report holders_as_stacks(const Report& report) {
  constexpr std::size_t deepest = 64;
  Report result{.watch = report.watch, .processes = report.processes};
  for (const Report::Process& process : report.processes) {
    if (!process.scan || !process.scan->holder_tree) continue;
    const Report::Stack top = report.processes.size() > 1
                                  ? called_from({}, process_text(process), result)
                                  : Report::Stack();
    std::vector<Report::Stack> stacks;
    for (const HolderBranch& branch : *process.scan->holder_tree) {
      const Report::Stack& above =
          branch.parent.value_or(UINT32_MAX) < stacks.size() ? stacks[*branch.parent] : top;
      const bool says_more = !branch.type.empty() && branch.type != branch.name;
      stacks.push_back(
          above.size() >= deepest
              ? above
              : called_from(above, branch.name + (says_more ? ": " + branch.type : ""), result));
      if (branch.bytes > 0)
        add_site(result, process, stacks.back(), Verdict::undecided, branch.blocks, branch.bytes);
    }
    if (process.scan->lost_bytes > 0) {
      add_site(result, process, called_from(top, "lost: nothing holds it", result), Verdict::lost,
               process.scan->lost_blocks, process.scan->lost_bytes);
    }
  }
  return result;
}

}  // namespace heapspy
