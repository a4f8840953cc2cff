#include "record/replay.h"

#include <algorithm>
#include <set>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

namespace heapspy {
namespace {

constexpr std::uint16_t deepest_stack = 2048;
constexpr double heaviest_sample = 1e15;

void expect(bool condition, const char* fault) {
  if (!condition) throw BadEntry(fault);
}

bool is_weight(double weight) {
  return weight >= 1 && weight <= heaviest_sample;
}
bool is_chance(double probability) {
  return probability > 0 && is_weight(1 / probability);
}

History history_from(const History::State& state) {
  std::optional<History> history = History::restored(state);
  expect(history.has_value(), "a history is out of order");
  return std::move(*history);
}

std::uint64_t weight_of(const Ledger& ledger) {
  return 1024ULL * ledger.sites().size() + 64ULL * ledger.live_samples() +
         128ULL * (ledger.resizes_under_way() + ledger.collections().size());
}

}  // namespace

void Replay::apply(Entry entry) {
  expect(observed_ || std::holds_alternative<CheckpointBegan>(entry),
         "it does not start with a checkpoint");
  if (std::holds_alternative<WatchNotes>(entry)) {
    std::string bytes;
    append_entry(bytes, entry);
    notes_bytes_ = 8ULL * bytes.size();
  }
  std::visit(
      [this]<typename Kind>(Kind& kind) {
        if constexpr (std::is_constructible_v<Event, Kind>) {
          take_event(std::move(kind));
        } else {
          take(std::move(kind));
        }
      },
      entry);
}

std::uint64_t Replay::weight() const {
  constexpr std::uint64_t when_empty = 64 << 10;
  if (!observed_) return when_empty;
  return when_empty + table_bytes_ + notes_bytes_ + 32ULL * depths_.size() +
         weight_of(observed_->ledger) +
         (checkpoint_ && checkpoint_->ledger ? weight_of(*checkpoint_->ledger) : 0) +
         (observed_->references ? observed_->references->memory_used() : 0);
}

void Replay::take(TimeStep step) {
  constexpr std::int64_t latest = 1'000'000'000'000'000;
  expect(raw(step) <= latest - since_.time.count() && raw(step) >= -latest - since_.time.count(),
         "a time is out of range");
  since_.time += std::chrono::microseconds(raw(step));
}

bool Replay::is_stack(StackId stack) const {
  return raw(stack) < depths_.size() && depths_[raw(stack)] > 0;
}

bool Replay::fits(const FreeingCall& call) const {
  return is_function(call.function) && (!call.stack || raw(*call.stack) < depths_.size());
}

bool Replay::fits(const Event& event) const {
  if (const auto* const made = std::get_if<Allocated>(&event))
    return is_chance(made->probability) && is_stack(made->stack) && is_function(made->function);
  if (const auto* const freed = std::get_if<Freed>(&event)) return fits(freed->call);
  if (const auto* const began = std::get_if<ResizeBegan>(&event)) return fits(began->call);
  if (const auto* const failed = std::get_if<AllocationFailed>(&event))
    return is_chance(failed->probability) && is_function(failed->function);
  if (const auto* const changed = std::get_if<ReferenceChanged>(&event)) {
    return changed->kind == ReferenceChanged::Kind::death ||
           (changed->kind < ReferenceChanged::Kind::death && is_chance(changed->probability) &&
            is_stack(changed->stack));
  }
  const auto* const thinned = std::get_if<Thinned>(&event);
  return thinned == nullptr ||
         std::ranges::all_of(thinned->changes, [](const Thinned::Change& change) {
           return change.weight == 0 || is_weight(change.weight);
         });
}

void Replay::take_event(const Event& event) {
  expect(has_ledger_ && !checkpoint_ && fits(event), "an event does not fit what came before");
  observed_->accept(since_.time, event);
  observed_->watched = std::max<Seconds>(observed_->watched, since_.time);
}

void Replay::take(const CheckpointBegan& checkpoint) {
  const WatchConfig& config = checkpoint.config;
  expect(std::has_single_bit(config.page_bytes) && config.min_age >= Seconds::zero(),
         "the watch's settings are impossible");
  if (!observed_) {
    observed_ = std::make_unique<Observations>(config);
    observed_->is_attached = true;
    for (const std::string& word : config.command)
      table_bytes_ += sizeof(std::string) + word.size();
  }
  expect(checkpoint.event_count >= observed_->event_count, "a checkpoint goes back in time");
  since_ = {};
  checkpoint_ = Checkpoint{checkpoint.event_count};
  if (!has_ledger_ || checkpoint.event_count != observed_->event_count)
    checkpoint_->ledger.emplace(observed_->config.page_bytes);
}

void Replay::take(const SiteSoFar& site) {
  expect(checkpoint_ && is_stack(site.stack), "a site does not fit what came before");
  if (!checkpoint_->ledger) return;
  // Release 0.1 did not record the sizes.
  const std::uint64_t largest = site.largest != 0 ? site.largest : UINT64_MAX;
  expect(site.smallest <= largest &&
             checkpoint_->ledger->restore({.stack = site.stack,
                                           .is_mapping = site.is_mapping,
                                           .allocated = site.allocated,
                                           .unknown_bytes = site.unknown_bytes,
                                           .history = history_from(site.history),
                                           .first_seen = site.first_seen,
                                           .collector = site.collector,
                                           .collector_changes = site.collector_changes,
                                           .smallest = site.smallest,
                                           .largest = largest}),
         "a site is impossible, or comes twice");
}

void Replay::take(const PlacedBlock& placed) {
  expect(checkpoint_ && is_weight(placed.block.weight) &&
             (!checkpoint_->ledger || checkpoint_->ledger->restore(placed)),
         "a block does not fit what came before");
}

void Replay::take(const CollectorSoFar& collector) {
  if (checkpoint_ && checkpoint_->ledger)
    checkpoint_->ledger->restore(collector.collector, {collector.horizon, collector.count});
}

void Replay::take(const CheckpointEnded& checkpoint) {
  expect(checkpoint_.has_value(), "a checkpoint ends twice");
  if (std::optional<Ledger>& ledger = checkpoint_->ledger) {
    expect(ledger->sites().size() >= observed_->ledger.sites().size(),
           "a checkpoint has lost sites");
    if (checkpoint.peak && checkpoint.first_size)
      expect(ledger->restore(*checkpoint.peak, *checkpoint.first_size, checkpoint.last_size),
             "a peak does not fit what came before");
    observed_->memory = {checkpoint.first_size, checkpoint.last_size, checkpoint.most_grown,
                         history_from(checkpoint.anonymous),
                         history_from(checkpoint.address_space)};
    // The first one comes before any allocation, unless the start has been missed.
    if (has_ledger_ || ledger->samples() > 0) {
      constexpr std::size_t most_listed = 5;
      if (++gaps_.count <= most_listed)
        gaps_.spans.push_back({observed_->watched.count(), checkpoint.time.count()});
      gaps_.events = observed_->events_in_gaps += checkpoint_->event_count - observed_->event_count;
      if (observed_->config.wants_free_stacks || observed_->config.wants_stats ||
          observed_->references)
        gaps_.subject = "Free stacks, the size table and references";
      observed_->lifetimes.accept(checkpoint.time, FreesMissed{});
      if (observed_->references) observed_->references->resume_after_gap();
    }
    observed_->ledger = std::move(*ledger);
    observed_->event_count = checkpoint_->event_count;
    observed_->watched = std::max(observed_->watched, checkpoint.time);
  }
  has_ledger_ = true;
  checkpoint_.reset();
}

void Replay::take(const StackTree::Node& node) {
  expect(node.parent < depths_.size() && depths_[node.parent] < deepest_stack,
         "a stack has no start, or is too deep");
  if (since_.nodes++ < depths_.size()) return;
  depths_.push_back(static_cast<std::uint16_t>(depths_[node.parent] + 1));
  observed_->stacks.nodes.push_back(node);
}

void Replay::take(KnownModule module) {
  expect(module.build_id.find_first_not_of("0123456789abcdef") == std::string::npos,
         "a build id is not hexadecimal");
  if (since_.modules++ < observed_->modules.size()) return;
  table_bytes_ += sizeof module + module.path.size() + module.build_id.size() +
                  module.segments.size() * sizeof(AddressRange);
  module.is_loaded = true;
  if (module.runtime > RuntimeKind::lua) module.runtime.reset();  // From a later release.
  observed_->modules.push_back(std::move(module));
}

void Replay::take(HookedFunction function) {
  if (since_.functions++ < observed_->functions.size()) return;
  table_bytes_ += sizeof function + function.name.size();
  observed_->functions.push_back(std::move(function));
}

void Replay::take(const ScriptFrames::Function& function) {
  const std::size_t known = observed_->script_frames.functions().size();
  if (observed_->script_frames.intern(function) == known)
    table_bytes_ += 2 * (sizeof function + function.file.size() + function.language.size());
}

void Replay::take(const ScriptFrames::Frame& frame) {
  expect(frame.function < observed_->script_frames.functions().size(),
         "a script's frame has no function");
  const std::size_t known = observed_->script_frames.frames().size();
  if (observed_->script_frames.intern(frame) == known) table_bytes_ += 6 * sizeof frame;
}

void Replay::take(ScriptFunctionName name) {
  expect(name.function < observed_->script_frames.functions().size(), "a name has no function");
  if (!observed_->script_frames.names().contains(name.function))
    table_bytes_ += 2 * sizeof name + name.name.size();
  observed_->script_frames.name(name.function, std::move(name.name));
}

void Replay::take(const UnloadedModules& unloaded) {
  for (const ModuleId id : unloaded.modules) {
    if (observed_->module(id) != nullptr) observed_->modules[raw(id) - 1].is_loaded = false;
  }
}

void Replay::take(WatchStatus status) {
  constexpr std::size_t longest_name = 256;
  expect(status.end <= ProcessEnd::exec && status.watched >= Seconds::zero() &&
             status.allocator.size() <= longest_name &&
             status.resident_shares.size() <= observed_->ledger.sites().size() &&
             status.fullest_shares.size() <= observed_->ledger.sites().size() &&
             status.fillings.size() <= Filling::most,
         "the status is impossible");
  static_cast<WatchStatus&>(*observed_) = std::move(status);
  // Release 0.1 had one walker, and called its walk complete whatever allocator was in use.
  if (std::optional<ScanResult>& scan = observed_->scan) {
    scan->has_walker |= observed_->allocator == "glibc";
    scan->is_complete &= scan->has_walker;
  }
}

// Pairing takes time with the square of a history's length.
void Replay::check_size(const DropEvidence& drop) {
  const auto is_short = [](const DropEvidence::History& history) {
    return history.changes.size() <= DropEvidence::History::longest;
  };
  expect(drop.histories.size() <= DropEvidence::most_histories &&
             std::ranges::all_of(drop.histories, is_short),
         "it has more changes of a count than a watch keeps");
}

// The first recordings have only lists of words. Some later ones have notices, and repeat them
// there.
void Replay::turn_words_into_notices(WatchNotes& notes) {
  std::set<std::string_view> repeated;
  for (const Notice& notice : notes.notices) repeated.insert(notice.message);
  std::vector<Notice> all;
  const auto take_words = [&](std::vector<std::string>& list, NoticeKind kind) {
    for (std::string& words : std::exchange(list, {})) {
      if (!repeated.contains(words)) all.push_back({.kind = kind, .message = std::move(words)});
    }
  };
  take_words(notes.leftovers, NoticeKind::leftover);
  take_words(notes.blind_spots, NoticeKind::blind_spot);
  notes.notices.insert(notes.notices.begin(), all.begin(), all.end());
}

void Replay::take(WatchNotes notes) {
  const std::size_t sites = observed_->ledger.sites().size();
  expect(!notes.scan ||
             (notes.scan->sites.size() <= sites && notes.scan->occupants.size() <= Filling::most &&
              std::ranges::all_of(
                  notes.scan->sites,
                  [&](const SiteFate& fate) { return fate.lost_through.value_or(0) < sites; })),
         "the scan names a site that is not there");
  for (const DropEvidence& drop : notes.drops) check_size(drop);
  // Older recordings have only the largest groups of lost blocks.
  if (notes.scan && notes.scan->lost_by_class.empty()) {
    for (const LostGroup& group : notes.scan->lost_groups)
      notes.scan->lost_by_class[size_class_of(std::min<std::uint64_t>(group.size, 1ULL << 62))] +=
          group.size * group.blocks;
  }
  if (notes.scan && notes.holdings.others_bytes > 0)
    notes.scan->others_bytes = static_cast<double>(std::exchange(notes.holdings.others_bytes, 0));
  const auto are_classes = [](const BytesByClass& bytes) {
    return bytes.empty() || bytes.rbegin()->first < HeapCensus().in_use_by_class.size();
  };
  expect((!notes.scan || are_classes(notes.scan->lost_by_class)) &&
             (!notes.first_count || are_classes(notes.first_count->lost_by_class)),
         "the scan names a size class that is not there");
  turn_words_into_notices(notes);
  if (notes.scan_obstacle_kind > ScanObstacle::low_memory)
    notes.scan_obstacle_kind = ScanObstacle::other;
  static_cast<WatchNotes&>(*observed_) = std::move(notes);
}

void Replay::take(WatchEnded /*end*/) {
  has_ended_ = true;
}

}  // namespace heapspy
