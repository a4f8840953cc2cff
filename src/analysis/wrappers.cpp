#include "analysis/wrappers.h"

#include <algorithm>

#include "report/python_frames.h"

namespace heapspy {
namespace {

bool frees_its_blocks(const Report::Site& site) {
  // A script's line may leak a small share of its objects, which a few samples would not show.
  constexpr std::uint64_t enough = 64;
  if (site.garbage_collected && site.samples < enough) return false;
  return !is_leak(site.verdict) && site.allocated_bytes > 0 &&
         site.live_bytes + site.unknown_bytes.value_or(0) <= site.allocated_bytes / 2;
}

}  // namespace

Wrappers::Wrappers(const Report& report, const FrameIds& ids, Verdict leak)
    : report_(report),
      ids_(ids),
      is_by_process_(std::ranges::all_of(report.processes, [](const Report::Process& process) {
        return process.start.has_value();
      })) {
  nodes_.resize(report.processes.size() + 1);
  for (const Report::Site& site : report.sites) {
    if (!frees_its_blocks(site) && (leak != Verdict::lost || site.lost_bytes != 0U)) continue;
    std::uint32_t node = root_of(site);
    for (const std::uint32_t frame : candidates_in(site)) {
      node = nodes_[node].callers.try_emplace(ids.place[frame], nodes_.size()).first->second;
      if (node == nodes_.size()) nodes_.emplace_back();
      ++nodes_[node].healthy_sites;
    }
  }
}

// Under `run`, each process may be another test, which says nothing about this one's wrappers.
std::uint32_t Wrappers::root_of(const Report::Site& site) const {
  const auto last = static_cast<std::uint32_t>(report_.processes.size());
  return is_by_process_ ? std::min(site.process.value_or(last), last) : last;
}

// The frames inside a library come first, so that only sites of one kind are compared: each call
// into it has its own short-lived blocks.
std::span<const std::uint32_t> Wrappers::candidates_in(const Report::Site& site) const {
  constexpr std::size_t deepest_wrapping = 5;
  const std::size_t end =
      std::min(site.stack.size(), users_frame(report_, site) + deepest_wrapping);
  // A Python line makes objects of several kinds, which only the interpreter's frames tell apart.
  return std::span(site.stack)
      .first(end)
      .subspan(has_python_frames(report_, site) ? 0 : first_own_frame(report_, site));
}

// The last frame at which healthy traffic parts from this site's.
std::size_t Wrappers::first_frame_past(const Report::Site& site) const {
  const std::span<const std::uint32_t> frames = candidates_in(site);
  const bool is_under_python = has_python_frames(report_, site);
  std::size_t parting = 0;
  std::uint32_t node = root_of(site);
  for (std::size_t depth = 0; depth < frames.size(); ++depth) {
    const auto next = nodes_[node].callers.find(ids_.place[frames[depth]]);
    const bool is_alone = next == nodes_[node].callers.end();
    const bool parts = is_alone || nodes_[next->second].healthy_sites < nodes_[node].healthy_sites;
    if (parts && can_take_blame(site, report_.frames[frames[depth]], is_under_python))
      parting = depth;
    if (is_alone) break;
    node = next->second;
  }
  return std::max<std::size_t>(frames.data() - site.stack.data() + parting,
                               users_frame(report_, site));
}

}  // namespace heapspy
