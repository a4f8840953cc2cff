#include "report/copy_phrases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/phrases.h"

namespace heapspy {
namespace {

const Report::Copying* copying_of(const Report::Process& process) {
  return process.memory && process.memory->copying ? &*process.memory->copying : nullptr;
}

double copied_bytes_of(const Report::Process& process) {
  return process.memory && process.memory->growth ? process.memory->growth->copied_bytes.value_or(0)
                                                  : 0;
}

// The few that each have a tenth of it.
std::vector<std::string> leading(std::span<const TypeCount> counts, double whole,
                                 std::string_view joint) {
  constexpr std::size_t most = 4;
  constexpr std::size_t widest_name = 120;
  std::vector<std::string> words;
  for (const TypeCount& count : counts.first(std::min(most, counts.size()))) {
    if (static_cast<double>(count.bytes) < whole / 10) break;
    words.push_back(fmt::format("{} {} {}", format_bytes(count.bytes), joint,
                                shortened(count.name, widest_name)));
  }
  return words;
}

}  // namespace

std::string copying_text(const Report::Process& process) {
  const Report::Copying* const copying = copying_of(process);
  if (copying == nullptr) return "";
  return fmt::format(
      "Copied pages: it has written to {} that it shared since a fork{}. Each page then takes "
      "memory twice, though no resident size shows it. {} is still shared.",
      format_bytes(copied_bytes_of(process)),
      copying->bytes_per_second ? ", and goes on at " + rate_text(*copying->bytes_per_second) : "",
      format_bytes(copying->still_shared_bytes));
}

std::string copied_contents_text(const Report::Process& process) {
  const Report::Copying* const copying = copying_of(process);
  if (copying == nullptr || !copying->contents) return "";
  const CopiedContents& contents = *copying->contents;
  const auto types = leading(contents.types, copied_bytes_of(process), "of");
  const auto holders = leading(contents.holders, copied_bytes_of(process), "is held by");
  std::vector<std::string> sentences;
  if (!types.empty())
    sentences.push_back(fmt::format("Those pages have {}.", fmt::join(types, ", ")));
  if (!holders.empty())
    sentences.push_back(fmt::format("Of what is on them, {}.", fmt::join(holders, ", and ")));
  if (contents.by_collector)
    sentences.emplace_back("Python's collector writes to every container that it looks at.");
  if (contents.by_reference_counts)
    sentences.emplace_back("Merely reading a Python object writes to its reference count.");
  return fmt::to_string(fmt::join(sentences, " "));
}

std::string step_for_copying(const Report::Process& process) {
  const Report::Copying* const copying = copying_of(process);
  if (copying == nullptr) return "";
  const CopiedContents contents = copying->contents.value_or(CopiedContents());
  const bool has_holder =
      !contents.holders.empty() &&
      static_cast<double>(contents.holders.front().bytes) >= copied_bytes_of(process) / 4;
  const std::string data = has_holder ? contents.holders.front().name : "what the workers read";
  const std::string freeze = "Call gc.freeze() in the parent just before it forks.";
  const std::string arrays = fmt::format(
      "Keep {} in arrays in place of objects: array, bytes, NumPy or Arrow have one count for all "
      "their items.",
      data);
  if (contents.by_collector) return contents.by_reference_counts ? freeze + " " + arrays : freeze;
  if (contents.by_reference_counts)
    return arrays + " gc.freeze() would not stop this, since it is not the collector that writes.";
  return fmt::format(
      "Keep what each process writes apart from {}, or put what all of them write into shared "
      "memory. If it allocates in holes that it has inherited, call malloc_trim(0) before the "
      "fork.",
      has_holder ? "the rest of " + data : "what they only read");
}

std::string family_size_text(const Report& report) {
  std::uint64_t resident = 0;
  std::uint64_t proportional = 0;
  std::uint64_t largest = 0;
  for (const Report::Process& process : report.processes) {
    if (!process.memory || process.end != WatchEnd::detached) continue;
    resident += process.memory->resident_bytes_end;
    proportional += process.memory->proportional_bytes.value_or(process.memory->resident_bytes_end);
    largest = std::max(largest, process.memory->resident_bytes_end);
  }
  // Processes outside the report may have the rest of a shared page.
  proportional = std::max(proportional, largest);
  if (proportional >= resident - resident / 10) return "";
  return fmt::format("Together they take {}, with the pages that they share counted once (PSS).",
                     format_bytes(proportional));
}

}  // namespace heapspy
