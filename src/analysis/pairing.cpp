#include "analysis/pairing.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <tuple>

namespace heapspy {
namespace {

// How many callers they have in common, from the outermost.
std::size_t shared_callers(const FrameIds& ids, const Report::Stack& one,
                           const Report::Stack& other) {
  const auto same = [&](std::uint32_t left, std::uint32_t right) {
    return ids.function[left] == ids.function[right];
  };
  return std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend(), same).first -
         one.rbegin();
}

// Like subscribe and unsubscribe, or cache_add and cache_drop.
bool have_related_names(const Report& report, const Report::Stack& one,
                        const Report::Stack& other) {
  constexpr std::ptrdiff_t telling_length = 4;
  if (one.empty() || other.empty()) return false;
  const auto name_in = [&](const Report::Stack& stack) {
    const std::string name =
        report.frames[stack[first_own_frame(report, stack)]].function.value_or("");
    return name.substr(0, name.find('('));
  };
  const std::string left = name_in(one);
  const std::string right = name_in(other);
  return std::ranges::mismatch(left, right).in1 - left.begin() >= telling_length ||
         std::mismatch(left.rbegin(), left.rend(), right.rbegin(), right.rend()).first -
                 left.rbegin() >=
             telling_length;
}

bool sinks_floating_reference(const Report& report, const Report::Stack& put) {
  return put.size() > 1 && report.frames[put[1]].function == "g_object_ref_sink";
}

}  // namespace

std::optional<std::size_t> find_unanswered_get(const Report& report, const FrameIds& ids,
                                               std::vector<ReferenceTotal> totals) {
  using Likelihood = std::tuple<bool, std::size_t, bool, bool, bool, bool, std::uint64_t>;
  std::multimap<Likelihood, std::pair<ReferenceTotal*, ReferenceTotal*>, std::greater<>> pairs;
  for (ReferenceTotal& put : totals) {
    for (ReferenceTotal& get : totals) {
      if (put.is_get || !get.is_get) continue;
      pairs.insert({{get.is_birth && sinks_floating_reference(report, put.stack),
                     shared_callers(ids, get.stack, put.stack), get.is_proven,
                     have_related_names(report, get.stack, put.stack), get.times == put.times,
                     get.is_birth, get.last_turn < put.last_turn ? get.last_turn : 0},
                    {&get, &put}});
    }
  }
  for (const auto& [likelihood, pair] : pairs) {
    const std::uint64_t answered = std::min(pair.first->times, pair.second->times);
    pair.first->times -= answered;
    pair.second->times -= answered;
  }
  const auto left = std::ranges::max_element(totals, {}, [](const ReferenceTotal& total) {
    return std::tuple(total.is_get, total.times > 0, !total.is_proven, total.times,
                      !total.is_birth);
  });
  return left != totals.end() && left->is_get ? std::optional<std::size_t>(left - totals.begin())
                                              : std::nullopt;
}

}  // namespace heapspy
