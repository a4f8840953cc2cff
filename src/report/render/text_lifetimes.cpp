#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "report/frames.h"
#include "report/phrases.h"
#include "report/render/text_writer.h"
#include "report/words.h"

namespace heapspy {
namespace {

std::string caller_text(const TextPage& page, const Report::Stack& stack) {
  return stack.empty()
             ? "places that were not recorded"
             : frame_text(page.report().frames[stack[first_own_frame(page.report(), stack)]],
                          page.is_verbose());
}

void write_stack(const TextPage& page, std::string_view indent, const Report::Stack& stack) {
  page.stack(indent, stack, first_own_frame(page.report(), stack));
}

void write_history(const TextPage& page, const Report::Reference& object) {
  page.line("    {} {:#x}: {} left{}", object.type.value_or("Object"), object.object,
            format_count(object.balance, "reference"),
            object.older_than_attach ? ", older than the attach" : "");
  for (std::size_t index = 0; index < object.events.size(); ++index) {
    if (object.omitted_events && index == object.omitted_after)
      page.line("      ... {}", format_count(*object.omitted_events, "more event"));
    const Report::ReferenceEvent& event = object.events[index];
    page.line("      {:+} = {}", event.change, event.count);
    write_stack(page, "        ", event.stack);
  }
}

std::string sizes_text(std::uint64_t size, std::optional<std::uint64_t> largest) {
  return largest ? fmt::format("{}-{}", size, *largest) : std::to_string(size);
}

}  // namespace

void write_errors(const TextPage& page) {
  if (!page.report().errors) return;
  const std::span errors(*page.report().errors);
  for (const Report::Error& error : page.top(errors)) {
    page.line("Error: {}{} in {}", word_for(error.kind),
              error.times > 1 ? fmt::format(", {} times,", error.times) : "",
              caller_text(page, error.stack));
    write_stack(page, "    ", error.stack);
    page.line("  The block had been freed by");
    write_stack(page, "    ", error.freed_at);
    page.line("  and allocated by");
    write_stack(page, "    ", error.allocated_at);
    page.line("");
  }
  page.rest("", errors.size() - page.top(errors).size(), "error");
}

void write_frees(const TextPage& page) {
  // Only --free-stacks looks for errors. Without it, a finding has one line on its frees.
  if (!page.report().errors) return;
  std::vector<const Report::Site*> sites;
  for (const Report::Site& site : page.report().sites) {
    if (site.freed_at && !site.freed_at->empty()) sites.push_back(&site);
  }
  if (sites.empty()) return;
  std::ranges::stable_sort(sites, std::greater(), [](const Report::Site* site) {
    return std::pair(is_leak(site->verdict), site->allocated_blocks);
  });
  page.line("Where blocks are freed");
  for (const Report::Site* site : page.top(sites)) {
    page.line("  From {}", culprit_text(page.report(), *site, page.is_verbose()));
    const bool is_estimate =
        site->samples.value_or(site->allocated_blocks) != site->allocated_blocks;
    for (const Report::FreedAt& place : page.top(*site->freed_at)) {
      const bool is_brief = place.mean_lifetime_seconds < 1e-3;
      page.line("    {}{} after {} on average, by {}", is_estimate ? "about " : "",
                format_count(place.blocks, "block"),
                is_brief ? fmt::format("{:.0f} us", place.mean_lifetime_seconds * 1e6)
                         : format_duration(Seconds(place.mean_lifetime_seconds)),
                caller_text(page, place.stack));
      if (page.is_verbose()) write_stack(page, "      ", place.stack);
    }
  }
  page.rest("  ", sites.size() - page.top(sites).size(), "site");
  page.line("");
}

void write_references(const TextPage& page) {
  const Report& report = page.report();
  if (!report.reference_groups) return;
  const std::span groups(*report.reference_groups);
  std::multimap<std::uint64_t, const Report::Reference*> members;
  if (report.references && page.is_verbose()) {
    for (const Report::Reference& object : *report.references)
      members.emplace(object.group, &object);
  }
  if (groups.empty()) {
    const bool is_unmatched =
        std::ranges::count(report.notices, NoticeKind::puts_unmatched, &Notice::kind) > 0;
    page.line("References: {}.", is_unmatched
                                     ? "not all could be judged, since a put matched no get"
                                     : "no object that was followed is left with more gets than "
                                       "puts, beyond those in ordinary use");
  }
  for (std::size_t index = 0; index < page.top(groups).size(); ++index) {
    const Report::ReferenceGroup& group = groups[index];
    const std::size_t blamed = std::min<std::size_t>(group.blamed_frame, group.stack.size() - 1);
    page.line("Missing put for the reference taken in {}",
              group.stack.empty()
                  ? "an unknown place"
                  : frame_text(report.frames[group.stack[blamed]], page.is_verbose()));
    page.line("    {}{}{} left with {} too many{}", group.estimated ? "About " : "",
              format_count(group.objects, "object"), group.type ? " of type " + *group.type : "",
              format_count(group.missing_puts, "reference"),
              group.older_objects > 0
                  ? fmt::format("; {} older than the attach", group.older_objects)
                  : "");
    page.stack("    ", group.stack, blamed);
    for (auto [member, end] = members.equal_range(index); member != end; ++member)
      write_history(page, *member->second);
    if (index + 1 < page.top(groups).size()) page.line("");
  }
  page.rest("", groups.size() - page.top(groups).size(), "such place");
  page.line("");
}

void write_stats(const TextPage& page, const Report::Process& process) {
  if (!process.stats) return;
  const Report::Stats& stats = *process.stats;
  std::vector<const Report::SizeRow*> rows;
  rows.reserve(stats.sizes.size());
  for (const Report::SizeRow& row : stats.sizes) rows.push_back(&row);
  constexpr std::size_t usual_rows = 20;
  std::ranges::stable_sort(rows, std::greater(), [](const Report::SizeRow* row) {
    return static_cast<double>(row->allocated) * static_cast<double>(row->size + 16);
  });
  rows.resize(page.top(rows, usual_rows).size());
  std::ranges::sort(rows);

  page.line("Blocks by size in process {}{}", process.pid,
            stats.estimated ? " (estimates, from samples)" : "");
  page.line("  {:>15} {:>11} {:>11} {:>11}  {}", "bytes", "allocated", "freed", "bytes left",
            "by function (+allocated -freed)");
  for (const Report::SizeRow* row : rows) {
    std::vector<std::string> calls;
    calls.reserve(row->functions.size());
    for (const Report::FunctionCalls& each : row->functions) {
      calls.push_back(each.function +
                      (each.allocated > 0 ? fmt::format(" +{}", each.allocated) : "") +
                      (each.freed > 0 ? fmt::format(" -{}", each.freed) : ""));
    }
    page.line("  {:>15} {:>11} {:>11} {:>11}  {}", sizes_text(row->size, row->largest_size),
              row->allocated, row->freed, row->live_bytes, fmt::join(calls, ", "));
  }
  page.rest("  ", stats.sizes.size() - rows.size(), "size", ", with fewer bytes");
  const auto share = [&](std::uint64_t bytes) {
    return fmt::format("{} ({:.1f}%)", format_bytes(bytes),
                       100 * static_cast<double>(bytes) /
                           static_cast<double>(std::max<std::uint64_t>(stats.allocated_bytes, 1)));
  };
  page.line("  Allocated {}, zero-initialised {}, freed {}, remaining {}",
            format_bytes(stats.allocated_bytes), share(stats.zeroed_bytes),
            share(stats.freed_bytes), share(stats.live_bytes));
  page.line("");
  if (stats.failures.empty()) return;
  page.line("Failed calls: {}{}", stats.estimated ? "about " : "", stats.failed_allocations);
  page.line("  {:>20} {:>11}  function", "bytes", "calls");
  const std::span shown = page.top(stats.failures, usual_rows);
  for (const Report::Failures& each : shown)
    page.line("  {:>20} {:>11}  {}", sizes_text(each.size, each.largest_size), each.calls,
              each.function);
  page.rest("  ", stats.failures.size() - shown.size(), "size");
  page.line("");
}

}  // namespace heapspy
