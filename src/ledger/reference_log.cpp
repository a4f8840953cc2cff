#include "ledger/reference_log.h"

#include <algorithm>

namespace heapspy {
namespace {

constexpr std::size_t most_objects = 200'000;
constexpr std::size_t entries_at_each_end = 500;
constexpr std::size_t most_entries = 4'000'000;
constexpr std::size_t most_stacks_per_object = 256;

}  // namespace

void ReferenceLog::accept(Seconds time, const Event& event) {
  if (const auto* const changed = std::get_if<ReferenceChanged>(&event)) {
    apply(time, *changed);
  } else if (const auto* const freed = std::get_if<Freed>(&event)) {
    objects_are_freed_ |= reclaim(freed->address);
  } else if (const auto* const began = std::get_if<ResizeBegan>(&event)) {
    reclaim(began->address);
  } else if (const auto* const gap = std::get_if<FreesMissed>(&event)) {
    keep_only([&](Address object) { return std::ranges::binary_search(gap->survivors, object); });
  } else if (const auto* const abandoned = std::get_if<ObjectsAbandoned>(&event)) {
    has_all_ = false;
    keep_only(
        [&](Address object) { return !std::ranges::binary_search(abandoned->objects, object); });
  }
}

void ReferenceLog::resume_after_gap() {
  keep_only([](Address /*object*/) { return false; });
  misses_births_ = true;
  has_all_ = false;
}

void ReferenceLog::keep_only(const std::function<bool(Address)>& is_whole) {
  absl::erase_if(objects_, [&](const auto& entry) {
    if (is_whole(entry.first)) return false;
    entries_ -= entry.second.first.size() + entry.second.latest.size() + entry.second.totals.size();
    has_all_ = false;
    return true;
  });
}

bool ReferenceLog::reclaim(Address address) {
  const auto entry = objects_.extract(address);
  if (!entry) return false;
  const Object& object = entry.mapped();
  entries_ -= object.first.size() + object.latest.size() + object.totals.size();
  for (const Total& total : object.totals) {
    if (total.change > 0) {
      Reclaimed& reclaimed = reclaimed_[total.stack];
      ++reclaimed.objects;
      reclaimed.total_life += changes_ - object.first_change;
      reclaimed.longest_life = std::max(reclaimed.longest_life, changes_ - object.first_change);
    } else if (!object.is_older) {
      is_always_surplus_.try_emplace(total.stack, true).first->second &=
          object.balance == -1 && total.times == 1 && total.last_turn == object.turns &&
          !object.type;
    }
  }
  return true;
}

bool ReferenceLog::drops_first_reference(StackId put) const {
  const auto found = is_always_surplus_.find(put);
  return found != is_always_surplus_.end() && found->second;
}

ReferenceLog::Reclaimed ReferenceLog::reclaimed_after(StackId get) const {
  const auto found = reclaimed_.find(get);
  return found != reclaimed_.end() ? found->second : Reclaimed{};
}

// An object may follow a header.
bool ReferenceLog::is_in_known_block(Address address) const {
  constexpr std::uint64_t longest_header = 256;
  for (std::uint64_t offset = 0; offset <= longest_header; offset += 8) {
    if (const auto block = ledger_.heap_block_at(address.align_down(8) - offset))
      return offset < block->size;
  }
  return false;
}

ReferenceLog::Object* ReferenceLog::history_for(Seconds time, const ReferenceChanged& event) {
  if (const auto known = objects_.find(event.object); known != objects_.end())
    return &known->second;
  const bool is_birth = event.kind == ReferenceChanged::Kind::birth;
  const bool is_full = objects_.size() >= most_objects || entries_ >= most_entries;
  // After one object has been turned away, a new one could be the middle of its history.
  misses_births_ |= is_full || event.probability < 1;
  if (is_full || (!is_birth && (event.needs_birth || misses_births_))) {
    has_all_ = false;
    return nullptr;
  }
  objects_are_freed_ |= ledger_.heap_block_at(event.object).has_value();
  Object& object = objects_[event.object];
  object.weight = 1 / event.probability;
  object.type = event.type;
  object.first_seen = time;
  object.first_change = changes_;
  object.is_older =
      config_.has_older_objects &&
      (event.count ? !is_birth : config_.sees_every_block && !is_in_known_block(event.object));
  return &object;
}

void ReferenceLog::apply(Seconds time, const ReferenceChanged& event) {
  using enum ReferenceChanged::Kind;
  if (event.kind == birth || event.kind == death) reclaim(event.object);
  Object* const object = event.kind != death ? history_for(time, event) : nullptr;
  if (object == nullptr) return;
  note_match(*object, event);
  const std::int8_t change = event.kind == put ? -1 : 1;
  object->balance += change;
  add(*object, {event.stack, change, event.count ? *event.count : object->balance},
      event.kind == birth);
  // With no free to go by, as in a pool, the put that has no get is the creator's, and the last.
  if (object->balance < 0 && !event.count && !objects_are_freed_) reclaim(event.object);
}

void ReferenceLog::note_match(const Object& object, const ReferenceChanged& event) {
  const bool is_put = event.kind == ReferenceChanged::Kind::put;
  // A GObject's own count shows that its gets and puts are a pair.
  if (event.count && !is_put) answered_gets_.insert(event.stack);
  if (event.count || !is_put) return;
  bool& has_matched = puts_[event.stack];
  for (const Total& total : object.totals) {
    if (total.change < 0) continue;
    has_matched = true;
    answered_gets_.insert(total.stack);
  }
}

void ReferenceLog::add(Object& object, const Entry& entry, bool is_birth) {
  ++changes_;
  ++object.turns;
  auto total = std::ranges::find(object.totals, entry.stack, &Total::stack);
  if (total == object.totals.end() && object.totals.size() < most_stacks_per_object) {
    total = object.totals.insert(total, {entry.stack, entry.change, is_birth});
    ++entries_;
  }
  if (total != object.totals.end()) {
    ++total->times;
    total->last_turn = object.turns;
  }

  // What is kept at the end has to lead up to the present.
  if (object.latest.size() >= entries_at_each_end ||
      (entries_ >= most_entries && !object.latest.empty())) {
    const std::size_t dropped = (object.latest.size() + 1) / 2;
    object.latest.erase(object.latest.begin(),
                        object.latest.begin() + static_cast<std::ptrdiff_t>(dropped));
    entries_ -= dropped;
  }
  const bool is_early = object.latest.empty() && object.first.size() + 1 == object.turns &&
                        object.first.size() < entries_at_each_end && entries_ < most_entries;
  (is_early ? object.first : object.latest).push_back(entry);
  ++entries_;
}

}  // namespace heapspy
