// Runs inside the target, on the thread that called the allocator, when a countdown has run out or
// a freed block may be a sampled one. It is built into a blob that depends on nothing.
//
// No read here can fault. It reads its own memory, the page that its frame ends in, a stack's top
// page, words that the hooked function has just written or is about to read, and what following.h
// and stack_walk.h show to be safe. The kernel reads all else, because a program may put a guard
// page anywhere, even inside its own stack.

#include <algorithm>

#include "probe/stub/confinement.h"
#include "probe/stub/following.h"
#include "probe/stub/queue_writer.h"
#include "probe/stub/sampler.h"
#include "probe/stub/script_context.h"
#include "probe/stub/tracked_blocks.h"
#include "probe/stub/trip_meter.h"

namespace heapspy::stub {
namespace {

class SlowPath {
 public:
  SlowPath(Call& call, Region& region)
      : call_(call),
        signature_(call.hook.signature),
        shared_(region.shared),
        settings_(region.shared.settings),
        writer_(region),
        lane_(region.shared.lanes[lane_of(thread_)]) {}

  // True if `after_call` is wanted.
  bool before_call(Moment moment) {
    const bool is_private = moment == Moment::before_private_call;
    const bool can_throw = moment == Moment::before_call_that_throws;
    start_lane(shared_, lane_of(thread_));
    if (signature_.kind == Signature::Kind::loader) {
      // Other code may come to have their return addresses.
      store(focus_.depth, 0);
      add(shared_.known_stacks.salt, KnownStacks::salt_step);
      // heapspy has to finish with the old code, and see the new, before either changes again.
      report(Record::Kind::code_changed, settings_.longest_wait);
      return false;
    }
    if (signature_.kind == Signature::Kind::exit) {
      report(Record::Kind::exiting, settings_.longest_wait);
      return false;
    }
    if (signature_.kind == Signature::Kind::spawn) {
      add(shared_.children, 1);
      return false;
    }
    const bool is_standing_in = can_throw && load(call_.in_flight->standing_in) == thread_;
    call_.sampled = call_.countdown != nullptr && is_sampled() &&
                    signature_.is_of_interest(call_.arguments) && !is_standing_in;
    if (signature_.counts_references())
      return before_reference_call() && can_call_from_here(is_private);
    call_.followed = call_.countdown != nullptr && is_to_follow() && !is_standing_in;
    const auto [old_block, length] = signature_.release_in(call_.arguments);
    if (old_block != 0 && length == 0) examine(old_block);
    const bool is_tracked = old_block != 0 && (length != 0 || untrack(shared_.tracked, old_block));
    if (settings_.waits_for_new_code && settings_.runtime_size != 0 && old_block != 0)
      shared_.seen_code.remove(old_block);
    call_.resizing = is_tracked && signature_.resizes();
    if (call_.resizing && !can_throw) keep_large_buffer_in_sight();
    if (wants_result() && !can_call_from_here(is_private))
      call_.sampled = call_.followed = call_.resizing = false;
    // This is queued before the block is really freed, so before anyone can get its address.
    const std::uint32_t copied =
        is_tracked
            ? report_release(call_.resizing ? Record::Kind::resize_began : Record::Kind::freed)
            : 0;
    is_for_focus_ &= !call_.sampled && (!is_tracked || was_followed_);
    const bool only_releases = call_.countdown == nullptr && !call_.sampled && copied == 0;
    settle(is_for_focus_   ? Payer::focus
           : only_releases ? Payer::nobody
                           : Payer::samples,
           advance() + meter_.charge_for(copied));
    call_.stands_in = can_throw && wants_result();
    if (call_.stands_in) store(call_.in_flight->standing_in, thread_);
    return wants_result();
  }

  // The function itself is called next, and is not watched.
  void after_stand_in_failed() {
    if (call_.resizing) end_resize(false);
  }

  void after_call() {
    const std::uint64_t block =
        signature_.block_from(call_.arguments, call_.result, target_memory<std::uint64_t>);
    if (signature_.counts_references()) {
      settle(Payer::samples, meter_.charge_for(report_reference(block)));
      return;
    }
    const bool has_failed =
        block == 0 && settings_.wants_failures && signature_.expects_block(call_.arguments);
    const std::uint32_t copied =
        call_.sampled && (block != 0 || has_failed) ? report_sample(block) : 0;
    if (call_.followed && block != 0) report_followed(block);
    if (call_.resizing) end_resize(signature_.released_old_block(call_.arguments, block));
    settle(call_.sampled    ? Payer::samples
           : call_.followed ? Payer::focus
                            : Payer::nobody,
           meter_.charge_for(copied), advance());
  }

 private:
  bool is_budgeted() const { return settings_.mode == Mode::budget; }

  bool wants_result() const { return call_.sampled || call_.followed || call_.resizing; }
  // A sample is paid for in advance, so that other threads see the debt at once.
  std::uint64_t advance() const { return call_.sampled ? meter_.smallest_charge() : 0; }
  std::uint64_t caller_sp() const { return reinterpret_cast<std::uint64_t>(&call_ + 1); }
  std::uint32_t rest_of_page() const { return static_cast<std::uint32_t>(-caller_sp() % page); }

  // Returns how many bytes of the caller's stack were readable, if that could be found out.
  std::optional<std::uint32_t> copy_stack(void* to, std::uint32_t size) const {
    // No variable covers the whole of a page with a thread's control block, or with main's
    // arguments, so that is no guard. A shallow stack then needs no system call.
    const std::uint64_t next = (caller_sp() + rest_of_page()) / page;
    const bool is_next_safe = next == thread_ / page || next == settings_.main_stack_top / page;
    const std::uint32_t near =
        std::min(size, rest_of_page() + (is_next_safe ? std::uint32_t{page} : 0));
    copy_memory(to, &target_memory<char>(caller_sp()), near);
    if (near == size) return size;
    const auto far =
        copy_carefully(shared_, static_cast<char*>(to) + near, caller_sp() + near, size - near);
    return far ? std::optional<std::uint32_t>(near + *far) : std::nullopt;
  }

  bool can_call_from_here(bool is_private) {
    if (!is_private || copy_stack(&call_.stack_arguments, sizeof call_.stack_arguments))
      return true;
    add(shared_.queue.dropped_others, 1);
    return false;
  }

  bool is_sampled() {
    const Trigger trigger{.context = static_cast<std::uint32_t>(
                              (call_.countdown - lane_.countdowns.data()) % Lane::contexts),
                          .countdown_seen = call_.countdown_seen,
                          .size = signature_.size_in(call_.arguments),
                          .pressure = meter_.pressure(),
                          .costly = is_budgeted() && whole_stack_size() == 0};
    // Without a gap, the countdown stays run out.
    const Decision decision =
        settings_.mode == Mode::exact ? Decision{true} : decide(settings_, lane_, trigger);
    call_.odds.level = decision.level;
    call_.odds.thinning = decision.thinning;
    if (is_budgeted() && signature_.obeys_curfew() && trigger.size < Curfew::small) {
      const std::uint32_t place = Curfew::place_of(call_.return_address, caller_sp());
      call_.odds.thinning +=
          curfew_thinning(shared_.curfew, trigger.context, place, meter_.start());
      if ((load(*call_.countdown) & Countdown::level_mask) >= Curfew::busy_level)
        store(shared_.curfew.busy_places[place], Curfew::marked);
    }
    call_.context = static_cast<std::uint16_t>(trigger.context);
    const bool only_frees = settings_.frees_by_resizing && trigger.size == 0 &&
                            signature_.release_in(call_.arguments).address != 0;
    // A hooked function that jumps to another has had this block's one chance.
    return decision.sampled && !only_frees && call_.return_address - call_.island >= island_size;
  }

  // A context that has served the focus gets no countdown, so that its next call comes here too.
  // That call draws a gap of its own, which leaves the sampler's odds as they were.
  bool is_to_follow() {
    if (signature_.kind != Signature::Kind::heap || !has_time_left(focus_)) return false;
    const bool matches = is_in_focus(focus_, StackWalk(settings_, call_));
    const std::uint8_t tag = Focus::tag(load(focus_.version));
    if (matches) store(lane_.focus_tags[call_.context], tag);
    is_for_focus_ = load(lane_.focus_tags[call_.context]) == tag;
    std::uint64_t& countdown = lane_.countdowns[call_.context];
    if (is_for_focus_) store(countdown, load(countdown) & Countdown::level_mask);
    return matches;
  }

  void report_followed(std::uint64_t block) {
    Record* const record = writer_.reserve(Record::Kind::followed, 0, false);
    if (record == nullptr) return;
    describe_call(*record);
    record->address = block;
    record->size = signature_.size_of(call_.arguments, block, target_memory<std::uint64_t>);
    follow(shared_.tracked, block);
    const bool waits = load(focus_.waits) != 0 && replace(focus_.waits, 1U, 0U);
    writer_.commit(*record, waits ? settings_.longest_wait_for_sample : 0);
  }

  // Reports the words of a block that points to a followed one, and now and then those of a
  // followed block itself.
  void examine(std::uint64_t block) {
    const bool is_counted = load(focus_.follows_everything) == 0;
    const bool examines_all = load(focus_.examines_frees) != 0 && !signature_.resizes();
    was_followed_ = is_counted && is_followed(shared_.tracked, block);
    is_for_focus_ |= was_followed_ || (examines_all && is_counted);
    const bool is_example =
        (was_followed_ && !signature_.resizes() && is_exemplary_free(~meter_.start())) ||
        (examines_all && load(focus_.slot_of_owner(block)) == block);
    if (!examines_all && !is_example) return;
    const FreedWords words(shared_, block, focus_.readings[call_.hook.index]);
    const bool is_owner = examines_all && words.point_to_followed(shared_.tracked);
    if (words.bytes() == 0 || (!is_owner && !is_example)) return;

    // A few frames say where the free is.
    constexpr std::uint32_t most_of_stack = 768;
    const std::uint32_t known = is_owner ? known_stack() : KnownStacks::unknown;
    const bool needs_copy = known == KnownStacks::unknown || known == KnownStacks::within_hook;
    const std::uint32_t wanted = is_owner && needs_copy ? most_of_stack : 0;
    Record* const record = writer_.reserve(Record::Kind::examined, wanted + words.bytes(), false);
    if (record == nullptr) return;
    std::uint8_t* const copy = &shared_.queue.stacks[record->stack_offset % Queue::stack_capacity];
    const std::uint32_t copied =
        wanted != 0 ? copy_stack(copy, wanted).value_or(rest_of_page()) : 0;
    copy_memory(copy + copied, words.data(), words.bytes());
    record->stack_size = copied + words.bytes();
    record->state_size = static_cast<std::uint16_t>(words.bytes());
    record->known_stack = known;
    if (copied != wanted) writer_.trim(*record);
    wanted != 0 ? describe_call(*record) : describe_event(*record);
    record->address = block;
    record->size = words.block_size();
    writer_.commit(*record);
  }

  // A buffer that is resized again and again would seem to vanish at each resize that is not
  // sampled. The choice depends only on the past, so estimates stay unbiased.
  void keep_large_buffer_in_sight() {
    constexpr std::uint64_t large = 32 << 10;
    constexpr std::uint64_t most_pressure = 176;  // Cold contexts keep their part of the credit.
    if (settings_.mode != Mode::budget || settings_.frees_by_resizing ||
        signature_.kind != Signature::Kind::heap || signature_.size_in(call_.arguments) < large ||
        call_.return_address - call_.island < island_size || meter_.pressure() >= most_pressure)
      return;
    if (call_.countdown == nullptr) call_.context = 0;
    call_.sampled = true;
    call_.odds = {};
  }

  // The bytes from here to where the stack most likely ends, if they can be copied; else 0.
  std::uint32_t whole_stack_size() const {
    const std::uint64_t size = stack_size(settings_, caller_sp(), thread_);
    const std::uint32_t most = can_copy_carefully(shared_) ? Queue::longest_copy : rest_of_page();
    return size <= most ? static_cast<std::uint32_t>(size) : 0;
  }

  std::uint32_t known_stack() const {
    const std::uint64_t size = stack_size(settings_, caller_sp(), thread_);
    return size <= Queue::longest_copy
               ? look_up_stack(shared_.known_stacks, KnownStacks::root_of(call_.hook.index, size),
                               StackWalk(settings_, call_, caller_sp() + size))
               : KnownStacks::unknown;
  }

  // Every unmapping is reported, so mappings need no table.
  void track_if_on_heap(std::uint64_t block) {
    if (signature_.kind != Signature::Kind::heap) return;
    load(focus_.follows_everything) != 0 ? follow(shared_.tracked, block)
                                         : track(shared_.tracked, block);
  }

  void end_resize(bool released) {
    if (!released) track_if_on_heap(signature_.release_in(call_.arguments).address);
    report(released ? Record::Kind::resize_released : Record::Kind::resize_failed);
  }

  void describe_event(Record& record) {
    record.hook = call_.hook.index;
    record.ticks = meter_.start();
    record.thread_pointer = thread_;
    record.odds = call_.odds;
    record.context = call_.context % Lane::contexts;
    record.is_rationed = false;
  }

  void describe_call(Record& record) {
    describe_event(record);
    record.sp = caller_sp();
    record.return_address = call_.return_address;
    record.callee_saved = call_.callee_saved;
  }

  void describe_release(Record& record) const {
    const Signature::Release release = signature_.release_in(call_.arguments);
    record.address = release.address;
    record.size = release.length;
  }

  void report(Record::Kind kind, std::uint64_t patience = 0) {
    Record* const record = writer_.reserve(kind, 0);
    if (record == nullptr) return;
    kind == Record::Kind::exiting ? describe_call(*record) : describe_event(*record);
    describe_release(*record);
    writer_.commit(*record, patience);
  }

  // Returns about how many bytes that took; 0 if there was no room.
  template <typename Describe>
  std::uint32_t report_with_stack(Record::Kind kind, bool is_last_resort,
                                  const Describe& describe) {
    const std::uint32_t known = known_stack();
    if (known == KnownStacks::unknown) return report_with_copy(kind, is_last_resort, describe);
    Record* const record = writer_.reserve(kind, 0, is_last_resort);
    if (record == nullptr) return 0;
    record->known_stack = known;
    is_budgeted() ? describe_call(*record) : describe_event(*record);
    describe(*record);
    writer_.commit(*record);
    return 1;
  }

  [[gnu::noinline]] std::uint32_t report_with_copy(Record::Kind kind, bool is_last_resort,
                                                   const auto& describe) {
    const std::uint32_t whole = whole_stack_size();
    // If the thread waits, the copy serves when heapspy does not come in time.
    const std::uint32_t wanted = whole != 0 ? whole : rest_of_page();
    const bool may_be_in_script = kind == Record::Kind::allocated && settings_.runtime_size != 0;
    const bool may_copy_threads =
        may_be_in_script && (settings_.mode == Mode::budget || settings_.thread_shape.has_roster());
    const bool may_have_switched = load(shared_.stack_switch.code_size) != 0;
    const bool has_room_for_state =
        (may_copy_threads || may_have_switched) && whole != 0 && can_copy_carefully(shared_);
    Record* const record = writer_.reserve(
        kind, wanted + (has_room_for_state ? StatePiece::capacity : 0), is_last_resort);
    if (record == nullptr) return 0;
    std::uint8_t* const copy = &shared_.queue.stacks[record->stack_offset % Queue::stack_capacity];
    const std::uint32_t copied = copy_stack(copy, wanted).value_or(rest_of_page());
    record->stack_size = copied;
    bool waits = whole == 0 || copied != whole;
    const StackWords stack(reinterpret_cast<std::uint64_t*>(copy), copied / sizeof(std::uint64_t));
    StateCopier copier(shared_, caller_sp(), stack, copy + copied,
                       signature_.release_in(call_.arguments).address);
    if (!waits && may_be_in_script && is_under_runtime(settings_, call_, stack)) {
      waits = true;
      if (has_room_for_state && may_copy_threads) {
        waits = !copy_script_state(shared_, call_, stack, copier);
        record->kind = Record::Kind::allocated_with_state;
      }
    }
    if (has_room_for_state) {
      if (may_have_switched) copier.add_left_stack(stack);
      record->state_size = static_cast<std::uint16_t>(copier.size());
      record->stack_size += copier.size();
      writer_.trim(*record);
    }
    describe_call(*record);
    describe(*record);
    writer_.commit(*record, waits ? settings_.longest_wait_for_sample : 0);
    return copied + 1 + copier.kernel_calls() * std::uint32_t{page};
  }

  // The caller's entry in Positions::lines, or 0.
  std::uint64_t known_line() const {
    const Positions& positions = shared_.positions;
    const std::uint64_t key = Positions::key_of(caller_sp(), call_.return_address);
    const std::uint64_t place = load(positions.places[Positions::slot_of_key(key)]) ^ key;
    const std::uint64_t word = place - Positions::first_stack_word;
    if (place >= call_.callee_saved.size() && word >= rest_of_page() / sizeof word) return 0;
    const std::uint64_t line =
        key ^ (place < call_.callee_saved.size()
                   ? call_.callee_saved[place]
                   : target_memory<std::uint64_t>(caller_sp() + word * sizeof word));
    return load(positions.lines[Positions::slot_of_line(line)]) == line ? line : 0;
  }

  std::uint32_t report_sample(std::uint64_t block) {
    const std::uint16_t samples = lane_.samples[call_.context % Lane::contexts];
    const bool is_hot =
        call_.odds.level != 0 || (settings_.is_busy && (samples & ~Lane::favoured) > 1);
    const bool is_sparing = load(shared_.positions.has_lines) != 0 && is_hot && block != 0;
    const bool is_its_turn =
        is_sparing && next_random(lane_.random) >> (64 - Positions::ration_bits) == 0;
    const std::uint64_t known = is_sparing ? known_line() : 0;
    // A busy place whose samples cannot be brief gets as few full ones as the others do.
    const bool is_rationed = is_sparing && known == 0 && call_.odds.level != 0 &&
                             (samples & Lane::favoured) == 0 &&
                             call_.odds.level != settings_.surge_level;
    if (is_rationed && !is_its_turn) return 0;
    if (is_rationed) call_.odds.thinning += Positions::ration_bits;
    const std::uint64_t line = is_its_turn ? 0 : known;
    const auto describe = [&](Record& record) {
      record.is_rationed = is_rationed;
      record.address = block;
      record.other = line != 0 ? line : signature_.release_in(call_.arguments).address;
      record.size = signature_.size_of(call_.arguments, block, target_memory<std::uint64_t>);
      if (block != 0) track_if_on_heap(block);
    };
    if (line == 0) return report_with_stack(Record::Kind::allocated, true, describe);
    Record* const record = writer_.reserve(Record::Kind::allocated_briefly, 0);
    if (record == nullptr) return 0;
    describe_call(*record);
    describe(*record);
    writer_.commit(*record);
    return 1;
  }

  bool can_afford_stack() {
    constexpr std::uint64_t most_pressure = 208;
    return meter_.pressure() < most_pressure;
  }

  std::uint32_t report_release(Record::Kind kind) {
    const bool is_wanted = settings_.wants_free_stacks ||
                           (kind == Record::Kind::freed && is_exemplary_free(meter_.start()));
    const std::uint32_t copied =
        is_wanted && signature_.kind == Signature::Kind::heap && can_afford_stack()
            ? report_with_stack(kind, false, [this](Record& record) { describe_release(record); })
            : 0;
    if (copied == 0) report(kind);
    return copied;
  }

  bool before_reference_call() {
    if (load(shared_.objects.has_missed_put) != 0) return false;
    if (signature_.pointer != 0) {
      std::uint64_t object = call_.arguments[signature_.pointer - 1];
      if (signature_.result == Signature::Result::indirect) object = object_behind(object);
      settle(Payer::samples, meter_.charge_for(report_reference(object)));
      return false;
    }
    return call_.sampled || signature_.kind != Signature::Kind::birth;
  }

  // The put may never read the pointer, so it may be a bad one; the result is then 0. The read
  // costs a system call even for an object that has been given up, so the budget has to be able to
  // end it.
  std::uint64_t object_behind(std::uint64_t pointer) {
    constexpr std::uint64_t whole_credit = 256;
    std::uint64_t object = 0;
    if (pointer == 0) return 0;
    if (pointer % sizeof object == 0 && pointer - caller_sp() < rest_of_page())
      return target_memory<std::uint64_t>(pointer);
    const bool can_afford = meter_.pressure() < whole_credit;
    const auto copied =
        can_afford ? copy_carefully(shared_, &object, pointer, sizeof object) : std::nullopt;
    if (!copied) {
      store(shared_.objects.has_missed_put, std::uint8_t{1});
      store(shared_.objects.has_given_up, std::uint8_t{1});
    }
    return copied == sizeof object ? object : 0;
  }

  std::uint32_t report_reference(std::uint64_t object) {
    std::uint8_t& state = shared_.objects.states[TrackedBlocks::counter_of(object)];
    if (signature_.kind == Signature::Kind::birth && load(state) == FollowedObjects::given_up)
      store(state, FollowedObjects::newborn);
    if (object == 0 || load(state) == FollowedObjects::given_up) return 0;
    const std::uint32_t copied =
        !can_afford_stack()
            ? 0
            : report_with_stack(Record::Kind::referenced, false, [&](Record& record) {
                record.address = object;
                record.context = load(state) % Lane::contexts;
                if (signature_.result == Signature::Result::gobject) {
                  record.other = target_memory<std::uint64_t>(object);
                  record.size = target_memory<std::uint32_t>(object + sizeof object);
                } else {
                  track(shared_.tracked, object);  // Its free ends its history.
                }
              });
    if (copied == 0) {
      store(state, FollowedObjects::given_up);
      store(shared_.objects.has_given_up, std::uint8_t{1});
    }
    return copied;
  }

  void settle(Payer payer, std::uint64_t at_least, std::uint64_t prepaid = 0) {
    meter_.settle(payer, writer_.waiting_since(), at_least, prepaid);
  }

  const std::uint64_t thread_ = thread_pointer();
  Call& call_;
  const Signature& signature_;
  Shared& shared_;
  const Settings& settings_;
  QueueWriter writer_;
  Lane& lane_;
  Focus& focus_ = shared_.focus;
  TripMeter meter_{shared_, lane_};
  bool is_for_focus_ = false;  // Without the focus, this call would not have come here.
  bool was_followed_ = false;
};

}  // namespace

extern "C" [[gnu::section(".text.entry")]] bool heapspy_slow_path(Call& call, Region& region,
                                                                  Moment moment) {
  const bool is_before = moment < Moment::after_call;
  if (is_before) {
    call.in_flight = &region.in_flight[lane_of(thread_pointer())];
    call.stands_in = false;
    add(call.in_flight->calls, 1);
  } else if (call.stands_in) {
    replace(call.in_flight->standing_in, thread_pointer(), std::uint64_t{0});
  }
  if (call.hook.signature.may_restrict()) {
    // This is noted even before the stub is armed, but not in a forked child.
    const Restriction restriction =
        load(region.own.claimed) != 0 ? restriction_in(call) : Restriction::none;
    if (is_before && before_restriction(region, restriction)) return true;
    if (!is_before) after_restriction(region, restriction, static_cast<int>(call.result) < 0);
  } else if (is_watched(region)) {
    SlowPath path(call, region);
    if (moment == Moment::after_call) {
      path.after_call();
    } else if (!is_before) {
      path.after_stand_in_failed();
    } else if (path.before_call(moment)) {
      return true;
    }
  }
  add(call.in_flight->calls, -1);
  return false;
}

}  // namespace heapspy::stub
