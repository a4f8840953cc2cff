#include "analysis/counts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>

namespace heapspy {
namespace {

using Classes = std::array<double, std::tuple_size_v<decltype(HeapCensus::in_use_by_class)>>;

struct ClassRange {
  std::size_t first = SIZE_MAX;
  std::size_t last = 0;

  void add(std::size_t from, std::size_t to) {
    first = std::min(first, from);
    last = std::min(std::max(last, to), Classes().size() - 1);
  }
  bool has(std::size_t index) const { return first <= index && index <= last; }
  auto of(auto& all) const {
    return first <= last ? std::span(all).subspan(first, last + 1 - first)
                         : std::span(all).first(0);
  }
  double sum(const Classes& all) const {
    return std::accumulate(of(all).begin(), of(all).end(), 0.0);
  }
  void take(Classes& all, double bytes) const {
    for (double& left : of(all)) {
      const double taken = std::clamp(left, 0.0, std::max(bytes, 0.0));
      left -= taken;
      bytes -= taken;
    }
  }
};

Classes scaled(const Evidence::ByClass& bytes, double factor, Classes sum = {}) {
  for (const auto& [index, amount] : bytes) sum.at(index) += amount * factor;
  return sum;
}

// Each size class's growth, scaled to the whole watch. All 0 unless the heap was counted twice.
Classes change_of_heap(const Evidence& evidence) {
  if (!evidence.counts) return {};
  const double stretch = evidence.now / std::max(evidence.counts->last_at, Seconds(1e-3));
  return scaled(evidence.counts->last, stretch, scaled(evidence.counts->at_attach, -stretch));
}

// The bytes lost in each size class, scaled to the whole watch. Empty without a first count.
std::optional<Classes> lost_between_counts(const Evidence& evidence) {
  const auto& counts = evidence.counts;
  if (!counts || !counts->first_at || !counts->lost_first) return std::nullopt;
  const double stretch = evidence.now / (counts->last_at - *counts->first_at);
  return scaled(counts->lost_last, stretch, scaled(*counts->lost_first, -stretch));
}

// The largest usable size in a class.
double size_of_class(std::size_t index) {
  return index < 64 ? static_cast<double>(index) * 16 - 8
                    : std::ldexp(static_cast<double>(5 + index % 4), 8 + (int(index) - 64) / 4);
}

bool is_notable(std::size_t size_class, double bytes) {
  return bytes >= std::min(many_blocks * size_of_class(size_class), 256.0 * 1024);
}

class Counter {
 public:
  Counter(Evidence& evidence, const Evidence::Counts& counts, std::span<Suspect> suspects)
      : evidence_(evidence), counts_(counts) {
    for (Suspect& suspect : suspects) add(suspect);
  }

  void count() && {
    // The counts know nothing of ages, so with --min-age they can only take growth away.
    const bool may_add = evidence_.min_age == Seconds::zero();
    const Classes lost = lost_in_watch();
    if (may_add) correct_losses(lost);
    share_out();
    if (!may_add) return;
    std::multimap<double, std::uint32_t, std::greater<>> by_growth;
    for (std::uint32_t owner = 0; owner < evidence_.owners.size(); ++owner) {
      if (const auto grown = growth_of_owner(evidence_, owner); grown > 0.0)
        by_growth.emplace(grown.value_or(0), owner);
    }
    for (const auto& [grown, owner] : by_growth) explain_owner(owner, grown);
    for (std::size_t index = 2; index < unclaimed_.size(); ++index) explain_class(index, lost);
  }

 private:
  struct Claim {
    Suspect* suspect;
    ClassRange live;   // Of its live samples.
    ClassRange made;   // Of all its samples.
    double bytes = 0;  // Usable, and live.
    Evidence::ByClass by_class;
  };

  bool is_lost(const Claim& claim) const {
    return evidence_.owners[claim.suspect->owner].kind == OwnerKind::lost;
  }

  void add(Suspect& suspect) {
    Claim claim{&suspect};
    for (const std::uint32_t index : suspect.sites) {
      const Evidence::Site& site = evidence_.sites[index];
      if (!site.is_in_heap) continue;
      claim.made.add(site.first_class, site.last_class);
      for (const auto& [size, bytes] : site.live_by_class) {
        // A large block is rounded up to pages, which can take it into the next class.
        claim.live.add(size, size + (size_of_class(size) >= 128 << 10 ? 1 : 0));
        claim.bytes += bytes;
        claim.by_class[size] += bytes;
        (is_lost(claim) ? sampled_lost_ : sampled_held_).at(size) += bytes;
      }
    }
    if (claim.made.first <= claim.made.last) claims_.push_back(claim);
  }

  // Without a first count, it is the growth that held blocks do not account for, if that is lost.
  Classes lost_in_watch() const {
    if (const auto counted = lost_between_counts(evidence_)) return *counted;
    Classes lost = scaled(counts_.lost_last, 1);
    for (std::size_t index = 0; index < lost.size(); ++index)
      lost.at(index) = std::min(lost.at(index), change_.at(index) - sampled_held_.at(index));
    return lost;
  }

  // The count says how much was lost, and the samples say whose share is what.
  void correct_losses(const Classes& lost) {
    for (Claim& claim : claims_) {
      Suspect& suspect = *claim.suspect;
      if (!is_lost(claim) || claim.bytes <= 0) continue;
      const double factor = claim.made.sum(lost) / claim.made.sum(sampled_lost_);
      const double bytes = suspect.live.bytes * factor;
      const auto [low, high] = suspect.bounds();
      const bool is_vague = high - low > 0.3 * suspect.live.bytes;
      if (!is_vague || suspect.live.blocks * factor < many_blocks || bytes < low / 2 ||
          bytes > high * 2)
        continue;
      suspect.counted_bytes = bytes;
      suspect.is_measured = true;
      claim.bytes *= factor;
    }
  }

  // From the classes of its samples, in their proportions, and what they lack from those between.
  void take(const Claim& claim, double bytes) {
    double sampled = 0;
    for (const auto& [size, part] : claim.by_class) sampled += part;
    double left = bytes;
    for (const auto& [size, part] : claim.by_class) {
      const double taken = std::clamp(unclaimed_.at(size), 0.0, bytes * part / sampled);
      unclaimed_.at(size) -= taken;
      left -= taken;
    }
    claim.live.take(unclaimed_, left);
  }

  // Those that are known to have grown go first, and then those whose samples fit the growth best.
  void share_out() {
    const auto order = [&](const Claim& claim) {
      const bool has_grown = growth_of_owner(evidence_, claim.suspect->owner) > 0.0;
      return std::tuple(
          !is_lost(claim), !has_grown,
          std::abs(std::log((std::max(claim.live.sum(change_), 0.0) + 1) / (claim.bytes + 1))));
    };
    std::ranges::stable_sort(claims_, {}, order);
    const Classes at_attach = scaled(counts_.at_attach, 1);
    for (const Claim& claim : claims_) {
      if (claim.bytes <= 0) continue;
      double net = claim.bytes;
      if (!is_lost(claim)) {
        // A new entry is rarely just the size of the one that it replaces.
        ClassRange alike = claim.live;
        alike.add(size_class_of(static_cast<std::uint64_t>(size_of_class(claim.live.first) * 0.75)),
                  size_class_of(static_cast<std::uint64_t>(
                      std::min(size_of_class(claim.live.last) * 1.25, 0x1p62))));
        const double older = alike.sum(at_attach);
        const double shown = std::min(claim.live.sum(unclaimed_), alike.sum(unclaimed_));
        net = std::clamp(std::max(shown, claim.bytes - older), 0.0, claim.bytes);
        claim.suspect->counted_bytes = claim.suspect->live.bytes * net / claim.bytes;
        claim.suspect->replaceable_bytes = older;
        // What its own classes have gained at the cost of those beside them is accounted for.
        double moved = std::clamp(claim.live.sum(unclaimed_), net, claim.bytes) - net;
        take(claim, moved);
        for (double& left : alike.of(unclaimed_)) {
          const double lost = std::clamp(-left, 0.0, std::max(moved, 0.0));
          left += lost;
          moved -= lost;
        }
      }
      take(claim, net);
    }
  }

  // Null unless one line is far likelier than any other to have made those bytes. `possible` says
  // how many of them a suspect could have left in the heap.
  Claim* find_maker(double bytes, const std::function<double(const Claim&)>& possible) {
    std::map<std::uint64_t, std::pair<double, Claim*>> lines;
    double all = 0;
    for (Claim& claim : claims_) {
      if (is_lost(claim) || possible(claim) * claim.suspect->usable_per_byte < bytes / 4) continue;
      auto& [likelihood, best] = lines[claim.suspect->line];
      const double made = claim.suspect->allocated.bytes /
                          static_cast<double>(claim.made.last + 1 - claim.made.first);
      likelihood += made;
      all += made;
      if (best == nullptr || claim.bytes > best->bytes) best = &claim;
    }
    for (const auto& [line, maker] : lines) {
      if (maker.first >= all * 0.8) return maker.second;
    }
    return nullptr;
  }

  // The most that those of its sites which make this size can have live.
  double most_live(const Claim& claim, std::size_t size) const {
    Tally live;
    Tally made;
    for (const std::uint32_t index : claim.suspect->sites) {
      const Evidence::Site& site = evidence_.sites[index];
      if (!ClassRange{site.first_class, site.last_class}.has(size)) continue;
      live += site.live;
      made += site.allocated;
    }
    return confidence_bounds(live, made.interval()).high;
  }

  bool has_growing_owner(const Claim& claim) const {
    return growth_of_owner(evidence_, claim.suspect->owner) > claim.bytes / 2;
  }

  // What its blocks have added to their present owner goes with them.
  void move(const Claim& claim, std::uint32_t owner) {
    auto& from = evidence_.owners[std::exchange(claim.suspect->owner, owner)].growth;
    if (!from || from->bytes <= 0) return;
    const std::int64_t bytes = std::min<std::int64_t>(from->bytes, std::llround(claim.bytes));
    from->bytes -= bytes;
    evidence_.owners[owner].growth.value().bytes += bytes;
  }

  // An owner may have grown by blocks that no sample shows, or that were sampled while they were
  // somewhere else: in a queue on their way to it, or at the address that realloc has just left.
  void explain_owner(std::uint32_t owner, double grown) {
    double left = grown;
    double most_sampled = 0;
    for (const Claim& claim : claims_) {
      const Suspect& suspect = *claim.suspect;
      if (suspect.owner != owner) continue;
      most_sampled += suspect.bounds().high * suspect.usable_per_byte;
      left -= suspect.counted_bytes.value_or(0) * suspect.usable_per_byte;
    }
    const std::uint64_t block = evidence_.owners[owner].growth.value().block_size;
    const std::size_t size = size_class_of(std::min<std::uint64_t>(block, 1ULL << 62));
    // No block comes back from garbage, so a holder that grows beside it is only on the way there.
    const auto is_free_to_move = [&](const Claim& claim) {
      return !is_lost(claim) &&
             (evidence_.owners[owner].kind == OwnerKind::garbage || !has_growing_owner(claim));
    };
    const auto possible = [&](const Claim& claim) {
      const Suspect& suspect = *claim.suspect;
      if (!is_free_to_move(claim) || claim.bytes > 4 * grown) return 0.0;
      return std::max(most_live(claim, size), suspect.counted_bytes.value_or(0));
    };
    const bool needs_maker =
        most_sampled < grown / 2 && is_notable(size, left) && left >= evidence_.interpreter_bytes;
    const Claim* const maker = needs_maker ? find_maker(left, possible) : nullptr;
    // A block that was being moved during the scan is in no holder, but the classes have it.
    const double unclaimed = maker != nullptr ? maker->made.sum(unclaimed_) : 0;
    if (unclaimed > left && unclaimed < 1.5 * left) {
      Suspect& suspect = *maker->suspect;
      suspect.counted_bytes =
          suspect.counted_bytes.value_or(0) + unclaimed / suspect.usable_per_byte;
      suspect.is_measured = true;
      left = unclaimed;
    }
    for (const Claim& claim : claims_) {
      if (maker != nullptr && claim.suspect->line == maker->suspect->line &&
          is_free_to_move(claim) && (&claim == maker || claim.bytes > 0))
        move(claim, owner);
      if (claim.suspect->owner == owner) claim.made.take(unclaimed_, left);
    }
    ClassRange{size, size}.take(unclaimed_, left);
  }

  void explain_class(std::size_t size, const Classes& lost) {
    const double left = unclaimed_.at(size);
    if (!is_notable(size, left)) return;
    // Where a line that loses blocks makes this size, correct_losses has seen to the rest.
    const auto loses_such = [&](const Claim& claim) {
      return is_lost(claim) && claim.made.has(size);
    };
    if (lost.at(size) >= left / 2 && std::ranges::any_of(claims_, loses_such)) return;
    // The likeliest cause of a remainder is that the samples of this size fell short by chance.
    double slack = 0;
    for (const Claim& claim : claims_) {
      if (claim.by_class.contains(size))
        slack += claim.suspect->bounds().high - claim.suspect->live.bytes;
    }
    // Those that no sample shows, and as many as its sampled blocks were thought to have replaced.
    const auto possible = [&](const Claim& claim) {
      const Suspect& suspect = *claim.suspect;
      const bool fits = left > slack || claim.by_class.contains(size);
      return fits ? most_live(claim, size) - suspect.counted_bytes.value_or(0) : 0;
    };
    Claim* const maker = find_maker(left, possible);
    if (maker == nullptr) return;
    Suspect& suspect = *maker->suspect;
    // A block that realloc enlarges leaves one class for another, so all of its site's count.
    ClassRange made;
    for (const std::uint32_t index : suspect.sites) {
      const Evidence::Site& site = evidence_.sites[index];
      if (ClassRange{site.first_class, site.last_class}.has(size))
        made.add(site.first_class, site.last_class);
    }
    const double bytes = made.sum(unclaimed_);
    // A remainder beside the growth of other lines may be only the error in their samples.
    if (bytes <= 0 || (maker->bytes + bytes < change_.at(size) / 2)) return;
    std::ranges::fill(made.of(unclaimed_), 0);
    suspect.counted_bytes = suspect.counted_bytes.value_or(0) + bytes / suspect.usable_per_byte;
    suspect.is_measured = true;
    if (bytes < maker->bytes || lost.at(size) < left / 2) return;
    const auto found = std::ranges::find(evidence_.owners, OwnerKind::lost, &Evidence::Owner::kind);
    suspect.owner = static_cast<std::uint32_t>(found - evidence_.owners.begin());
    if (found == evidence_.owners.end()) evidence_.owners.push_back({OwnerKind::lost});
  }

  Evidence& evidence_;
  const Evidence::Counts& counts_;
  const Classes change_ = change_of_heap(evidence_);
  Classes unclaimed_ = change_;
  Classes sampled_lost_{};
  Classes sampled_held_{};
  std::vector<Claim> claims_;
};

}  // namespace

std::optional<double> growth_of_owner(const Evidence& evidence, std::uint32_t owner) {
  const auto& growth = evidence.owners[owner].growth;
  if (!growth || !evidence.counts || !evidence.counts->first_at) return std::nullopt;
  return static_cast<double>(growth->bytes) *
         (evidence.now / (evidence.counts->last_at - *evidence.counts->first_at));
}

double growth_of_heap(const Evidence& evidence, const std::function<bool(std::size_t)>& is_wanted) {
  const Classes change = change_of_heap(evidence);
  double growth = 0;
  for (std::size_t size = 0; size < change.size(); ++size)
    growth += change.at(size) != 0 && is_wanted(size) ? change.at(size) : 0;
  return growth;
}

double growth_left_for(const Evidence& evidence, std::uint32_t owner) {
  Classes without_holder{};
  for (const Evidence::Site& site : evidence.sites) {
    if (evidence.owners[site.owner].kind != OwnerKind::line) continue;
    for (const auto& [size, bytes] : site.live_by_class) without_holder.at(size) += bytes;
  }
  const Classes change = change_of_heap(evidence);
  const Classes lost = lost_between_counts(evidence).value_or(Classes());
  double left = 0;
  for (std::size_t size = 0; size < change.size(); ++size) {
    left +=
        change.at(size) - lost.at(size) - std::clamp(change.at(size), 0.0, without_holder.at(size));
  }
  for (std::uint32_t other = 0; other < evidence.owners.size(); ++other)
    left -= other != owner ? std::max(0.0, growth_of_owner(evidence, other).value_or(0)) : 0;
  return left;
}

void count_suspects(Evidence& evidence, std::span<Suspect> suspects) {
  if (evidence.counts) Counter(evidence, *evidence.counts, suspects).count();
}

}  // namespace heapspy
