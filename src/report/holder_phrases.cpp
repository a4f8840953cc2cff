#include "report/holder_phrases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "report/phrases.h"

namespace heapspy {
namespace {

// "15,000"
bool is_mostly_shared(const Holder& holder) {
  return holder.shared_with && holder.shared_bytes > holder.retained_bytes;
}

// The template arguments that are nested deeper than that become "...".
std::string to_depth(std::string_view type, int deepest) {
  std::string text;
  int depth = 0;
  char last = 0;
  for (const char letter : type) {
    if (letter == '>' && last != '-' && depth > 0) --depth;
    if (depth <= deepest) text += letter;
    if (letter == '<' && ++depth == deepest + 1) text += "...";
    last = letter;
  }
  return text;
}

std::string brief_type(const std::string& type, bool in_full) {
  constexpr std::size_t widest = 60;  // What a table leaves of 80 columns.
  if (in_full) return type;
  std::string text = type;
  for (int depth = 3; depth >= 0 && text.size() > widest; --depth) text = to_depth(type, depth);
  return text.size() > widest ? shortened(text, widest - 3) : text;
}

// Beside the type of the elements, a template's arguments and a pointer's type say nothing new.
std::string container_text(const Holder& holder, bool in_full) {
  if (holder.type.empty() || holder.type.ends_with('*') || holder.type == holder.element_type)
    return "";
  if (holder.type.ends_with(']')) return ", in an array";
  const std::size_t arguments = holder.type.ends_with('>') ? holder.type.find('<') : 0;
  const std::string name = brief_type(
      in_full || arguments == 0 ? holder.type : holder.type.substr(0, arguments), in_full);
  const bool is_vowel = std::string_view("aeioAEIO").find(name.front()) != std::string_view::npos;
  return fmt::format(", in {} {}", is_vowel ? "an" : "a", name);
}

}  // namespace

bool is_known(const Holder& holder) {
  if (holder.certain) return true;
  // What a declared variable shares with another is held by the two of them.
  const bool is_pair = is_mostly_shared(holder) && holder.named && !holder.type.empty();
  const std::uint64_t least = is_pair ? holder.bytes() : holder.retained_bytes;
  const std::uint64_t most = std::max(holder.reachable_bytes.value_or(0), holder.bytes());
  return least > 0 && most - least <= least;
}

std::string number_text(std::uint64_t count) {
  const std::string counted = format_count(count, "");
  return counted.substr(0, counted.find(' '));
}

std::string share_of(std::uint64_t part, std::uint64_t whole) {
  const double percent = 100 * static_cast<double>(part) /
                         static_cast<double>(std::max({whole, part, std::uint64_t{1}}));
  return percent < 0.5 ? "<1%" : fmt::format("{:.0f}%", percent);
}

std::string holder_name(const Holder& holder) {
  if (!is_mostly_shared(holder)) return holder.path;
  return fmt::format("shared by {} and {}", holder.path, holder.shared_with.value_or(""));
}

std::string held_by_text(const Holder& holder) {
  return fmt::format("{} is {}{}{}", format_bytes(holder.bytes()),
                     is_mostly_shared(holder) ? "" : "held by ", holder_name(holder),
                     holder.certain ? "" : " (guessed)");
}

std::string unknown_holder_text(std::uint64_t bytes) {
  return fmt::format("The holder of {} is not known.", format_bytes(bytes));
}

std::string holder_contents_text(const Holder& holder, bool in_full) {
  std::vector<std::string> parts;
  if (holder.entries && holder.element_type) {
    // Python has a class "bytes", and a count of those would read as a size.
    parts.push_back(fmt::format(
        "{} {}{}{}", number_text(*holder.entries), brief_type(*holder.element_type, in_full),
        holder.element_type == "bytes" ? " objects" : "", container_text(holder, in_full)));
  } else {
    if (!holder.type.empty()) parts.push_back(brief_type(holder.type, in_full));
    if (holder.entries) {
      parts.push_back(number_text(*holder.entries) +
                      (holder.entries == 1U ? " entry" : " entries"));
    } else if (holder.blocks > 0 && !is_mostly_shared(holder)) {
      parts.push_back(format_count(holder.blocks, "block"));
    }
  }
  if (!holder.certain) parts.emplace_back("guessed");
  return fmt::to_string(fmt::join(parts, ", "));
}

std::vector<std::string> holder_remarks(const Holder& holder) {
  std::vector<std::string> lines;
  if (holder.certain && !is_mostly_shared(holder) &&
      holder.shared_bytes.value_or(0) > holder.bytes() / 50) {
    lines.push_back(fmt::format("{} of that is shared with {}, so dropping it alone frees {}",
                                format_bytes(holder.shared_bytes.value_or(0)),
                                holder.shared_with.value_or("other holders"),
                                format_bytes(holder.retained_bytes)));
  }
  for (const auto& [path, entries] : holder.used_by) {
    lines.push_back(holder.entries >= entries
                        ? fmt::format("{} of {} {} also in {}", number_text(entries),
                                      number_text(holder.entries.value_or(0)),
                                      entries == 1 ? "is" : "are", path)
                        : fmt::format("{} has {} into it", path, format_count(entries, "pointer")));
  }
  lines.insert(lines.end(), holder.contents.begin(), holder.contents.end());
  return lines;
}

std::string untyped_text(const UntypedCount& count) {
  return fmt::format("{}, {} each{}{}", count.text ? "text" : "no known type",
                     format_bytes(count.size),
                     count.stride ? fmt::format(", {} B slots", number_text(*count.stride)) : "",
                     count.likely_site ? ", like those made by " + *count.likely_site : "");
}

std::string cycle_text(const std::vector<std::string>& fields) {
  return fmt::to_string(fmt::join(fields, " -> "));
}

}  // namespace heapspy
