#include "report/drop_phrases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "report/frames.h"
#include "report/phrases.h"

namespace heapspy {
namespace {

const Report::Frame* frame_of_drop(const Report& report, const Report::Finding& finding) {
  return finding.dropped && !finding.dropped->stack.empty()
             ? &report.frames[finding.dropped->stack.front()]
             : nullptr;
}

// A scan may have left a growing finding unchecked.
bool is_held(const Report& report, const Report::Finding& finding) {
  return finding.verdict != Verdict::lost &&
         (finding.holder || report.sites[finding.sites.front()].held_by);
}

// The most telling of its sites' attempts. Null if none was made.
const DropAttempt* attempt_on(const Report& report, const Report::Finding& finding) {
  const DropAttempt* best = nullptr;
  const auto worth = [](const DropAttempt& each) {
    return std::pair(!each.shared.empty(), each.kept_blocks);
  };
  for (const std::size_t site : finding.sites) {
    const Rare<DropAttempt>& attempt = report.sites[site].drop_search;
    if (attempt && (best == nullptr || worth(*attempt) > worth(*best))) best = &*attempt;
  }
  return best;
}

std::string how_text(const Drop& drop, const Report::Frame& frame, bool is_lost) {
  if (drop.how == Drop::How::reference)
    return fmt::format("The reference that is taken there is never given back{}",
                       drop.field ? " to " + *drop.field : "");
  if (drop.how == Drop::How::owner_freed) {
    const std::string what = drop.field    ? *drop.field
                             : drop.offset ? fmt::format("The block at offset {}", *drop.offset)
                                           : "What the array points to";
    return fmt::format("{} was not freed when {} freed its owner", what, frame_name(frame, false));
  }
  if (drop.by == Drop::Exit::thrown) return "That call throws, or jumps out, past the free";
  if (drop.by == Drop::Exit::overwrite)
    return "That overwrites the pointer to a block which has not been freed";
  if (drop.by == Drop::Exit::last_use)
    return "That call is the last to be given the block, and does not keep it";
  return is_lost ? "The blocks that go that way are not freed"
                 : "The blocks that go that way are never taken out";
}

std::string support_text(const Drop& drop) {
  return fmt::format(
      "This explains {:.0f}% of the finding. It was seen with {} and {} that {} freed",
      std::floor(100 * drop.share), format_count(drop.blocks, "leaked block"),
      drop.healthy_blocks == 0 ? "none" : format_count(drop.healthy_blocks, "block"),
      drop.healthy_blocks > 1 ? "were" : "was");
}

std::string tried_text(const DropAttempt& attempt) {
  std::vector<std::string> tried;
  if (attempt.branches > 0)
    tried.push_back(fmt::format(
        "{} on their way",
        attempt.branches == 1 ? "the branch" : fmt::format("{} branches", attempt.branches)));
  if (attempt.owners) tried.emplace_back("the blocks that pointed to them");
  if (attempt.counts) tried.push_back("the counts of " + format_count(*attempt.counts, "object"));
  const std::string followed = format_count(attempt.kept_blocks + attempt.freed_blocks, "block");
  if (attempt.freed_blocks == 0)
    return fmt::format("No line was found that drops them: of {} followed, no path freed any",
                       followed);
  return fmt::format("No line was found that drops them. heapspy followed {}{}{}", followed,
                     tried.empty() ? "" : ", and watched ", fmt::join(tried, " and "));
}

}  // namespace

std::vector<FindingPlace> drop_places(const Report& report, const Report::Finding& finding,
                                      bool in_full) {
  const Report::Frame* const drop = frame_of_drop(report, finding);
  const Report::Site& site = report.sites[finding.sites.front()];
  if (drop == nullptr || site.stack.empty()) return {};
  const auto place = [&](const char* label, const Report::Frame& frame) {
    return FindingPlace{label, frame_text(frame, in_full), frame.source.value_or("")};
  };
  std::vector places{place("made at", report.frames[site.stack[blamed_frame(report, site)]]),
                     place(is_held(report, finding) ? "left at" : "dropped at", *drop)};
  // Where a callee declines a block, it may be the caller that has to free it.
  const auto is_same_function = [&](std::uint32_t frame) {
    return report.frames[frame].function == drop->function;
  };
  if (const auto& dropped = finding.dropped; dropped && dropped->by == Drop::Exit::branch &&
                                             dropped->stack.size() > 1 &&
                                             std::ranges::none_of(site.stack, is_same_function))
    places.push_back(place("called from", report.frames[dropped->stack[1]]));
  return places;
}

std::vector<std::string> place_lines(const std::vector<FindingPlace>& places, std::size_t width) {
  constexpr std::size_t label_width = 12;
  std::size_t where_width = 0;
  std::size_t source_width = 0;
  for (const FindingPlace& place : places) {
    where_width = std::max(where_width, place.where.size());
    source_width = std::max(source_width, place.source.size());
  }
  const bool fits = label_width + where_width + 3 + source_width <= width;
  std::vector<std::string> lines;
  for (const auto& [label, where, source] : places) {
    lines.push_back(fmt::format("{:<{}}{}", label, label_width, where));
    if (source.empty()) continue;
    if (fits) lines.back() += std::string(where_width - where.size() + 3, ' ') + source;
    if (!fits) lines.push_back(fmt::format("{:<{}}| {}", "", label_width, source));
  }
  return lines;
}

std::vector<std::string> drop_sentences(const Report& report, const Report::Finding& finding) {
  std::vector<std::string> sentences;
  const DropAttempt* const attempt = attempt_on(report, finding);
  const Report::Frame* const frame = frame_of_drop(report, finding);
  if (frame != nullptr && finding.dropped) {
    sentences.push_back(fmt::format("{}. {}",
                                    how_text(*finding.dropped, *frame, !is_held(report, finding)),
                                    support_text(*finding.dropped)));
  }
  // A pool keeps its blocks on purpose.
  if (attempt == nullptr || report.sites[finding.sites.front()].pool) return sentences;
  if (frame == nullptr) {
    sentences.push_back(tried_text(*attempt));
    if (attempt->no_exits) sentences.push_back("Branches were not watched: " + *attempt->no_exits);
    if (attempt->no_counts) sentences.push_back("Counts were not followed: " + *attempt->no_counts);
  }
  std::vector<std::string> values;
  values.reserve(attempt->shared.size());
  for (const SharedValue& shared : attempt->shared)
    values.push_back(fmt::format("{} == {}", shared.field, shared.value));
  if (!values.empty()) {
    sentences.push_back(fmt::format("All {} that were looked at have {}, and freed ones do not",
                                    attempt->shared.front().blocks, fmt::join(values, " and ")));
  }
  return sentences;
}

std::string step_for_drop(const Report& report, const Report::Finding& finding) {
  const Report::Frame* const frame = frame_of_drop(report, finding);
  if (frame == nullptr || !finding.dropped) return "";
  const Drop& drop = *finding.dropped;
  const std::string place = frame_text(*frame);
  if (drop.how == Drop::How::reference)
    return fmt::format("Give back the reference that is taken in {}.", place);
  if (drop.how == Drop::How::owner_freed)
    return fmt::format("Free {} before its owner is freed, in {}.",
                       drop.field.value_or("the block"), place);
  if (drop.by == Drop::Exit::thrown)
    return fmt::format("Have the block freed when the call in {} does not return.", place);
  if (drop.by == Drop::Exit::overwrite)
    return fmt::format("Free the old block before it is replaced, in {}.", place);
  if (drop.by == Drop::Exit::last_use)
    return fmt::format("Free the block after the call in {}.", place);
  return fmt::format("{} on the way out of {}.",
                     is_held(report, finding) ? "Take the entry out" : "Release the block", place);
}

std::string step_for_count(const Report& report, const Report::Finding& finding) {
  const DropAttempt* const attempt = attempt_on(report, finding);
  if (attempt == nullptr || attempt->counts || attempt->no_exits) return "";
  const auto count = std::ranges::find_if(
      attempt->shared, [](const SharedValue& each) { return each.refcount.has_value(); });
  if (count == attempt->shared.end()) return "";
  // A template's name has brackets and spaces, which a shell would take for its own.
  const std::string field = count->refcount.value_or("");
  const char* const quote = field.find('<') != std::string::npos ? "'" : "";
  return fmt::format(
      "Watch again with --refcount {1}{0}{1} to see which reference is not given back.", field,
      quote);
}

}  // namespace heapspy
