#include "analysis/holder_description.h"

#include <algorithm>
#include <functional>
#include <map>

#include "analysis/holder_comparison.h"
#include "report/holder_phrases.h"
#include "report/phrases.h"

namespace heapspy {
namespace {

using Counts = std::map<std::string, TypeCount>;

// Over all of the processes. Empty unless one of them has a list of types.
std::optional<Counts> count_types(const Report& report) {
  std::optional<Counts> counts;
  for (const Report::Process& process : report.processes) {
    if (!process.scan || !process.scan->types) continue;
    Counts& all = counts ? *counts : counts.emplace();
    const auto add = [&](const std::string& name, std::uint64_t blocks, std::uint64_t bytes) {
      all[name].blocks += blocks;
      all[name].bytes += bytes;
    };
    for (const TypeCount& count : *process.scan->types) add(count.name, count.blocks, count.bytes);
    for (const UntypedCount& count : process.scan->untyped.value_or(std::vector<UntypedCount>()))
      add(untyped_text({count.size, count.text}), count.blocks, count.bytes);
  }
  return counts;
}

std::optional<std::vector<Report::SizeChange>> changes_between(const std::optional<Counts>& older,
                                                               const std::optional<Counts>& newer) {
  if (!older || !newer) return std::nullopt;
  std::map<std::string, Report::SizeChange> by_name;
  for (const auto& [name, count] : *older) by_name[name] = {name, count.bytes, 0, count.blocks};
  for (const auto& [name, count] : *newer) {
    Report::SizeChange& change = by_name.try_emplace(name, Report::SizeChange{name}).first->second;
    change.bytes = count.bytes;
    change.blocks = count.blocks;
  }
  std::vector<Report::SizeChange> changes;
  for (auto& [name, change] : by_name) {
    if (change.bytes != change.bytes_before) changes.push_back(std::move(change));
  }
  std::ranges::stable_sort(changes, std::greater(), &Report::SizeChange::growth);
  return changes;
}

}  // namespace

void add_holdings(const Holdings& holdings, Report::Scan& scan) {
  if (holdings.types.empty() && holdings.untyped.empty() && !holdings.has_holders) return;
  scan.typed_bytes = holdings.typed_bytes;
  scan.types = holdings.types;
  scan.untyped = holdings.untyped;
  if (!holdings.labels.empty()) scan.labels = holdings.labels;
  if (!holdings.has_holders) return;
  scan.holders = holdings.holders;
  scan.holder_tree = holdings.tree;
  scan.opaque_fields = holdings.opaque_fields;
  scan.lost_cycles = holdings.cycles;
  if (!holdings.untyped_module.empty())
    scan.untyped_module = {holdings.untyped_module, holdings.untyped_build_id};
}

void add_holder(const SiteHolder& holder, Report::Site& site) {
  if (holder.path.empty()) return;
  site.holder = holder.path;
  if (holder.pool_calls > 0) site.pool_calls = holder.pool_calls;
  if (holder.is_python) site.held_by_python = true;
  if (holder.is_typed) {
    site.holder_type = holder.type;
    site.holder_depth = holder.depth;
  }
}

void name_likely_sites(Report& report) {
  auto& scan = report.processes.front().scan;
  if (!scan || !scan->untyped) return;
  for (UntypedCount& count : *scan->untyped) {
    if (count.site.value_or(UINT32_MAX) < report.sites.size())
      count.likely_site = culprit_text(report, report.sites[*count.site]);
  }
}

void compare_holdings(const Report& older, const Report& newer, Report::Comparison& comparison) {
  comparison.holders = compare_holders(older, newer);
  comparison.types = changes_between(count_types(older), count_types(newer));
}

}  // namespace heapspy
