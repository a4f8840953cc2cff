#include "analysis/site_matcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/text.h"

namespace heapspy {

std::uint32_t SiteMatcher::intern(std::string text) {
  return words_.try_emplace(std::move(text), words_.size()).first->second;
}

std::vector<SiteMatcher::FrameKey> SiteMatcher::keys_of(const Report& report) {
  std::map<std::string, std::string> build_ids;
  if (report.modules) {
    for (const Report::Module& module : *report.modules) build_ids[module.path] = module.build_id;
  }
  std::vector<FrameKey> keys;
  for (const Report::Frame& frame : report.frames) {
    const std::string module = frame.module.value_or("");
    const std::string function = frame.function.value_or("");
    const std::string build = frame.build_id.value_or(build_ids[module]);
    // Generated code lies somewhere else in each run.
    const std::uint64_t position = frame.line ? *frame.line : frame.module ? frame.offset : 0;
    const std::string place =
        fmt::format("{}\n{}\n{}\n{}", function, base_name(frame.file.value_or("")), position,
                    build.empty() && !frame.function ? base_name(module) : build);
    keys.push_back({intern(place), intern(function), intern(build), position});
  }
  return keys;
}

std::vector<std::size_t> SiteMatcher::match(const Report& report) {
  const std::vector<FrameKey> frames = keys_of(report);
  std::vector<Key> places(report.sites.size());
  std::map<Key, std::vector<Unmatched>> unmatched;
  std::set<Key> waiting;
  std::set<std::size_t> taken;
  for (std::size_t index = 0; index < places.size(); ++index) {
    const Report::Site& site = report.sites[index];
    for (const std::uint32_t frame : site.stack) places[index].push_back(frames[frame].place);
    if (const auto known = by_places_.find(places[index]); known != by_places_.end()) {
      taken.insert(known->second);
    } else if (waiting.insert(places[index]).second) {
      Key functions;
      Shape shape{.block_size = static_cast<double>(site.allocated_bytes + 1) /
                                static_cast<double>(site.allocated_blocks + 1)};
      for (const std::uint32_t frame : site.stack) {
        functions.push_back(frames[frame].function);
        shape.builds.push_back(frames[frame].build);
        shape.positions.push_back(frames[frame].position);
      }
      unmatched[functions].push_back({places[index], std::move(shape)});
    }
  }
  for (auto& [functions, sites] : unmatched) pair_off(sites, by_functions_[functions], taken);
  std::vector<std::size_t> numbers;
  numbers.reserve(places.size());
  for (const Key& key : places) numbers.push_back(by_places_.at(key));
  return numbers;
}

// Sites under the same functions. Edits move lines, and seldom reorder them or change block sizes.
void SiteMatcher::pair_off(std::vector<Unmatched>& sites, std::vector<std::size_t>& known,
                           const std::set<std::size_t>& taken) {
  constexpr std::size_t most_compared = 64;
  std::vector<std::size_t> candidates;
  for (const std::size_t number :
       std::span(known).first(std::min(known.size(), 16 * most_compared))) {
    if (!taken.contains(number)) candidates.push_back(number);
  }
  std::ranges::sort(candidates, {},
                    [&](std::size_t number) -> auto& { return shapes_[number].positions; });
  std::ranges::sort(sites, {}, [](const Unmatched& site) -> auto& { return site.shape.positions; });
  const bool is_one_for_one = candidates.size() == sites.size();

  for (Unmatched& site : sites) {
    const auto could_be = [&](std::size_t number) {
      const Shape& other = shapes_[number];
      for (std::size_t depth = 0; depth < other.builds.size(); ++depth) {
        const bool is_same_build =
            other.builds[depth] != 0 && other.builds[depth] == site.shape.builds[depth];
        if (is_same_build && other.positions[depth] != site.shape.positions[depth]) return false;
      }
      return true;
    };
    const auto has_its_size = [&](std::size_t number) {
      return could_be(number) &&
             std::abs(std::log(shapes_[number].block_size / site.shape.block_size)) < 0.2;
    };
    const auto end =
        candidates.begin() + std::min(std::ssize(candidates), std::ptrdiff_t{most_compared});
    auto chosen = is_one_for_one ? end : std::find_if(candidates.begin(), end, has_its_size);
    // With more sites than before, one that resembles none is the new one.
    if (chosen == end && candidates.size() >= sites.size() - (&site - sites.data()))
      chosen = std::find_if(candidates.begin(), end, could_be);
    if (chosen != end) {
      by_places_[site.places] = *chosen;
      candidates.erase(chosen);
      continue;
    }
    by_places_[site.places] = shapes_.size();
    known.push_back(shapes_.size());
    shapes_.push_back(std::move(site.shape));
  }
}

}  // namespace heapspy
