// At a function's entry the ABI leaves rax, r10, r11 and the flags free; nothing else is touched.
// For a private function the three registers are put back too.

#include "probe/jump/fast_path.h"

#include <utility>

#include "base/ids.h"
#include "probe/stub/gaps.h"
#include "probe_arch/runtime_path.h"

namespace heapspy {
namespace {

using stub::Call;
using stub::Region;
using x86::argument;
using x86::Assembler;
using x86::frame;
using x86::imm;
using x86::mem;
using x86::reg;
using enum Registers::Number;

constexpr std::uint64_t frame_size = offsetof(Call, return_address);
static_assert(frame_size % 16 == 8, "calls need a 16-byte aligned stack");
static_assert(sizeof(Call) == frame_size + 8);
static_assert(sizeof(Call::Hook) == sizeof Call::Hook().words());

class HookWriter {
 public:
  HookWriter(const Hook& hook, std::uint8_t index, const StubAddresses& stub, Address at)
      : hook_(hook), signature_(hook.signature), index_(index), stub_(stub), out_(at) {}

  HookCode write() {
    if (hook_.is_private) exchange_scratch(Direction::save, 0);
    load_region();
    if (is_tracer()) pick_out_recycled_births(out_, hook_.swap->recycled);
    Assembler::Label dormant;
    // Only the countdown writes to shared memory, which a forked child must leave alone.
    if (signature_.allocates()) {
      const bool precedes_birth = hook_.swap && hook_.swap->precedes_birth;
      if (precedes_birth) {
        out_.branch_if_dormant(dormant);
        note_new_block(out_);
      }
      if (obeys_curfew()) leave_if_place_is_marked();
      if (!precedes_birth) out_.branch_if_dormant(dormant);
      count_down();
    }
    if (signature_.counts_references() && signature_.pointer != 0) {
      out_.op(ZYDIS_MNEMONIC_CMP, look_up_pointer(offsetof(Region, shared.objects.states)),
              imm(stub::FollowedObjects::given_up));
      out_.branch(ZYDIS_MNEMONIC_JNZ, may_be_tracked_);
    } else if (signature_.kind != Signature::Kind::heap &&
               signature_.kind != Signature::Kind::birth) {
      out_.branch(ZYDIS_MNEMONIC_JMP, may_be_tracked_);
    } else if (signature_.pointer != 0) {
      if (signature_.allocates()) load_region();
      out_.op(ZYDIS_MNEMONIC_MOVZX, reg(ZYDIS_REGISTER_EAX),
              look_up_pointer(offsetof(Region, shared.tracked.counters)));
      out_.op(ZYDIS_MNEMONIC_OR, reg(ZYDIS_REGISTER_AX),
              mem(reg(r11), offsetof(Region, shared.focus.examines_frees), 2));
      out_.branch(ZYDIS_MNEMONIC_JNZ, may_be_tracked_);
    }

    const Address go_on = out_.here();
    if (signature_.nests) {
      if (hook_.swap && !signature_.resizes()) leave_if_small(out_, signature_, *hook_.swap);
      call_from_here(dormant);
    }
    out_.bind(dormant);
    if (hook_.is_private) exchange_scratch(Direction::restore, 0);
    out_.bind(original_);
    original_address_ = out_.here();
    DisplacedCode prologue = enter_function();

    enter_slow_path(go_on);
    return {out_.code(), std::move(prologue)};
  }

 private:
  enum class Direction : std::uint8_t { save, restore };

  void load_region() { out_.mov(reg(r11), imm(stub_.region.value())); }

  bool is_tracer() const { return hook_.swap && !hook_.swap->recycled.empty(); }

  // Leaves in r10 a mix of the return address, the stack height and, where heapspy has said how to
  // find it, the caller's own return address.
  void identify_context() {
    const auto eax = reg(ZYDIS_REGISTER_EAX);
    Assembler::Label caller_unknown;
    out_.mov(reg(r10), frame(0));
    out_.mov(eax, reg(ZYDIS_REGISTER_R10D));
    out_.op(ZYDIS_MNEMONIC_AND, eax, imm(stub::caller_slots - 1));
    out_.mov(reg(rax), mem(reg(r11), reg(rax), 8, offsetof(Region, shared.callers)));
    out_.op(ZYDIS_MNEMONIC_XOR, reg(rax), reg(r10));
    // Another address's entry gives a distance that leads out of this page too.
    out_.op(ZYDIS_MNEMONIC_ADD, reg(rax), reg(rsp));
    out_.op(ZYDIS_MNEMONIC_XOR, reg(rax), reg(rsp));
    out_.op(ZYDIS_MNEMONIC_CMP, reg(rax), imm(stub::page));
    out_.branch(ZYDIS_MNEMONIC_JNB, caller_unknown, ZYDIS_BRANCH_WIDTH_8);
    out_.op(ZYDIS_MNEMONIC_XOR, reg(rax), reg(rsp));
    out_.op(ZYDIS_MNEMONIC_SHL, reg(r10), imm(20));
    out_.op(ZYDIS_MNEMONIC_ADD, reg(r10), mem(reg(rax)));
    out_.bind(caller_unknown);
    out_.op(ZYDIS_MNEMONIC_ROL, reg(r10), imm(20));
    out_.op(ZYDIS_MNEMONIC_ADD, reg(r10), reg(rsp));
  }

  // Adds stub::lane_of times `stride` to r11.
  void add_lane_offset(std::size_t stride) {
    const auto eax = reg(ZYDIS_REGISTER_EAX);
    out_.emit(ZYDIS_MNEMONIC_IMUL,
              {eax, mem(reg(ZYDIS_REGISTER_NONE), 0, 4), imm(stub::lane_multiplier)},
              ZYDIS_ATTRIB_HAS_SEGMENT_FS);
    out_.op(ZYDIS_MNEMONIC_SHR, eax, imm(32 - stub::lane_bits));
    out_.emit(ZYDIS_MNEMONIC_IMUL, {eax, eax, imm(stride)});
    out_.op(ZYDIS_MNEMONIC_ADD, reg(r11), reg(rax));
  }

  void count_down() {
    const auto eax = reg(ZYDIS_REGISTER_EAX);
    constexpr std::uint64_t lanes = offsetof(Region, shared.lanes);
    if (hook_.swap && !hook_.swap->running_call.loads.empty()) {
      identify_running_call(out_, hook_.swap->running_call);
    } else {
      identify_context();
    }
    if (hook_.serves_scripts) add_position(out_);
    out_.op(ZYDIS_MNEMONIC_IMUL, reg(r10), mem(reg(r11), offsetof(Region, shared.curfew.salt)));
    out_.op(ZYDIS_MNEMONIC_SHR, reg(r10), imm(64 - stub::Lane::context_bits));
    if (obeys_curfew()) skip_if_context_is_marked();
    add_lane_offset(sizeof(stub::Lane));
    out_.emit(ZYDIS_MNEMONIC_INC, {mem(reg(r11), lanes + offsetof(stub::Lane, calls))});
    out_.lea(reg(r11), mem(reg(r11), reg(r10), 8, lanes + offsetof(stub::Lane, countdowns)));

    // stub::sampling_size
    if (signature_.fixed_size != 0) {
      out_.mov(eax, imm(stub::sampling_size(signature_.fixed_size)));
    } else {
      out_.lea(reg(rax), mem(requested_size(), 1));
    }
    out_.op(ZYDIS_MNEMONIC_SHL, reg(rax), imm(stub::Countdown::bytes_shift));
    // Nothing is stored if it runs out, so no other thread can see a wrapped countdown.
    out_.mov(reg(r10), mem(reg(r11)));
    out_.branch(ZYDIS_MNEMONIC_JZ, ran_out_);  // SIZE_MAX has wrapped to nothing.
    out_.op(ZYDIS_MNEMONIC_SUB, reg(r10), reg(rax));
    out_.branch(ZYDIS_MNEMONIC_JB, ran_out_);
    out_.mov(mem(reg(r11)), reg(r10));
    out_.bind(counted_);
  }

  // No curfew is imposed where scripts' positions are told apart.
  bool obeys_curfew() const { return signature_.obeys_curfew() && !hook_.serves_scripts; }

  static x86::Operand curfew_phase() {
    return mem(reg(r11), offsetof(Region, shared.curfew.phase), 1);
  }

  x86::Operand requested_size() {
    if (signature_.count == 0) return argument(signature_.size);
    out_.mov(reg(rax), argument(signature_.size));
    out_.op(ZYDIS_MNEMONIC_IMUL, reg(rax), argument(signature_.count));
    return reg(rax);
  }

  void branch_unless_small(Assembler::Label& label) {
    out_.op(ZYDIS_MNEMONIC_CMP, requested_size(), imm(stub::Curfew::small));
    out_.branch(ZYDIS_MNEMONIC_JNB, label);
  }

  // The context is in r10.
  void skip_if_context_is_marked() {
    Assembler::Label counts;
    branch_unless_small(counts);
    out_.op(ZYDIS_MNEMONIC_MOVZX, reg(ZYDIS_REGISTER_EAX),
            mem(reg(r11), reg(r10), 1, offsetof(Region, shared.curfew.contexts), 1));
    out_.op(ZYDIS_MNEMONIC_TEST, curfew_phase(), reg(ZYDIS_REGISTER_AL));
    out_.branch(ZYDIS_MNEMONIC_JNZ, counted_);
    out_.bind(counts);
  }

  // In a large program, each line of code that the stub runs through is a cache miss, and each jump
  // takes a place in the predictor. So where it can, this goes straight on into the function.
  void leave_if_place_is_marked() {
    const auto eax = reg(ZYDIS_REGISTER_EAX);
    Assembler::Label counts;
    out_.op(ZYDIS_MNEMONIC_CMP, curfew_phase(), imm(stub::Curfew::for_places));
    out_.branch(ZYDIS_MNEMONIC_JNZ, counts);
    branch_unless_small(counts);
    // stub::Curfew::place_of
    out_.mov(eax, mem(reg(rsp), 0, 4));
    out_.lea(eax, mem(reg(rsp), reg(rax), 1, Registers::pushed_by_call));
    out_.op(ZYDIS_MNEMONIC_AND, eax, imm(stub::Curfew::place_count - 1));
    out_.op(ZYDIS_MNEMONIC_CMP,
            mem(reg(r11), reg(rax), 1, offsetof(Region, shared.curfew.places), 1), imm(0));
    out_.branch(ZYDIS_MNEMONIC_JZ, counts, ZYDIS_BRANCH_WIDTH_8);
    if (signature_.pointer == 0 && !hook_.is_private && !signature_.nests) {
      enter_function();
    } else {
      if (hook_.swap && signature_.nests && !signature_.resizes())
        leave_if_small(out_, signature_, *hook_.swap);
      out_.branch(ZYDIS_MNEMONIC_JMP, counted_);
    }
    out_.bind(counts);
  }

  DisplacedCode enter_function() {
    DisplacedCode prologue;
    if (is_tracer()) {
      out_.mov(reg(rax), reg(rdi));
      out_.emit(ZYDIS_MNEMONIC_RET);
    } else if (hook_.swap) {
      out_.jump(hook_.swap->original);
    } else {
      prologue = displace(hook_.code, hook_.patch, jump_length, out_.here());
      out_.data(prologue.code);
    }
    return prologue;
  }

  // The pointer's byte in the table, by stub::TrackedBlocks::counter_of.
  x86::Operand look_up_pointer(std::uint64_t table) {
    const auto eax = reg(ZYDIS_REGISTER_EAX);
    out_.mov(reg(rax), argument(signature_.pointer));
    out_.op(ZYDIS_MNEMONIC_SHR, reg(rax), imm(stub::TrackedBlocks::fold));
    out_.op(ZYDIS_MNEMONIC_XOR, reg(rax), argument(signature_.pointer));
    out_.op(ZYDIS_MNEMONIC_SHR, eax, imm(4));
    out_.op(ZYDIS_MNEMONIC_AND, eax, imm(stub::TrackedBlocks::counter_count - 1));
    return mem(reg(r11), reg(rax), 1, table, 1);
  }

  void exchange(Direction direction, x86::Operand slot, Registers::Number number) {
    out_.mov(direction == Direction::save ? slot : reg(number),
             direction == Direction::save ? reg(number) : slot);
  }

  // They lie just below the return address, which is `depth` bytes above the stack pointer.
  void exchange_scratch(Direction direction, std::uint64_t depth) {
    std::uint64_t offset = depth - frame_size + offsetof(Call, scratch);
    for (const auto number : {rax, r10, r11})
      exchange(direction, frame(std::exchange(offset, offset + 8)), number);
  }

  void exchange_arguments(Direction direction) {
    for (std::size_t n = 0; n < Registers::arguments.size(); ++n) {
      exchange(direction, frame(offsetof(Call, arguments) + 8 * n), Registers::arguments.at(n));
    }
  }

  // Moves the stack pointer, and leaves the flags.
  void adjust_stack(std::uint64_t bytes) {
    if (bytes != 0) out_.lea(reg(rsp), mem(reg(rsp), bytes));
  }

  // A frame of the stub on the stack is how a nested hook knows that it is nested. The frame holds
  // any stack arguments, the lane's count of calls in flight, and the scratch registers.
  void call_from_here(Assembler::Label& without_frame) {
    const std::uint64_t arguments = hook_.is_private ? sizeof(Call::StackArguments) : 0;
    const std::uint64_t size = arguments + 40;
    if (hook_.is_private) {
      // The next page may be a guard.
      const auto eax = reg(ZYDIS_REGISTER_EAX);
      out_.mov(eax, reg(ZYDIS_REGISTER_ESP));
      out_.op(ZYDIS_MNEMONIC_AND, eax, imm(stub::page - 1));
      out_.op(ZYDIS_MNEMONIC_CMP, eax, imm(stub::page - arguments));
      out_.branch(ZYDIS_MNEMONIC_JNB, without_frame);
    }
    out_.mov(reg(r11), imm(stub_.region.value() + offsetof(Region, in_flight)));
    add_lane_offset(sizeof(stub::InFlight));
    out_.emit(ZYDIS_MNEMONIC_INC, {mem(reg(r11))}, ZYDIS_ATTRIB_HAS_LOCK);
    adjust_stack(-size);
    out_.mov(frame(arguments), reg(r11));
    for (std::uint64_t offset = 0; offset < arguments; offset += 8) {
      out_.mov(reg(rax), frame(size + 8 + offset));
      out_.mov(frame(offset), reg(rax));
    }
    if (hook_.is_private) exchange_scratch(Direction::restore, size);
    out_.branch(ZYDIS_MNEMONIC_CALL, original_);
    if (hook_.is_private) out_.mov(frame(0), reg(r11));
    out_.mov(reg(r11), frame(arguments));
    out_.emit(ZYDIS_MNEMONIC_DEC, {mem(reg(r11))}, ZYDIS_ATTRIB_HAS_LOCK);
    if (hook_.is_private) out_.mov(reg(r11), frame(0));
    adjust_stack(size);
    out_.emit(ZYDIS_MNEMONIC_RET);
  }

  void save_call() {
    adjust_stack(-frame_size);
    exchange_arguments(Direction::save);
    for (std::size_t n = 0; n < Registers::callee_saved.size(); ++n) {
      out_.mov(frame(offsetof(Call, callee_saved) + 8 * n), reg(Registers::callee_saved.at(n)));
    }
    out_.mov(frame(offsetof(Call, countdown)), reg(r11));
    out_.mov(frame(offsetof(Call, countdown_seen)), reg(r10));
    out_.lea(reg(rax), x86::at(stub_.island));
    out_.mov(frame(offsetof(Call, island)), reg(rax));
    std::uint64_t offset = offsetof(Call, hook);
    for (const std::uint64_t word : Call::Hook{signature_, index_}.words()) {
      out_.mov(reg(rax), imm(word));
      out_.mov(frame(std::exchange(offset, offset + sizeof word)), reg(rax));
    }
  }

  void call_slow_path(stub::Moment moment, std::uint64_t call_offset) {
    out_.lea(reg(rdi), frame(call_offset));
    out_.mov(reg(rsi), imm(stub_.region.value()));
    out_.mov(reg(ZYDIS_REGISTER_EDX), imm(raw(moment)));
    out_.branch(ZYDIS_MNEMONIC_CALL, stub_.slow_path);
  }

  void leave_for(Address destination) {
    adjust_stack(frame_size);
    out_.jump(destination);
  }

  void call_stand_in(const Hook::StandIn& stand_in) {
    Assembler::Label succeeded;
    if (stand_in.swaps_arguments) out_.op(ZYDIS_MNEMONIC_XCHG, reg(rdi), reg(rsi));
    out_.branch(ZYDIS_MNEMONIC_CALL, stand_in.entry);
    out_.op(ZYDIS_MNEMONIC_TEST, reg(rax), reg(rax));
    out_.branch(ZYDIS_MNEMONIC_JNZ, succeeded);
    call_slow_path(stub::Moment::after_stand_in_failed, 0);
    exchange_arguments(Direction::restore);
    leave_for(original_address_);
    out_.bind(succeeded);
  }

  void call_real_function() {
    if (hook_.is_private) exchange_scratch(Direction::restore, frame_size);
    out_.branch(ZYDIS_MNEMONIC_CALL, original_address_);
  }

  void enter_slow_path(Address go_on) {
    out_.bind(may_be_tracked_);
    out_.mov(reg(ZYDIS_REGISTER_R11D), imm(0));
    out_.bind(ran_out_);
    out_.op(ZYDIS_MNEMONIC_ADD, reg(r10), reg(rax));
    save_call();
    call_slow_path(hook_.moment_before(), 0);
    exchange_arguments(Direction::restore);
    Assembler::Label wants_result;
    out_.op(ZYDIS_MNEMONIC_TEST, reg(ZYDIS_REGISTER_AL), reg(ZYDIS_REGISTER_AL));
    out_.branch(ZYDIS_MNEMONIC_JNZ, wants_result, ZYDIS_BRANCH_WIDTH_8);
    leave_for(go_on);

    out_.bind(wants_result);
    if (hook_.stand_in) {
      call_stand_in(*hook_.stand_in);
    } else {
      call_real_function();
    }
    // The caller gets every register as the real function left it.
    constexpr std::array volatiles = {rdi, rsi, rdx, rcx, r8, r9, r10, r11};
    out_.mov(frame(offsetof(Call, result)), reg(rax));
    for (const auto number : volatiles) out_.emit(ZYDIS_MNEMONIC_PUSH, {reg(number)});
    call_slow_path(stub::Moment::after_call, 8 * volatiles.size());
    for (auto number = volatiles.rbegin(); number != volatiles.rend(); ++number) {
      out_.emit(ZYDIS_MNEMONIC_POP, {reg(*number)});
    }
    out_.mov(reg(rax), frame(offsetof(Call, result)));
    adjust_stack(frame_size);
    out_.emit(ZYDIS_MNEMONIC_RET);
  }

  const Hook& hook_;
  const Signature& signature_;
  std::uint8_t index_;
  const StubAddresses& stub_;
  x86::HookAssembler out_;
  Address original_address_;
  Assembler::Label original_;
  Assembler::Label counted_;
  Assembler::Label ran_out_;
  Assembler::Label may_be_tracked_;
};

}  // namespace

HookCode generate_hook_code(const Hook& hook, std::uint8_t index, const StubAddresses& stub,
                            Address at) {
  return HookWriter(hook, index, stub, at).write();
}

bool is_within_reach(Address from, Address to) {
  return x86::within_reach(from, to);
}

}  // namespace heapspy
