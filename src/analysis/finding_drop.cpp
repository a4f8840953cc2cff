#include "analysis/finding_drop.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/rounding.h"

namespace heapspy {
namespace {

double leaked_bytes_of(const Report::Site& site) {
  return site.lost_bytes > 0U ? static_cast<double>(*site.lost_bytes)
                              : static_cast<double>(site.live_bytes) + 1;
}

// Blocks that hang from a lost one, or from an entry of a container, go with it.
const Drop* drop_for(const Report& report, const Report::Finding& finding,
                     const Report::Site& site) {
  if (site.dropped) return &*site.dropped;
  for (const std::size_t index : finding.sites) {
    const Report::Site& other = report.sites[index];
    const bool is_together =
        (site.structure && site.structure == other.structure) ||
        (site.holder && site.holder == other.holder && site.holder_depth > other.holder_depth);
    if (other.dropped && is_together) return &*other.dropped;
  }
  return nullptr;
}

}  // namespace

std::optional<Drop> drop_of(const Report& report, const Report::Finding& finding) {
  if (std::ranges::none_of(
          finding.sites, [&](std::size_t site) { return report.sites[site].dropped.has_value(); }))
    return std::nullopt;
  std::map<std::tuple<Drop::How, std::optional<std::string>, std::uint64_t>, Drop> places;
  double whole = 0;
  for (const std::size_t index : finding.sites) {
    const Report::Site& site = report.sites[index];
    whole += leaked_bytes_of(site);
    const Drop* const drop = drop_for(report, finding, site);
    if (drop == nullptr || drop->stack.empty()) continue;
    const Report::Frame& frame = report.frames[drop->stack.front()];
    const auto [place, is_new] =
        places.try_emplace({drop->how, frame.line ? frame.file : frame.module,
                            frame.line ? *frame.line : frame.offset},
                           *drop);
    Drop& sum = place->second;
    sum.share = (is_new ? 0 : sum.share) + drop->share * leaked_bytes_of(site);
    std::tie(sum.function, sum.file, sum.line) = std::tie(frame.function, frame.file, frame.line);
  }
  const auto best =
      std::ranges::max_element(places, {}, [](const auto& each) { return each.second.share; });
  if (best == places.end() || best->second.share < whole / 2) return std::nullopt;
  best->second.share = rounded(best->second.share / whole, 100);
  return best->second;
}

}  // namespace heapspy
