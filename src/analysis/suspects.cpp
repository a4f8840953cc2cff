#include "analysis/suspects.h"

#include <algorithm>
#include <map>

#include "report/frames.h"

namespace heapspy {
namespace {

class Grouper {
 public:
  explicit Grouper(const Evidence& evidence) : evidence_(evidence), ids_(evidence.report) {}

  std::vector<Suspect> group() const {
    std::vector<Suspect> suspects;
    std::map<std::pair<std::uint32_t, std::uint64_t>, std::size_t> place_of;
    for (std::uint32_t index = 0; index < evidence_.sites.size(); ++index) {
      const Evidence::Site& site = evidence_.sites[index];
      const std::uint64_t line = line_of_head(index);
      const auto [place, is_new] = place_of.try_emplace({site.owner, line}, suspects.size());
      if (is_new) suspects.push_back({site.owner, line});
      Suspect& suspect = suspects[place->second];
      suspect.sites.push_back(index);
      suspect.live += site.live;
      suspect.allocated += site.allocated;
      if (site.live.samples > 0)
        suspect.is_table =
            suspect.live.samples == 1 && evidence_.report.sites[index].holder_depth == 0U;
    }
    for (Suspect& suspect : suspects) suspect.usable_per_byte = usable_per_byte(suspect);
    return suspects;
  }

 private:
  // A site without names is a line of its own.
  std::uint64_t line_of(std::uint32_t index) const {
    const Report::Site& site = evidence_.report.sites[index];
    return site.stack.empty() ? ids_.place.size() + index
                              : ids_.place[site.stack[blamed_frame(evidence_.report, site)]];
  }

  // In a cycle each site leads to another, so the first of their lines stands for all.
  std::uint64_t line_of_head(std::uint32_t index) const {
    constexpr std::size_t longest = 16;
    std::vector<std::uint64_t> lines;
    for (std::optional next = index; next && lines.size() < longest; next = head_of(*next)) {
      const auto again = std::ranges::find(lines, line_of(*next));
      if (again != lines.end()) return *std::min_element(again, lines.end());
      lines.push_back(line_of(*next));
    }
    return lines.back();
  }

  // Where no head was sampled, it is taken to be from the nearest stack that makes such sizes.
  std::optional<std::uint32_t> head_of(std::uint32_t index) const {
    const Evidence::Site& site = evidence_.sites[index];
    if (site.head || site.head_size == 0) return site.head;
    const auto [known, is_new] = guessed_heads_.try_emplace(index);
    const std::size_t size = size_class_of(std::min<std::uint64_t>(site.head_size, 1ULL << 62));
    const Report::Stack& stack = evidence_.report.sites[index].stack;
    std::pair<bool, std::ptrdiff_t> best;
    for (std::uint32_t other = 0; is_new && other < evidence_.sites.size(); ++other) {
      const Evidence::Site& each = evidence_.sites[other];
      if (other == index || !each.is_in_heap || size < each.first_class || size > each.last_class)
        continue;
      const Report::Stack& its = evidence_.report.sites[other].stack;
      const std::pair fit(
          each.lost_bytes > 0,
          std::mismatch(stack.rbegin(), stack.rend(), its.rbegin(), its.rend()).first -
              stack.rbegin());
      // A site that was recorded in full, and has lost nothing, cannot have made it.
      if (fit <= best || (!fit.first && each.allocated.interval() == 0)) continue;
      best = fit;
      known->second = other;
    }
    return known->second;
  }

  double usable_per_byte(const Suspect& suspect) const {
    const bool keeps_any = suspect.live.bytes > 0;
    double usable = 0;
    for (const std::uint32_t index : suspect.sites) {
      const Evidence::Site& site = evidence_.sites[index];
      usable += (keeps_any ? site.live : site.allocated).bytes * site.usable_per_byte;
    }
    return usable > 0 ? usable / (keeps_any ? suspect.live : suspect.allocated).bytes : 1;
  }

  const Evidence& evidence_;
  const FrameIds ids_;
  mutable std::map<std::uint32_t, std::optional<std::uint32_t>> guessed_heads_;
};

}  // namespace

std::vector<Suspect> find_suspects(const Evidence& evidence) {
  return Grouper(evidence).group();
}

}  // namespace heapspy
