// At a function's entry the ABI leaves x9 to x17 and the flags free. A private function's callers
// may count on all but x16 and x17, so for one of those the others are put back.

#include "probe/jump/fast_path.h"

#include <utility>

#include "base/ids.h"
#include "isa_arch/assembler.h"
#include "probe/stub/gaps.h"
#include "probe/stub/layout.h"

namespace heapspy {
namespace {

using a64::Assembler;
using a64::Register;
using stub::Call;
using stub::Region;
using enum Registers::Number;
using enum Assembler::Access;
using enum Assembler::Operation;
using Condition = Assembler::Condition;
using Shift = Assembler::Shift;

constexpr std::int64_t frame_size = sizeof(Call);
static_assert(frame_size % 16 == 0, "the stack has to stay aligned");
static_assert(sizeof(Call::Hook) == sizeof Call::Hook().words());

constexpr Register return_register = x30;
constexpr a64::Instruction read_thread_pointer = 0xd53bd040;

class HookWriter {
 public:
  HookWriter(const Hook& hook, std::uint8_t index, const StubAddresses& stub, Address at)
      : hook_(hook), signature_(hook.signature), index_(index), stub_(stub), out_(at) {}

  HookCode write() {
    // The signature depends on the stack pointer, so it comes off here and goes on again later.
    const auto unsigning = unsigning_for(hook_.landing);
    if (unsigning) out_.emit(*unsigning);
    borrow_registers();
    Assembler::Label dormant;
    // Only the countdown writes to shared memory, which a forked child must leave alone.
    if (signature_.allocates()) {
      point_into_region(x17, offsetof(Region, own.armed));
      out_.access(load_byte, x17, x17);
      out_.jump_if_zero(x17, dormant);
      count_down();
    }
    if (signature_.counts_references() && signature_.pointer != 0) {
      look_up_pointer(offsetof(Region, shared.objects.states));
      out_.compare(x16, stub::FollowedObjects::given_up);
      out_.jump_if(Condition::different, may_be_tracked_);
    } else if (signature_.kind != Signature::Kind::heap &&
               signature_.kind != Signature::Kind::birth) {
      out_.jump(may_be_tracked_);
    } else if (signature_.pointer != 0) {
      look_up_pointer(offsetof(Region, shared.tracked.counters));
      point_into_region(x17, offsetof(Region, shared.focus.examines_frees));
      out_.access(load_half, x17, x17);
      out_.compute(inclusive_or, x16, x16, x17);
      out_.compare(x16, 0);
      out_.jump_if(Condition::different, may_be_tracked_);
    }

    Address go_on;
    if (signature_.nests) {
      give_back_registers();
      go_on = out_.here();
      call_from_here();
    }
    out_.bind(dormant);
    give_back_registers();
    if (!signature_.nests) go_on = out_.here();
    out_.bind(original_);
    original_address_ = out_.here();
    if (unsigning) out_.data(hook_.landing);
    DisplacedCode prologue = displace(hook_.code, hook_.patch, jump_length, out_.here());
    out_.data(prologue.code);

    enter_slow_path(go_on);
    return {out_.code(), std::move(prologue)};
  }

 private:
  static constexpr Register sp = a64::sp;

  static Register argument(std::uint8_t position) { return Registers::arguments.at(position - 1); }
  void point_into_region(Register to, std::uint64_t offset) {
    out_.set(to, stub_.region.value() + offset);
  }

  std::int64_t borrowed_bytes() const { return hook_.is_private ? 2 * word_size : 0; }
  void borrow_registers() {
    if (!hook_.is_private) return;
    out_.add(sp, sp, -borrowed_bytes());
    out_.access(store, x14, sp);
    out_.access(store, x15, sp, word_size);
  }
  void give_back_registers() {
    if (!hook_.is_private) return;
    out_.access(load, x14, sp);
    out_.access(load, x15, sp, word_size);
    out_.add(sp, sp, borrowed_bytes());
  }

  // Leaves in x16 a mix of the return address, the stack height and, where heapspy has said how to
  // find it, the caller's own return address.
  void identify_context() {
    Assembler::Label caller_unknown;
    out_.add(x14, sp, borrowed_bytes());
    out_.copy(x16, return_register);
    point_into_region(x17, offsetof(Region, shared.callers));
    out_.extract_bits(x15, return_register, 0, stub::floor_log2(stub::caller_slots));
    out_.compute(add, x17, x17, x15, Shift::left, 3);
    out_.access(load, x15, x17);
    out_.compute(exclusive_or, x15, x15, return_register);
    // Another address's entry gives a distance that leads out of this page too.
    out_.compute(add, x15, x15, x14);
    out_.compute(exclusive_or, x17, x15, x14);
    out_.compare(x17, stub::page - 1);
    out_.jump_if(Condition::not_lower, caller_unknown);
    out_.access(load, x15, x15);
    out_.compute(add, x16, x15, x16, Shift::left, 20);
    out_.bind(caller_unknown);
    out_.compute(exclusive_or, x16, x14, x16, Shift::rotate, 44);
  }

  // stub::lane_of
  void find_lane(Register to, Register spare) {
    out_.emit(read_thread_pointer | to);
    out_.set(spare, stub::lane_multiplier);
    out_.multiply_add(to, to, spare);
    out_.extract_bits(to, to, 32 - stub::lane_bits, stub::lane_bits);
  }

  // Leaves the countdown's address in x17, and what it held in x16.
  void count_down() {
    Assembler::Label counted;
    if (signature_.obeys_curfew()) skip_if_place_is_marked(counted);
    identify_context();
    point_into_region(x17, offsetof(Region, shared.curfew));
    out_.access(load, x15, x17, offsetof(stub::Curfew, salt));
    out_.multiply_add(x16, x16, x15);
    out_.extract_bits(x16, x16, 64 - stub::Lane::context_bits, stub::Lane::context_bits);
    if (signature_.obeys_curfew()) {
      Assembler::Label is_counted;
      out_.access(load_byte, x15, x17, offsetof(stub::Curfew, phase));
      out_.jump_if_zero(x15, is_counted);
      skip_if_marked(offsetof(stub::Curfew, contexts), counted);
      out_.bind(is_counted);
    }
    find_lane(x15, x14);
    out_.set(x14, sizeof(stub::Lane));
    point_into_region(x17, offsetof(Region, shared.lanes));
    out_.multiply_add(x17, x15, x14, x17);
    out_.access(load, x15, x17, offsetof(stub::Lane, calls));
    out_.add(x15, x15, 1);
    out_.access(store, x15, x17, offsetof(stub::Lane, calls));
    out_.compute(add, x17, x17, x16, Shift::left, 3);
    out_.add(x17, x17, offsetof(stub::Lane, countdowns));

    // stub::sampling_size
    if (signature_.count != 0)
      out_.multiply_add(x15, argument(signature_.size), argument(signature_.count));
    if (signature_.fixed_size != 0) {
      out_.set(x15, stub::sampling_size(signature_.fixed_size));
    } else {
      out_.add(x15, signature_.count != 0 ? x15 : argument(signature_.size), 1);
    }
    out_.compute(add, x15, a64::zero, x15, Shift::left, stub::Countdown::bytes_shift);
    // Nothing is stored if it runs out, so no other thread can see a wrapped countdown.
    out_.access(load, x16, x17);
    out_.jump_if_zero(x15, ran_out_);  // SIZE_MAX has wrapped to nothing.
    out_.compute(subtract_and_compare, x15, x16, x15);
    out_.jump_if(Condition::lower, ran_out_);
    out_.access(store, x15, x17);
    out_.bind(counted);
  }

  // The curfew is at x17, and the index into its table in x16.
  void skip_if_marked(std::uint64_t table, Assembler::Label& counted) {
    Assembler::Label unmarked;
    out_.set(x15, table);
    out_.compute(add, x15, x15, x16);
    out_.compute(add, x15, x15, x17);
    out_.access(load_byte, x15, x15);
    out_.jump_if_zero(x15, unmarked);
    if (signature_.count != 0)
      out_.multiply_add(x15, argument(signature_.size), argument(signature_.count));
    out_.compare(signature_.count != 0 ? x15 : argument(signature_.size), stub::Curfew::small - 1);
    out_.jump_if(Condition::not_higher, counted);
    out_.bind(unmarked);
  }

  // By stub::Curfew::place_of.
  void skip_if_place_is_marked(Assembler::Label& counted) {
    Assembler::Label other_phase;
    point_into_region(x17, offsetof(Region, shared.curfew));
    out_.access(load_byte, x15, x17, offsetof(stub::Curfew, phase));
    out_.compare(x15, stub::Curfew::for_places);
    out_.jump_if(Condition::different, other_phase);
    out_.add(x16, sp, borrowed_bytes());
    out_.compute(add, x16, x16, return_register);
    out_.extract_bits(x16, x16, 0, stub::floor_log2(stub::Curfew::place_count));
    skip_if_marked(offsetof(stub::Curfew, places), counted);
    out_.bind(other_phase);
  }

  // stub::TrackedBlocks::counter_of. A plain load will do: whatever passed the pointer to this
  // thread has ordered it after the store.
  void look_up_pointer(std::uint64_t table) {
    const Register pointer = argument(signature_.pointer);
    out_.compute(exclusive_or, x16, pointer, pointer, Shift::right, stub::TrackedBlocks::fold);
    out_.extract_bits(x16, x16, 4, stub::floor_log2(stub::TrackedBlocks::counter_count));
    point_into_region(x17, table);
    out_.compute(add, x17, x17, x16);
    out_.access(load_byte, x16, x17);
  }

  void exchange_volatiles(Assembler::Access direction) {
    for (std::uint8_t number = x0; number <= x15; ++number) {
      constexpr std::size_t first_scratch = Registers::arguments.size();
      out_.access(direction, Register{number}, sp,
                  (number < first_scratch
                       ? offsetof(Call, arguments) + word_size * number
                       : offsetof(Call, scratch) + word_size * (number - first_scratch)));
    }
  }

  // Of the count that x17 points to. `spare` is a word of the frame.
  void change_calls_in_flight(std::int64_t change, std::int64_t spare) {
    out_.access(store, x15, sp, spare);
    out_.add_atomically(x17, change, x16, x15);
    out_.access(load, x15, sp, spare);
  }

  // A return address in the stub is how a nested hook knows that it is nested. The frame holds any
  // stack arguments, the return address, the lane's count of calls in flight, and a spare word.
  void call_from_here() {
    const std::int64_t arguments = hook_.is_private ? sizeof(Call::StackArguments) : 0;
    const std::int64_t size = arguments + 32;
    if (hook_.is_private) {
      // The next page may be a guard.
      out_.add(x16, sp, -1);
      out_.extract_bits(x16, x16, 0, stub::floor_log2(stub::page));
      out_.compare(x16, stub::page - arguments);
      out_.jump_if(Condition::not_lower, original_);
    }
    find_lane(x16, x17);
    point_into_region(x17, offsetof(Region, in_flight));
    out_.compute(add, x17, x17, x16, Shift::left, stub::floor_log2(sizeof(stub::InFlight)));
    out_.add(sp, sp, -size);
    change_calls_in_flight(1, arguments + 16);
    out_.access(store, return_register, sp, arguments);
    out_.access(store, x17, sp, arguments + 8);
    for (std::int64_t offset = 0; offset < arguments; offset += word_size) {
      out_.access(load, x16, sp, size + offset);
      out_.access(store, x16, sp, offset);
    }
    out_.call(original_);
    out_.access(load, x17, sp, arguments + 8);
    change_calls_in_flight(-1, arguments + 16);
    out_.access(load, return_register, sp, arguments);
    out_.add(sp, sp, size);
    out_.ret();
  }

  void save_call() {
    give_back_registers();
    out_.add(sp, sp, -frame_size);
    exchange_volatiles(store);
    for (std::size_t n = 0; n < Registers::callee_saved.size(); ++n) {
      out_.access(store, Registers::callee_saved.at(n), sp,
                  offsetof(Call, callee_saved) + word_size * n);
    }
    out_.access(store, return_register, sp, offsetof(Call, return_address));
    out_.access(store, x17, sp, offsetof(Call, countdown));
    out_.access(store, x16, sp, offsetof(Call, countdown_seen));
    out_.set_to_address(x16, stub_.island);
    out_.access(store, x16, sp, offsetof(Call, island));
    std::int64_t offset = offsetof(Call, hook);
    for (const std::uint64_t word : Call::Hook{signature_, index_}.words()) {
      out_.set(x16, word);
      out_.access(store, x16, sp, std::exchange(offset, offset + std::int64_t{sizeof word}));
    }
  }

  void call_slow_path(stub::Moment moment, std::int64_t call_offset) {
    out_.add(x0, sp, call_offset);
    point_into_region(x1, 0);
    out_.set(x2, raw(moment));
    out_.call(stub_.slow_path);
  }

  void drop_frame() {
    out_.access(load, return_register, sp, offsetof(Call, return_address));
    out_.add(sp, sp, frame_size);
  }

  void call_stand_in(const Hook::StandIn& stand_in) {
    Assembler::Label succeeded;
    if (stand_in.swaps_arguments) {
      out_.copy(x1, x0);
      out_.access(load, x0, sp, offsetof(Call, arguments) + word_size);
    }
    out_.set(x16, stand_in.entry.value());
    out_.call(x16);
    out_.jump_unless_zero(x0, succeeded);
    call_slow_path(stub::Moment::after_stand_in_failed, 0);
    exchange_volatiles(load);
    drop_frame();
    out_.jump(original_address_);
    out_.bind(succeeded);
  }

  void enter_slow_path(Address go_on) {
    out_.bind(may_be_tracked_);
    out_.set(x17, 0);
    out_.bind(ran_out_);
    save_call();
    call_slow_path(hook_.moment_before(), 0);
    out_.extract_bits(x16, x0, 0, 8);
    exchange_volatiles(load);
    Assembler::Label wants_result;
    out_.jump_unless_zero(x16, wants_result);
    drop_frame();
    out_.jump(go_on);

    out_.bind(wants_result);
    if (hook_.stand_in) {
      call_stand_in(*hook_.stand_in);
    } else {
      out_.call(original_address_);
    }
    // The caller gets every register as the real function left it. A second frame keeps them.
    out_.access(store, x0, sp, offsetof(Call, result));
    out_.add(sp, sp, -frame_size);
    exchange_volatiles(store);
    call_slow_path(stub::Moment::after_call, frame_size);
    exchange_volatiles(load);
    out_.add(sp, sp, frame_size);
    drop_frame();
    out_.ret();
  }

  const Hook& hook_;
  const Signature& signature_;
  std::uint8_t index_;
  const StubAddresses& stub_;
  Assembler out_;
  Address original_address_;
  Assembler::Label original_;
  Assembler::Label ran_out_;
  Assembler::Label may_be_tracked_;
};

}  // namespace

HookCode generate_hook_code(const Hook& hook, std::uint8_t index, const StubAddresses& stub,
                            Address at) {
  return HookWriter(hook, index, stub, at).write();
}

bool is_within_reach(Address from, Address to) {
  return a64::within_reach(from, to);
}

}  // namespace heapspy
