#include "drops/investigation.h"

#include <algorithm>

#include "drops/exit_choice.h"
#include "drops/shared_values.h"

namespace heapspy {
namespace {

using BlockFate = FollowedBlocks::Fate;

}  // namespace

Investigation::Investigation(const Tools& tools, const DropLead& lead, std::vector<Address> calls,
                             ExitSweep::Pace pace)
    : tools_(tools),
      lead_(lead),
      calls_(std::move(calls)),
      pace_(pace),
      free_stacks_(lead.frees.begin(), lead.frees.end()) {
  for (const StackId stack : lead.stacks) stacks_.push_back(calls_of(stack, Focus::most_calls));
}

bool Investigation::covers(std::span<const Address> calls) const {
  return std::ranges::any_of(stacks_, [&](const std::vector<Address>& stack) {
    return std::ranges::mismatch(calls, stack).in1 == calls.end();
  });
}

std::vector<Address> Investigation::calls_of(StackId stack, std::size_t most_frames) const {
  return tools_.target.modules.calls_of(tools_.observed.stacks, stack, most_frames);
}

void Investigation::note(const FollowedBlock& block) {
  if (is_done()) return;
  owners_.forget(block.address);
  const FollowedBlocks::Id id = blocks_.add(block);
  if (block.release_thread && counts_ && is_watching_counts())
    counts_->start(id, block.release_thread);
}

void Investigation::note(const ExaminedBlock& block, BlockStarts* starts) {
  constexpr std::size_t most_examples = 64;
  if (is_done()) return;
  if (const auto id = blocks_.live_at(block.address);
      id && freed_contents_.size() < most_examples) {
    const auto wanted = std::min<std::uint64_t>(blocks_[*id].size, compared_bytes);
    const auto size = std::min<std::uint64_t>(block.words.size(), wanted);
    // At the end of a page, the stub may have read only part of it.
    if (size + word_size > wanted)
      freed_contents_.emplace_back(block.words.begin(),
                                   block.words.begin() + static_cast<std::ptrdiff_t>(size));
  }
  if (overwrites_) overwrites_->note(block);
  if (!block.has_callers) return;
  const auto sampled =
      block.size == 0 ? tools_.observed.ledger.heap_block_at(block.address) : std::nullopt;
  owners_.note(block, sampled ? sampled->size : 0, starts, [&](Address word) {
    if (!blocks_.may_have(word)) return Address();
    const auto id = blocks_.find(word, block.time);
    return id && blocks_[*id].end == Seconds::max() ? blocks_[*id].address : Address();
  });
}

bool Investigation::note(Seconds time, const Event& event) {
  if (const auto* const freed = std::get_if<Freed>(&event)) {
    if (freed->length != 0 || !blocks_.may_have(freed->address) ||
        !blocks_.free(freed->address, time))
      return false;
    owners_.note_free(freed->address, 0);
    if (freed->call.stack && !is_done()) free_stacks_.insert(*freed->call.stack);
    return true;
  }
  // A block that is resized has not been dropped, and says nothing of its owner.
  if (const auto* const resized = std::get_if<ResizeBegan>(&event)) {
    owners_.forget(resized->address);
    return blocks_.free(resized->address, time).has_value();
  }
  if (const auto* const missed = std::get_if<FreesMissed>(&event)) {
    for (const Address address : blocks_.live_addresses()) {
      if (std::ranges::binary_search(missed->survivors, address)) continue;
      owners_.forget(address);
      blocks_.lose_sight_of(address, time);
    }
  }
  return false;
}

void Investigation::note_scan(const ScanResult& scan, Seconds started) {
  blocks_.note_scan(scan.lost_of_asked, scan.reached_of_asked, started);
}

Focus::Allowance Investigation::allowance(Seconds credit) const {
  const bool needs_frees = stage_ == Stage::owners || stage_ == Stage::overwrites;
  return {.time = credit,
          .examines_frees = needs_frees || (can_afford_examining_ && stage_ == Stage::exits),
          .waits = is_watching_counts() && counts_ && counts_->has_room()};
}

bool Investigation::update(const DropLead& lead) {
  pace_.between_kept = Seconds(1 / lead.kept_per_second);
  pace_.kept_share = lead.kept_share;
  return lead_.kept_share < nearly_all_kept || lead.kept_share >= nearly_all_kept / 2;
}

void Investigation::note_examining(const Window& followed) {
  if (!was_examining_ || followed.end <= followed.start) return;
  if (!examined_.empty() && examined_.back().end >= std::max(followed.start, examining_since_)) {
    examined_.back().end = followed.end;
  } else {
    examined_.push_back({std::max(followed.start, examining_since_), followed.end});
  }
}

void Investigation::step(const Window& followed, Seconds credit) {
  const Seconds now = tools_.registers.now();
  const bool goes_on = credit > Seconds::zero();
  note_examining(followed);
  blocks_.advance(now);
  for (const StackId stack : std::exchange(free_stacks_, {}))
    free_paths_.add(calls_of(stack, 4 * Focus::most_calls));
  if (stage_ == Stage::exits && sweep_) sweep_->step(followed, credit);
  if (stage_ == Stage::overwrites && overwrites_) overwrites_->step(followed, credit);
  if (stage_ == Stage::counts && counts_) counts_->step();
  if (now >= next_review_) review(now);

  can_afford_examining_ &= goes_on || examined_.empty();
  const bool examines = goes_on && allowance(credit).examines_frees;
  if (examines && !was_examining_) examining_since_ = now;
  was_examining_ = examines;
}

void Investigation::review(Seconds now) {
  constexpr std::size_t most_blocks = 100'000;
  constexpr std::size_t most_live = 16'000;
  next_review_ = now + Seconds(0.05);
  const auto owner =
      stage_ == Stage::exits || stage_ == Stage::owners ? find_owner() : std::nullopt;
  if (blocks_.size() > most_blocks || blocks_.live_count() > most_live) return stop();
  // Only the report has the types that can rule a leftover out, so the likely exits are tried
  // anyway.
  if (owner && owner->support.kept >= convincing_blocks &&
      (!owner->may_be_leftover || !is_in_first_round_))
    return stop();
  if (stage_ == Stage::exits) steer_sweep();
  if (!has_stage_ended(now)) {
    quiet_since_.reset();
    return;
  }
  // The fates of the last blocks that were seen are still open.
  if (!quiet_since_) quiet_since_ = now;
  if (stage_ != Stage::warming_up &&
      now - *quiet_since_ < std::min(blocks_.horizon(), Seconds(2) * pace_.patience))
    return;
  switch (stage_) {
    case Stage::warming_up:
      return enter(tools_.count_field != nullptr ? Stage::counts : Stage::exits, now);
    case Stage::exits:
      if (is_in_first_round_ && may_be_overwritten()) return enter(Stage::overwrites, now);
      is_in_first_round_ = false;
      if (extend_sweep() || (sweep_ && !sweep_->is_done() && !is_out_of_time(now)))
        return quiet_since_.reset();
      return enter(Stage::owners, now);
    case Stage::owners:
      return may_be_overwritten() ? enter(Stage::overwrites, now) : stop();
    case Stage::overwrites:
      if (!std::exchange(is_in_first_round_, false) || find_exit() || !exits_ || !sweep_)
        return stop();
      exits_->widen();
      sweep_->resume();
      [[fallthrough]];
    case Stage::counts:
      return enter(Stage::exits, now);
    default:
      return stop();
  }
}

void Investigation::steer_sweep() {
  if (!exits_ || !sweep_) return;
  if (exits_->has_contrast()) exits_->mark_suspects(blocks_.kept_share());
  const auto choice = choose_exit(*exits_, blocks_, free_paths_, code_);
  if (!choice) return sweep_->concentrate_on({});
  if (choice->has_block &&
      sweep_->has_looked_at(choice->scope, choice->skips_free ? choice->branch : std::nullopt))
    sweep_->concentrate_on(choice->point);
}

// After the sweep has run out of points. False if it has no more to do.
bool Investigation::extend_sweep() {
  if (!exits_ || !sweep_ || !sweep_->is_done()) return false;
  if (const auto choice = choose_exit(*exits_, blocks_, free_paths_, code_)) {
    sweep_->concentrate_on(choice->point);
    return !sweep_->is_done();
  }
  if (exits_->is_wide()) return false;
  exits_->widen();
  sweep_->resume();
  return true;
}

// However little the budget leaves, or the program does, other leads get their turn.
bool Investigation::is_out_of_time(Seconds now) const {
  const Seconds usual = stage_ == Stage::owners       ? Seconds(3)
                        : stage_ == Stage::overwrites ? Seconds(4)
                                                      : Seconds(15);
  return now - stage_start_ > usual * pace_.patience + pace_.between_kept * 100;
}

bool Investigation::is_hopeless() const {
  return stage_ == Stage::exits && !is_in_first_round_ && sweep_ &&
         tools_.registers.now() - stage_start_ > Seconds(3) * pace_.patience &&
         sweep_->has_only_long_shots();
}

bool Investigation::may_be_overwritten() {
  const auto owner = find_owner();
  return sweep_ && lead_.kept_share < nearly_all_kept && (!owner || owner->may_be_leftover) &&
         exits_ && !choose_exit(*exits_, blocks_, free_paths_, code_);
}

bool Investigation::has_stage_ended(Seconds now) {
  const Seconds in_stage = now - stage_start_;
  if (is_out_of_time(now)) return true;
  switch (stage_) {
    case Stage::warming_up:
      // Until then, the blocks that come to their ends are older than the focus.
      return blocks_.size() >= (tools_.count_field != nullptr ? 200 : 1) &&
             in_stage >= std::min(2 * lead_.lifetime, Seconds(4) * pace_.patience);
    case Stage::exits:
      return !sweep_ || sweep_->is_done() ||
             (is_in_first_round_ && in_stage > Seconds(1) + pace_.between_kept * 20 &&
              sweep_->has_only_long_shots());
    case Stage::owners: {
      Seconds examined{};
      for (const Window& window : examined_) examined += window.end - window.start;
      const auto owner = find_owner();
      return examined > (pace_.between_kept * convincing_blocks * (owner ? 4 : 1) +
                         2 * lead_.lifetime + Seconds(0.05)) *
                            pace_.patience;
    }
    case Stage::counts: {
      std::uint32_t kept = 0;
      for (const DropEvidence::History& history :
           counts_ ? counts_->histories() : std::vector<DropEvidence::History>())
        kept += history.kept;
      return !counts_ || kept >= convincing_blocks;
    }
    default:
      return !overwrites_ || overwrites_->is_done();
  }
}

void Investigation::enter(Stage stage, Seconds now) {
  if (stage_ == Stage::exits && sweep_) sweep_->step({now, now}, {});
  if (stage_ == Stage::overwrites && overwrites_) overwrites_->step({now, now}, {});
  if (stage_ == Stage::counts && counts_) counts_->stop();
  tools_.registers.disarm_all();
  stage_ = stage;
  stage_start_ = now;
  quiet_since_.reset();
  const bool has_breakpoints = tools_.registers.obstacle().empty();
  const bool has_contrast = lead_.kept_share < nearly_all_kept;
  if (stage == Stage::exits && has_breakpoints) {
    if (!exits_) {
      exits_.emplace(code_, blocks_, free_paths_, stacks_, has_contrast);
      sweep_.emplace(*exits_, blocks_, tools_.registers, tools_.target.process, pace_);
    }
    // The functions that change the counts may have a way out that skips a put.
    for (const std::vector<Address>& stack :
         counts_ ? counts_->stacks() : std::vector<std::vector<Address>>())
      exits_->add_function(stack);
  } else if (stage == Stage::counts) {
    const auto field = has_breakpoints && blocks_.size() > 0
                           ? tools_.count_field->find_in(calls_, blocks_[0].size, find_values())
                           : std::nullopt;
    if (!field) return enter(Stage::exits, now);
    counts_.emplace(code_, blocks_, tools_.registers, *field);
  } else if (stage == Stage::overwrites) {
    start_overwrites();
  }
}

void Investigation::start_overwrites() {
  std::vector<std::vector<Address>> stacks = stacks_;
  for (const StackId stack : lead_.relatives) stacks.push_back(calls_of(stack, Focus::most_calls));
  if (!overwrites_)
    overwrites_.emplace(code_, blocks_, tools_.registers, tools_.focus, stacks, pace_);
  if (exits_) overwrites_->add_rivals(*exits_);
  tools_.registers.choose_threads();
}

void Investigation::stop() {
  if (!is_done()) enter(Stage::done, tools_.registers.now());
}

std::optional<DropEvidence::Owner> Investigation::find_owner() {
  if (blocks_.basis() == DropEvidence::Basis::held) return std::nullopt;
  std::vector<AddressRange> kept;
  for (const FollowedBlocks::Id id : blocks_.with_fate(BlockFate::kept))
    kept.push_back({blocks_[id].address, blocks_[id].address + blocks_[id].size});
  auto found = owners_.explain(kept, 0, blocks_.kept_share() < nearly_all_kept, tail_calls_, code_);
  if (!found || found->owner.support.kept < fewest_blocks || free_paths_.is_put_by(found->stack))
    return std::nullopt;
  std::vector<FollowedBlocks::Sighting> sightings;
  for (const auto& [address, time] : found->blocks)
    sightings.push_back({blocks_.live_at(address).value_or(0), time});
  found->owner.support.share = blocks_.share_seen(sightings, examined_);
  return found->owner.support.share >= 0.5 ? std::optional(std::move(found->owner)) : std::nullopt;
}

std::optional<DropEvidence::Exit> Investigation::find_exit() {
  const auto choice = exits_ ? choose_exit(*exits_, blocks_, free_paths_, code_) : std::nullopt;
  std::optional<DropEvidence::Exit> exit = choice ? std::optional(choice->exit) : std::nullopt;
  if (!exit && overwrites_ && blocks_.basis() != DropEvidence::Basis::held &&
      blocks_.kept_share() < nearly_all_kept)
    exit = overwrites_->choose();
  // Overwriting a counted pointer is right, if a put comes first.
  if (!choice && exit && may_be_counted()) return std::nullopt;
  return exit && exit->support.kept >= fewest_blocks ? exit : std::nullopt;
}

// What is counted on the way to their frees may be their owner. Their own counts would be small.
bool Investigation::may_be_counted() const {
  constexpr std::uint32_t most_references = 31;
  const std::vector<FollowedBlocks::Id> kept = blocks_.with_fate(BlockFate::kept);
  return std::ranges::any_of(free_paths_.count_offsets(), [&](std::int64_t offset) {
    const auto has_count = [&](FollowedBlocks::Id id) {
      // A string may have its count before the address that the program uses.
      if (offset < 0) return true;
      const Bytes low = tools_.target.process.read_bytes(blocks_[id].address + offset, 1);
      return std::cmp_less(offset, blocks_[id].size) &&
             (low.empty() || static_cast<std::uint32_t>(low.front()) <= most_references);
    };
    return std::ranges::count_if(kept, has_count) * 2 > std::ssize(kept);
  });
}

std::vector<DropEvidence::Value> Investigation::find_values() {
  constexpr std::size_t most_read = 1000;
  std::vector<Bytes> kept;
  for (const FollowedBlocks::Id id : blocks_.with_fate(BlockFate::kept)) {
    if (kept.size() == most_read) break;
    kept.push_back(tools_.target.process.read_bytes(
        blocks_[id].address, std::min<std::size_t>(blocks_[id].size, compared_bytes)));
  }
  return find_shared_values(kept, freed_contents_, free_paths_.count_offsets());
}

DropEvidence Investigation::evidence() {
  blocks_.advance(tools_.registers.now());
  DropEvidence evidence{
      .calls = code_.locate(calls_),
      .basis = blocks_.basis(),
      .kept = static_cast<std::uint32_t>(blocks_.with_fate(BlockFate::kept).size()),
      .freed = static_cast<std::uint32_t>(blocks_.with_fate(BlockFate::healthy).size()),
      .has_examined_frees = !examined_.empty(),
      .exit = find_exit(),
      .owner = find_owner(),
      .values = find_values()};
  if (exits_) {
    evidence.branches =
        static_cast<std::uint32_t>(std::ranges::count_if(exits_->points(), [](const auto& each) {
          return !each.second.exits.empty() && !each.second.windows.empty();
        }));
  }
  if (counts_) {
    evidence.histories = counts_->histories();
    evidence.count_field = tools_.count_field->name().text();
  }
  return evidence;
}

}  // namespace heapspy
