#include "report/holder_phrases.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "report/phrases.h"

namespace heapspy {
namespace {

std::string entries_text(std::uint64_t entries) {
  const std::string counted = format_count(entries, "entry");
  return entries == 1 ? counted : counted.substr(0, counted.rfind(' ')) + " entries";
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
  return fmt::format("Between {} and {} ({}) is held by {}", least, format_bytes(most),
                     share_of(most, scan.in_use_bytes), holder.path);
}

std::vector<std::string> holder_details(const Holder& holder) {
  std::vector<std::string> parts;
  if (!holder.type.empty()) parts.push_back(shortened(holder.type, 200));
  parts.push_back(holder.entries ? entries_text(*holder.entries)
                                 : format_count(holder.blocks, "block"));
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

std::string untyped_text(const UntypedCount& count) {
  return fmt::format("{}, {} each{}", count.text ? "text" : "no known type",
                     format_bytes(count.size),
                     count.likely_site ? ", like those made by " + *count.likely_site : "");
}

std::string cycle_text(const std::vector<std::string>& fields) {
  return fmt::to_string(fmt::join(fields, " -> "));
}

}  // namespace heapspy
