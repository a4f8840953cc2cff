#include "analysis/lines.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <string_view>

#include "report/frames.h"

namespace heapspy {
namespace {

using enum FrameRole;

constexpr std::size_t deepest_wrapping = 5;

// A stack in a runtime that heapspy cannot see into has the runtime's allocator, perhaps an
// extension, and then the runtime again. From there on, frames are the same for any line of the
// script, and change when that is compiled.
struct NativePart {
  std::size_t end;
  bool is_runtimes_own = false;  // The runtime made the blocks itself, and not for an extension.
};

NativePart native_part_of(const Report& report, const Report::Site& site) {
  const std::size_t size = site.stack.size();
  const Report::Process* const process = process_of(report, site);
  if (process == nullptr || opaque_runtime_of(*process) == nullptr) return {size};
  const auto find = [&](std::size_t from, std::size_t to, const auto& is_wanted) {
    while (from < to && !is_wanted(report.frames[site.stack[from]])) ++from;
    return std::min(from, to);
  };
  const auto is_opaque = [&](const Report::Frame& frame) {
    return !opaque_runtime_of(*process)->shares_module() && !frame.language &&
           (!frame.module || frame.module == process->runtime_module);
  };
  const std::size_t caller = find(1, size, std::not_fn(is_in_system));
  const std::size_t generated = find(caller + 1, size, [&](const Report::Frame& frame) {
    return is_opaque(frame) && !frame.module;
  });
  const std::size_t extension = find(caller, generated, [&](const Report::Frame& frame) {
    return !is_opaque(frame) && !is_in_system(frame);
  });
  const auto calls =
      std::ranges::count_if(std::span(site.stack).subspan(caller, extension - caller),
                            [&](std::uint32_t index) { return !report.frames[index].inlined; });
  if (extension < generated && std::cmp_less_equal(calls, longest_detour))
    return {find(extension, generated, is_opaque)};
  return {generated, caller < size && is_opaque(report.frames[site.stack[caller]])};
}

// A pool grows for whoever takes from it.
std::size_t first_past_pool(const Report& report, const Report::Site& site) {
  std::size_t depth = 1;
  for (std::uint32_t calls = site.pool_calls.value_or(0); calls > 0 && depth < site.stack.size();
       ++depth)
    calls -= report.frames[site.stack[depth]].inlined.value_or(false) ? 0 : 1;
  return depth < site.stack.size() ? depth : 1;
}

// A site may keep all its entries, and still free most of its bytes with the earlier copies of
// their table. So its share is by bytes or by blocks, whichever is more.
double kept_share(const Report::Site& site, std::uint64_t bytes, std::uint64_t blocks) {
  const auto share = [](std::uint64_t part, std::uint64_t all) {
    return static_cast<double>(part) / static_cast<double>(std::max({part, all, std::uint64_t{1}}));
  };
  return std::max(share(bytes, site.allocated_bytes), share(blocks, site.allocated_blocks));
}

double made_by(const Report::Site& site) {
  return static_cast<double>(site.samples.value_or(site.allocated_blocks + 1));
}

double live_share(const Report::Site& site) {
  // A script's line may keep a small share of its objects, which a few samples would not show.
  constexpr double enough = 64;
  if (site.garbage_collected && made_by(site) < enough) return 1;
  return kept_share(site, site.live_bytes + site.unknown_bytes.value_or(0), site.live_blocks);
}

double lost_share(const Report::Site& site) {
  return kept_share(site, site.lost_bytes.value_or(0), site.lost_blocks.value_or(0));
}

bool may_keep(const Report::Site& site) {
  return live_share(site) + lost_share(site) > 0;
}

// The callers of each line, with how many of their samples were made and kept.
class CallTree {
 public:
  explicit CallTree(const Report& report)
      : report_(report), ids_(report), nodes_(report.processes.size() + 1) {}

  // Under a script's line, only the interpreter's frames tell its kinds of objects apart. Frames
  // inside a library come first too, since each call into it has its own short-lived blocks.
  //
  // A caller that has kept nothing cannot stand out, so such a path ends where it leaves those of
  // the sites that `may_keep` blocks. These have to be added first.
  std::vector<std::uint32_t> add(const Report::Site& site, std::size_t last) {
    // Under `run`, each process may be another test, which says nothing about this one's wrappers.
    std::vector<std::uint32_t> path = {std::min<std::uint32_t>(
        site.process.value_or(UINT32_MAX), static_cast<std::uint32_t>(report_.processes.size()))};
    const double made = made_by(site);
    const double live = live_share(site);
    const double lost = lost_share(site);
    const std::size_t first =
        has_python_frames(report_, site) ? 0 : first_own_frame(report_, site.stack);
    for (std::size_t depth = 0; depth <= last; ++depth) {
      const auto next = static_cast<std::uint32_t>(nodes_.size());
      const std::uint32_t place = ids_.place[site.stack[depth]];
      path.push_back(depth < first
                         ? path.back()
                         : nodes_[path.back()].callers.try_emplace(place, next).first->second);
      if (path.back() == next) nodes_.emplace_back();
      if (depth < first) continue;
      Node& node = nodes_[path.back()];
      node.made += made;
      node.live += made * live;
      node.lost += made * lost;
      if (node.live + node.lost == 0) break;
    }
    return path;
  }

  // Whether other callers of `callee` keep so much less than this one that it cannot be chance.
  bool stands_out(std::uint32_t callee, std::uint32_t caller, bool is_lost) {
    const auto [known, is_new] = outstanding_.try_emplace({caller, is_lost});
    if (!is_new) return known->second;
    const auto kept = [&](const Node& node) { return is_lost ? node.lost : node.live; };
    const double share = kept(nodes_[caller]) / nodes_[caller].made;
    Node keepers;
    double others = -1;  // Of the callers that keep blocks, apart from one.
    double all_clean = 0;
    double most_clean = 0;
    for (const auto& [place, index] : nodes_[callee].callers) {
      const Node& each = nodes_[index];
      if (kept(each) < each.made * share / 2) {
        all_clean += each.made;
        most_clean = std::max(most_clean, each.made);
      } else {
        keepers.made += each.made;
        keepers.live += kept(each);
        ++others;
      }
    }
    // Where a line keeps a small share under any caller, chance picks the callers that have a kept
    // sample. So that sample is not counted, and one caller alone has to be clean beyond chance.
    const double chance = std::clamp((keepers.live - others) / (keepers.made - others), 0.0, 1.0);
    const double clean = others > 0 ? most_clean : all_clean;
    return known->second = clean > 0 && std::pow(1 - chance, clean) <= 0.05;
  }

 private:
  struct Node {
    std::map<std::uint32_t, std::uint32_t> callers;
    double made = 0;
    double live = 0;
    double lost = 0;
  };

  const Report& report_;
  const FrameIds ids_;
  std::vector<Node> nodes_;
  std::map<std::pair<std::uint32_t, bool>, bool> outstanding_;
};

}  // namespace

std::vector<std::size_t> blamable_frames(const Report& report, const Report::Site& site) {
  const auto frame = [&](std::size_t depth) -> auto& { return report.frames[site.stack[depth]]; };
  // What a script holds is for it to let go of, whoever made it. What is lost under it is the doing
  // of native code, but only the user's own is worth more than the script's line.
  const bool is_under_script = std::ranges::any_of(
      site.stack, [&](std::uint32_t index) { return report.frames[index].language.has_value(); });
  const bool is_scripts = site.garbage_collected || site.held_by_python || site.uncollected;
  std::vector<std::size_t> frames;
  const std::size_t end = native_part_of(report, site).end;
  for (std::size_t depth = first_past_pool(report, site); depth < end; ++depth) {
    const bool is_wanted =
        !is_under_script || frame(depth).language || (!is_scripts && frame(depth).role >= launcher);
    if (is_wanted && frame(depth).role >= runtime) frames.push_back(depth);
  }
  if (frames.empty()) return {std::min(first_own_frame(report, site.stack), end - 1)};
  const auto role_at = [&](std::size_t depth) { return frame(depth).role; };
  auto first = std::ranges::max_element(frames, {}, role_at);
  // A line that only starts the program or its loop says less than a library's frame with a name.
  if (role_at(*first) == launcher) {
    const auto outermost = std::ranges::find(frames.rbegin(), frames.rend(), launcher, role_at);
    const auto named = std::find_if(frames.begin(), outermost.base(), [&](std::size_t depth) {
      return role_at(depth) == library && (frame(depth).function || frame(depth).language);
    });
    if (named != outermost.base() && (named < first || is_under_script)) first = named;
  }
  std::vector<std::size_t> chosen = {*first};
  std::set<std::string_view> names;
  for (const std::size_t depth : std::span(first + 1, frames.end())) {
    if (role_at(depth) == launcher || role_at(depth) < role_at(*first)) continue;
    if (const auto& name = frame(depth).function) names.insert(*name);
    if (names.size() == deepest_wrapping) break;
    chosen.push_back(depth);
  }
  return chosen;
}

bool is_runtimes_own(const Report& report, const Report::Site& site) {
  return native_part_of(report, site).is_runtimes_own;
}

void set_lines(Report& report, const std::vector<bool>& is_lost) {
  CallTree tree(report);
  std::vector<std::vector<std::size_t>> frames(report.sites.size());
  std::vector<std::vector<std::uint32_t>> paths(report.sites.size());
  std::vector<std::size_t> order(report.sites.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order,
                                [&](std::size_t index) { return may_keep(report.sites[index]); });
  for (const std::size_t index : order) {
    Report::Site& site = report.sites[index];
    site.blamed_frame.reset();
    if (site.stack.empty()) continue;
    if (is_runtimes_own(report, site)) site.runtimes_own = true;
    frames[index] = blamable_frames(report, site);
    std::erase_if(frames[index], [last = frames[index].front() + deepest_wrapping](
                                     std::size_t depth) { return depth >= last; });
    paths[index] = tree.add(site, frames[index].back());
  }
  for (std::size_t index = 0; index < report.sites.size(); ++index) {
    const std::vector<std::uint32_t>& path = paths[index];
    for (const std::size_t depth : frames[index]) {
      if (depth == frames[index].front() ||
          (depth + 1 < path.size() &&
           tree.stands_out(path[depth], path[depth + 1], is_lost[index])))
        report.sites[index].blamed_frame = depth;
    }
  }
}

}  // namespace heapspy
