#include "report/pool_phrases.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/frames.h"
#include "report/holder_phrases.h"
#include "report/phrases.h"

namespace heapspy {

const Report::Site* find_leading_pool(const Report& report) {
  if (report.comparison) return nullptr;
  const Report::Site* largest = nullptr;
  const auto consider = [&](const Report::Site& site) {
    // A block is lost once all its slots are. But if its owner is lost, a whole pool was dropped.
    const bool is_dropped_whole =
        site.verdict == Verdict::lost && site.pool && (!site.pool->alloc || site.structure);
    if (site.pool && !site.suppressed && !site.runtime_heap && !is_dropped_whole &&
        (largest == nullptr || site.resident() > largest->resident()))
      largest = &site;
  };
  if (!report.findings.empty()) {
    for (const std::size_t site : report.findings.front().sites) consider(report.sites[site]);
    if (largest != nullptr) return largest;
  }
  // A pool grows in steps, which a short watch has too few of for a finding.
  std::ranges::for_each(report.sites, consider);
  const Report::Process* const process =
      largest != nullptr ? process_of(report, *largest) : nullptr;
  if (process == nullptr || process->is_finished() || process->diagnosis != Diagnosis::undecided)
    return nullptr;
  double pooled = 0;
  for (const Report::Site& site : report.sites)
    pooled +=
        site.pool && site.process == largest->process ? static_cast<double>(site.resident()) : 0;
  return pooled >= process->balance.rise_bytes.value_or(0) / 2 ? largest : nullptr;
}

std::string slots_text(const Pool& pool) {
  constexpr std::size_t most = 4;
  std::string text = "slots of ";
  const std::size_t shown = std::min(most, pool.slot_sizes.size());
  for (std::size_t index = 0; index < shown; ++index) {
    const bool is_last = index + 1 == pool.slot_sizes.size();
    text += fmt::format("{}{} B",
                        index == 0 ? ""
                        : is_last  ? " and "
                                   : ", ",
                        number_text(pool.slot_sizes[index]));
  }
  return shown < pool.slot_sizes.size() ? text + " and other sizes" : text;
}

std::string pool_text(const Report& report, const Report::Site& site) {
  return fmt::format(
      "It is a pool that grows: the blocks from {} are cut into {}. {}", culprit_text(report, site),
      slots_text(site.pool.value()),
      site.verdict == Verdict::lost
          ? "Such a block is lost when all of its slots are."
          : "From the blocks alone, slots that leak cannot be told from a cache that is filling.");
}

std::string step_for_pool(const Pool& pool) {
  if (pool.alloc) {
    return fmt::format(
        "Watch the pool's own functions, to see which line keeps its slots{}:",
        pool.one_size_for_all
            ? ". No argument is known to give their size, so all will count as of one size"
            : "");
  }
  return fmt::format(
      "Watch the pool's own functions, with --alloc FUNC:={} and --free FUNC:PTR_ARG. heapspy "
      "could "
      "not find them. If they are inlined, build the program with them marked noinline.",
      pool.slot_sizes.empty() ? 0 : pool.slot_sizes.front());
}

std::string pool_command(const Report& report, const Report::Site& site) {
  const Pool& pool = site.pool.value();
  if (!pool.alloc || !pool.free) return "";
  const std::string options =
      fmt::format("--alloc {} --free {}", shell_word(*pool.alloc), shell_word(*pool.free));
  const Report::Process* const process = process_of(report, site);
  if (process == nullptr || process->end == WatchEnd::detached)
    return fmt::format("heapspy --pid {} {}", site.pid, options);
  std::string command = fmt::format("heapspy run {} --", options);
  for (const std::string& word : process->command) command += " " + shell_word(word);
  return command;
}

}  // namespace heapspy
