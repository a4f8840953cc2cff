#include "drops/drop_search.h"

#include <algorithm>

#include "base/error.h"

namespace heapspy {
namespace {

// Shares of --max-overhead. The search has what the sampler leaves of the first, but no less than
// the second, and may save up the third. That leaves the sampler's own credit for a burst.
constexpr double share_with_sampler = 0.7;
constexpr double least_search_share = 0.1;
constexpr double saved_share = 0.15;
// --refcount asks for more: each object costs a wait, and a hit for each change.
constexpr double count_factor = 5;

bool has_answer(const DropEvidence& evidence) {
  return evidence.exit || evidence.owner || evidence.has_enough_histories();
}

}  // namespace

DropSearch::DropSearch(const ProbeContext& context, Probe& probe, Observations& observed,
                       DebugFiles& debug_files, std::optional<FieldName> count_field)
    : context_(context),
      probe_(probe),
      focus_(*probe.focus()),
      observed_(observed),
      debug_files_(debug_files),
      count_name_(std::move(count_field)) {
  if (context.sampling.examines_every_free) exact_owners_.emplace(observed);
  focus_.set_listener(this);
}

DropSearch::~DropSearch() {
  focus_.set_listener(nullptr);
}

std::set<Address> DropSearch::frees() const {
  std::set<Address> entries;
  for (const Hook& hook : context_.hooks.all()) {
    if (hook.signature.kind == Signature::Kind::heap && !hook.signature.allocates())
      entries.insert(hook.entry);
  }
  return entries;
}

bool DropSearch::is_explained(const DropLead& lead) const {
  return std::ranges::any_of(finished_, [&](const Finished& each) {
    const std::vector<CodeLocation>& calls = each.evidence.calls;
    return has_answer(each.evidence) && std::ranges::mismatch(calls, lead.calls).in1 == calls.end();
  });
}

std::vector<Address> DropSearch::calls_of(const DropLead& lead) const {
  std::vector<Address> calls;
  calls.reserve(lead.calls.size());
  for (const auto& [module, offset] : lead.calls)
    calls.push_back(context_.target.modules.module(module)->at(offset));
  return calls;
}

// A cache that was filling may have stopped, and a wrapper's growth may have turned out to be one
// caller's. A slow trend comes and goes by chance, so the longer it has shown, the longer it may
// hide.
void DropSearch::reconsider(std::span<const DropLead> leads) {
  const auto same = std::ranges::find_if(leads, [&](const DropLead& lead) {
    // With more samples a lead may get more frames, or fewer.
    const std::vector<Address> calls = calls_of(lead);
    return calls == current_lead_ ||
           (current_->covers(calls) && lead.kept_share > current_share_ / 2 &&
            lead.kept_share < 2 * current_share_);
  });
  if (same != leads.end()) current_share_ = same->kept_share;
  const Seconds now = context_.clock.elapsed();
  if (same != leads.end() && current_->update(*same)) last_growing_ = now;
  // A structure's head has few bytes, so it may become a lead only after its parts have.
  const bool is_overtaken = same != leads.begin() && !attempts_.contains(calls_of(leads.front())) &&
                            !is_explained(leads.front()) && current_->is_hopeless();
  if (is_overtaken || now - last_growing_ > (last_growing_ - started_) / 2 + Seconds(0.4)) stop();
}

void DropSearch::consider(std::span<const DropLead> leads) {
  constexpr std::size_t most_remembered = 1000;
  if (is_busy()) reconsider(leads);
  if (is_busy() || attempts_.size() > most_remembered) return;
  const DropLead* chosen = nullptr;
  std::vector<Address> chosen_calls;
  Attempts fewest{.count = INT32_MAX};
  for (const DropLead& lead : leads) {
    std::vector<Address> calls = calls_of(lead);
    const auto known = attempts_.find(calls);
    const Attempts attempts = known != attempts_.end() ? known->second : Attempts{};
    if (attempts.count >= fewest.count || attempts.due > context_.clock.elapsed() ||
        is_explained(lead))
      continue;
    chosen = &lead;
    chosen_calls = std::move(calls);
    fewest = attempts;
  }
  constexpr int most_doublings = 4;
  if (chosen != nullptr)
    start(*chosen, std::move(chosen_calls), 1 << std::min(fewest.count, most_doublings));
}

void DropSearch::start(const DropLead& lead, std::vector<Address> calls, int patience) {
  LoadedModules& modules = context_.target.modules;
  if (!registers_) registers_.emplace(context_.target.process.pid(), context_.clock);
  if (count_name_ && std::exchange(modules_with_types_, modules.count()) != modules.count()) {
    count_field_.emplace(modules, debug_files_, *count_name_);
    observed_.count_obstacle = count_field_->flaw();
  }
  current_lead_ = calls;
  current_share_ = lead.kept_share;
  started_ = last_growing_ = context_.clock.elapsed();
  calls.resize(focus_.aim(calls));
  const double share = context_.sampling.max_overhead;
  const ExitSweep::Pace pace{Seconds(1 / lead.kept_per_second), lead.kept_share, patience,
                             Seconds(share * saved_share)};
  current_ = std::make_unique<Investigation>(
      Investigation::Tools{context_.target, observed_, focus_, *registers_, frees(),
                           count_field_ ? &*count_field_ : nullptr},
      lead, std::move(calls), pace);
  following_since_.reset();
}

Seconds DropSearch::breakpoint_cost() const {
  return (registers_ ? registers_->cost() : Seconds()) + earlier_hidden_cost_ +
         (current_ ? current_->hidden_cost() : Seconds());
}

// Returns the most that can be saved up.
Seconds DropSearch::earn(Seconds now) {
  const double share =
      context_.sampling.max_overhead * (current_->is_watching_counts() ? count_factor : 1);
  const Seconds most(share * saved_share);
  const Seconds own_cost = focus_.spent() + breakpoint_cost();
  const Seconds sampler_cost = probe_.statistics().sampling_time - focus_.spent();
  const Seconds budget = (now - std::exchange(last_step_, now)) * share;
  const Seconds left =
      budget * share_with_sampler - (sampler_cost - std::exchange(sampler_cost_, sampler_cost));
  // Without a budget for the sampler, the search has all of its share.
  credit_ += context_.sampling.interval ? budget * share_with_sampler
                                        : std::max(left, budget * least_search_share);
  credit_ -= own_cost - std::exchange(own_cost_, own_cost);
  credit_ = std::min(credit_, most);
  return most;
}

// The search works in turns. One ends when the credit is gone, and the next begins when that is
// whole again, so that each is long enough to see blocks come and go.
void DropSearch::step() {
  if (std::exchange(generation_, context_.target.modules.generation()) != generation_) {
    if (current_) finished_.push_back({std::move(current_)});
    for (Finished& each : finished_) retire(each);
    focus_.allow({});
    focus_.aim({});
  }
  if (!current_) return;
  const Seconds now = context_.clock.elapsed();
  const Seconds stopped = focus_.time_stopped();
  const Seconds most = earn(now);
  const bool was_following = following_since_.has_value();
  const Window followed{following_since_.value_or(now), was_following ? now - stopped : now};
  const bool goes_on =
      was_following ? credit_ > Seconds::zero() && stopped == Seconds::zero() && focus_.is_aimed()
                    : credit_ >= most;
  if (!goes_on) following_since_.reset();
  if (goes_on && !was_following) {
    if (!focus_.is_aimed()) focus_.aim(current_->calls());
    focus_.allow(current_->allowance(credit_));
    following_since_ = context_.clock.elapsed();
  }
  current_->step(followed, goes_on ? credit_ : Seconds());
  if (current_->is_done()) return stop();
  focus_.allow(goes_on ? current_->allowance(credit_) : Focus::Allowance{});
}

void DropSearch::stop() {
  constexpr std::size_t most_kept = 8;
  if (!current_) return;
  focus_.allow({});
  focus_.aim({});
  current_->stop();
  if (registers_) registers_->leave_threads();
  earlier_hidden_cost_ += current_->hidden_cost();
  Attempts& attempts = attempts_[current_lead_];
  // 1 s, 4 s, 16 s and so on: a lead that has shown nothing seldom will.
  attempts.due = context_.clock.elapsed() + Seconds(std::ldexp(1.0, 2 * attempts.count++));
  DropEvidence evidence = current_->evidence();
  finished_.push_back({std::move(current_), std::move(evidence)});
  // Each has its blocks in the stub's table, and in heapspy's memory.
  const auto is_kept = [](const Finished& each) { return each.investigation != nullptr; };
  if (std::cmp_greater(std::ranges::count_if(finished_, is_kept), most_kept)) {
    retire(*std::ranges::min_element(finished_, {}, [&](const Finished& each) {
      return std::pair(!is_kept(each), has_answer(each.evidence));
    }));
  }
  publish();
}

void DropSearch::retire(Finished& finished) {
  if (!finished.investigation) return;
  finished.investigation->stop();
  std::vector<Address> blocks = std::exchange(finished.investigation, nullptr)->live_blocks();
  std::erase_if(blocks,
                [&](Address block) { return observed_.ledger.heap_block_at(block).has_value(); });
  probe_.forget(blocks);
}

void DropSearch::publish() {
  constexpr std::size_t most_published = 64;
  for (auto each = finished_.begin(); each != finished_.end() && finished_.size() > most_published;)
    each =
        each->investigation || has_answer(each->evidence) ? std::next(each) : finished_.erase(each);
  observed_.drops = exact_evidence_;
  for (const Finished& each : finished_) {
    if (!each.evidence.calls.empty()) observed_.drops.push_back(each.evidence);
  }
  if (registers_) observed_.exit_obstacle = registers_->obstacle();
}

bool DropSearch::note(Seconds time, const Event& event) {
  if (exact_owners_) exact_owners_->note(event);
  if (std::holds_alternative<Allocated>(event)) return false;
  bool is_ours = current_ && current_->note(time, event);
  for (Finished& each : finished_)
    is_ours |= each.investigation && each.investigation->note(time, event);
  const auto* const freed = std::get_if<Freed>(&event);
  return is_ours && freed != nullptr && !observed_.references &&
         !observed_.ledger.heap_block_at(freed->address);
}

void DropSearch::note(const FollowedBlock& block) {
  if (current_) current_->note(block);
}

void DropSearch::note(const ExaminedBlock& block) {
  if (exact_owners_) exact_owners_->note(block);
  if (current_) current_->note(block, exact_owners_ ? &exact_owners_->starts() : nullptr);
}

std::vector<Address> DropSearch::blocks_to_ask_about() const {
  std::vector<Address> blocks = exact_owners_ ? exact_owners_->blocks() : std::vector<Address>();
  const auto add = [&](const std::unique_ptr<Investigation>& investigation) {
    if (investigation) std::ranges::copy(investigation->live_blocks(), std::back_inserter(blocks));
  };
  add(current_);
  for (const Finished& each : finished_) add(each.investigation);
  std::ranges::sort(blocks);
  blocks.erase(std::ranges::unique(blocks).begin(), blocks.end());
  return blocks;
}

void DropSearch::note_scan(const ScanResult& scan, Seconds started) {
  if (exact_owners_) exact_evidence_ = exact_owners_->explain(scan, context_.target, frees());
  if (current_) current_->note_scan(scan, started);
  for (auto& [investigation, evidence] : finished_) {
    if (!investigation) continue;
    investigation->note_scan(scan, started);
    DropEvidence latest = investigation->evidence();
    // What is held may have been freed by the exit handlers since the last scan.
    if (latest.kept * 2 >= evidence.kept || latest.basis == DropEvidence::Basis::lost)
      evidence = std::move(latest);
  }
  publish();
}

}  // namespace heapspy
