#include "report/holder_phrases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "report/phrases.h"

namespace heapspy {
namespace {

std::string entries_text(std::uint64_t entries) {
  const std::string counted = format_count(entries, "entry");
  return entries == 1 ? counted : counted.substr(0, counted.rfind(' ')) + " entries";
}

void add_to_holder(Holder& total, const Holder& part) {
  const auto add = [](std::optional<std::uint64_t>& sum, std::optional<std::uint64_t> more) {
    if (more) sum = sum.value_or(0) + *more;
  };
  if (total.reachable_bytes || part.reachable_bytes) {
    total.reachable_bytes =
        total.reachable_bytes.value_or(total.bytes()) + part.reachable_bytes.value_or(part.bytes());
  }
  total.blocks += part.blocks;
  total.retained_bytes += part.retained_bytes;
  total.certain &= part.certain;
  add(total.entries, part.entries);
  add(total.shared_bytes, part.shared_bytes);
}

}  // namespace

std::string share_of(std::uint64_t part, std::uint64_t whole) {
  const double percent = 100 * static_cast<double>(part) /
                         static_cast<double>(std::max({whole, part, std::uint64_t{1}}));
  return percent < 0.5 ? "<1%" : fmt::format("{:.0f}%", percent);
}

std::string holder_headline(const Holder& holder, const Report::Scan& scan) {
  const std::string least = format_bytes(holder.certain ? holder.bytes() : holder.retained_bytes);
  const std::uint64_t most = holder.reachable_bytes.value_or(holder.bytes());
  if (holder.certain) {
    return fmt::format("{} ({}) is held by {}", least, share_of(most, scan.in_use_bytes),
                       holder.path);
  }
  if (least == format_bytes(most)) {
    return fmt::format("About {} ({}) is held by {}", least, share_of(most, scan.in_use_bytes),
                       holder.path);
  }
  if (holder.retained_bytes == 0) {
    return fmt::format("Up to {} ({}) is held by {}", format_bytes(most),
                       share_of(most, scan.in_use_bytes), holder.path);
  }
  return fmt::format("Between {} and {} ({}) is held by {}", least, format_bytes(most),
                     share_of(most, scan.in_use_bytes), holder.path);
}

std::vector<std::string> holder_details(const Holder& holder) {
  std::vector<std::string> parts;
  if (!holder.type.empty()) parts.push_back(shortened(holder.type, 200));
  parts.push_back(holder.entries       ? entries_text(*holder.entries)
                  : holder.blocks != 0 ? format_count(holder.blocks, "block")
                                       : "no block by itself");
  std::vector lines = {fmt::to_string(fmt::join(parts, ", "))};
  if (!holder.certain) lines.front() += "; partly through what only looks like a pointer";
  if (holder.certain && holder.shared_bytes > holder.bytes() / 50) {
    lines.push_back(fmt::format("{} of that is shared with {}, so dropping it alone frees {}",
                                format_bytes(*holder.shared_bytes),
                                holder.shared_with.value_or("other holders"),
                                format_bytes(holder.retained_bytes)));
  }
  lines.insert(lines.end(), holder.contents.begin(), holder.contents.end());
  return lines;
}

std::vector<Holder> leading_holders(const Report::Scan& scan) {
  std::vector<Holder> holders = scan.holders.value_or(std::vector<Holder>());
  std::erase_if(holders,
                [&](const Holder& holder) { return holder.bytes() < scan.in_use_bytes / 100; });
  // Guessed pointers can tie a whole heap together. It is enough to say so once.
  bool is_said = false;
  std::erase_if(holders, [&](const Holder& holder) {
    return holder.retained_bytes < holder.reachable_bytes.value_or(0) / 10 &&
           std::exchange(is_said, true);
  });
  return holders;
}

Report::Scan all_scans_together(const Report& report) {
  Report::Scan total;
  std::vector<Holder> holders;
  std::map<std::string_view, std::size_t> place_of;
  for (const Report::Process& process : report.processes) {
    if (!process.scan) continue;
    total.lost_bytes += process.scan->lost_bytes;
    total.lost_blocks += process.scan->lost_blocks;
    total.in_use_bytes += process.scan->in_use_bytes;
    if (!process.scan->holders) continue;
    for (const Holder& holder : *process.scan->holders) {
      const auto [place, is_new] = place_of.try_emplace(holder.path, holders.size());
      if (is_new || report.processes.size() == 1) {
        holders.push_back(holder);
      } else {
        add_to_holder(holders[place->second], holder);
      }
    }
  }
  if (report.processes.size() > 1)
    std::ranges::stable_sort(holders, std::greater(), &Holder::bytes);
  total.holders = std::move(holders);
  return total;
}

std::string holder_spread_text(const Report& report, const Holder& holder) {
  std::multimap<std::uint64_t, int, std::greater<>> pids;
  for (const Report::Process& process : report.processes) {
    if (!process.scan || !process.scan->holders) continue;
    const auto own = std::ranges::find(*process.scan->holders, holder.path, &Holder::path);
    if (own != process.scan->holders->end()) pids.emplace(own->bytes(), process.pid);
  }
  if (pids.empty()) return "";
  const auto& [most, pid] = *pids.begin();
  if (pids.size() == 1) return fmt::format("In pid {}", pid);
  return fmt::format("Added up over {} processes; pid {} has most, {}", pids.size(), pid,
                     format_bytes(most));
}

std::string untyped_text(const UntypedCount& count) {
  return fmt::format("{}, {} each{}", count.text ? "text" : "no known type",
                     format_bytes(count.size),
                     count.likely_site ? ", like those made by " + *count.likely_site : "");
}

std::string cycle_text(const std::vector<std::string>& fields) {
  return fmt::to_string(fmt::join(fields, " -> "));
}

}  // namespace heapspy
