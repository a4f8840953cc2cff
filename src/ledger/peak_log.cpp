#include "ledger/peak_log.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace heapspy {

// One sample of a busy line can stand for megabytes, and would otherwise make a peak by itself.
double PeakLog::sure_blocks() const {
  return blocks_.bytes - std::sqrt(std::max(blocks_.variance, 0.0));
}

void PeakLog::list(std::uint32_t site) {
  if (!std::exchange(sites_[site].is_listed, true)) changed_.push_back(site);
}

void PeakLog::set_live(std::uint32_t site, Kind kind, Amount live) {
  if (site >= sites_.size()) sites_.resize(site + 1);
  Site& books = sites_[site];
  const Amount before = std::exchange(books.live, live);
  if (std::exchange(books.candidate, candidate_.number) != candidate_.number)
    books.at_candidate = before;
  list(site);
  all_live_ += live.bytes - before.bytes;
  // A mapping is often a reservation, and so are large blocks that come to more than the process.
  // Whatever is touched of those shows in its size.
  const bool counts = kind == Kind::blocks || (kind == Kind::large_blocks &&
                                               live.bytes <= static_cast<double>(last_.own()));
  const Amount counted_before = std::exchange(books.counted, counts ? live : Amount());
  blocks_.replace_part(counted_before, books.counted);
  small_blocks_.replace_part(std::exchange(books.kind, kind) == Kind::blocks ? before : Amount(),
                             kind == Kind::blocks ? live : Amount());
}

void PeakLog::consider(Seconds time) {
  candidate_.most_live = std::max(candidate_.most_live, all_live_);
  if (const double blocks = sure_blocks(); blocks >= candidate_.blocks)
    candidate_ = {candidate_.number + 1, time, blocks, candidate_.most_live};
}

void PeakLog::take_candidate(std::uint64_t own) {
  peak_.time = candidate_.time;
  peak_.own_then = own;
  peak_.blocks_then = candidate_.blocks;
  peak_.sites.resize(sites_.size());
  std::erase_if(changed_, [this](std::uint32_t index) {
    Site& site = sites_[index];
    peak_.sites[index] = site.candidate == candidate_.number ? site.at_candidate : site.live;
    site.is_listed = peak_.sites[index] != site.live;
    return !site.is_listed;
  });
}

void PeakLog::read(Seconds time, const MemoryUsage& usage) {
  if (!first_) first_ = last_ = usage;
  constexpr std::uint64_t wavering = 256 << 10;
  // The kernel's high-water mark tells of a top between two readings. Pages of files raise it too,
  // so it is believed only as far as blocks have been freed since.
  const std::uint64_t above = usage.high_water > last_.high_water + wavering
                                  ? usage.high_water - std::min(usage.high_water, usage.resident)
                                  : 0;
  const auto unseen = static_cast<std::uint64_t>(
      std::clamp(candidate_.most_live - all_live_, 0.0, static_cast<double>(above)));
  if (usage.own() + unseen > peak_.own) {
    peak_.own = usage.own() + unseen;
    peak_.resident = usage.resident + unseen;
  }
  const std::uint64_t own = std::max(last_.own(), usage.own() + unseen);
  // Stacks, and an allocator's own records, grow by this much without any block.
  constexpr std::uint64_t least_margin = 1 << 20;
  const std::uint64_t margin = std::max(least_margin, (peak_.own - first_->own()) / 8);
  const bool is_no_less = static_cast<double>(own) + candidate_.blocks >=
                          static_cast<double>(peak_.own_then) + peak_.blocks_then;
  if (own > peak_.own_then + margin || (own + margin >= peak_.own && is_no_less))
    take_candidate(own);

  std::vector<Outline::Point>& points = peak_.outline.points;
  const auto record = [&](Seconds when, std::uint64_t bytes) {
    peak_.outline.record(points.empty() ? when : std::max(when, points.back().time),
                         static_cast<double>(bytes));
  };
  if (unseen > 0) record(candidate_.time, usage.own() + unseen);
  record(time, usage.own());
  last_ = usage;
  candidate_ = {candidate_.number + 1, time, sure_blocks(), all_live_};
}

std::optional<PeakLog::Peak> PeakLog::peak() const {
  if (!first_) return std::nullopt;
  PeakLog copy = *this;
  copy.read(candidate_.time, last_);
  return std::move(copy.peak_);
}

void PeakLog::restore(Peak peak, const MemoryUsage& first, const MemoryUsage& last) {
  peak_ = std::move(peak);
  first_ = first;
  last_ = last;
  sites_.resize(std::max(sites_.size(), peak_.sites.size()));
  for (std::uint32_t site = 0; site < sites_.size(); ++site) list(site);
  const auto& points = peak_.outline.points;
  candidate_ = {candidate_.number + 1, points.empty() ? Seconds() : points.back().time,
                sure_blocks(), all_live_};
}

}  // namespace heapspy
