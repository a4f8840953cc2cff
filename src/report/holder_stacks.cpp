#include "report/holder_stacks.h"

#include <algorithm>

#include "report/holder_identity.h"
#include "report/holder_phrases.h"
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

// Holders that are not known are drawn under one frame that says so.
void add_tree(Report& result, const Report::Process& process, const Report::Scan& scan,
              const Report::Stack& top, bool is_of_several) {
  const HolderTree tree(scan);
  std::vector<bool> is_unknown(tree.size());
  for (const Holder& holder : scan.holders.value_or(std::vector<Holder>())) {
    if (const auto branch = tree.branch_of(holder)) is_unknown[*branch] = !is_known(holder);
  }
  const Report::Stack unknown = std::ranges::count(is_unknown, true) > 0
                                    ? called_from(top, std::string(unknown_holder), result)
                                    : top;
  std::vector<Report::Stack> stacks;
  for (HolderTree::Id id = 0; id < tree.size(); ++id) {
    const HolderBranch& branch = tree[id];
    const auto parent = tree.parent_of(id);
    const Report::Stack& above = is_unknown[id] ? unknown : parent ? stacks[*parent] : top;
    const std::string name = is_unknown[id] ? "may be " + tree.path_of(id) : branch.name;
    const bool says_more = !branch.type.empty() && branch.type != branch.name;
    stacks.push_back(called_from(above, name + (says_more ? ": " + branch.type : ""), result));
    const std::uint64_t bytes =
        is_of_several ? branch.proportional_bytes.value_or(branch.bytes) : branch.bytes;
    if (bytes > 0)
      add_site(result, process, stacks.back(), Verdict::undecided, branch.blocks, bytes);
  }
}

}  // namespace

Report holders_as_stacks(const Report& report) {
  Report result{.watch = report.watch, .processes = report.processes};
  for (const Report::Process& process : report.processes) {
    if (!process.scan || !process.scan->holder_tree) continue;
    const Report::Stack top = report.processes.size() > 1
                                  ? called_from({}, process_text(process), result)
                                  : Report::Stack();
    add_tree(result, process, *process.scan, top, report.processes.size() > 1);
    if (process.scan->lost_bytes > 0) {
      add_site(result, process, called_from(top, "lost: nothing holds it", result), Verdict::lost,
               process.scan->lost_blocks,
               report.processes.size() > 1
                   ? process.scan->proportional_lost_bytes.value_or(process.scan->lost_bytes)
                   : process.scan->lost_bytes);
    }
  }
  return result;
}

}  // namespace heapspy
