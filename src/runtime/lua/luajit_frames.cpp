#include "runtime/lua/luajit_frames.h"

#include <utility>

namespace heapspy::lua {

std::uint64_t JitFrames::word_at(const JitPlace& place, Address slot) const {
  const auto pending = place.pending.find(slot);
  return pending != place.pending.end() ? pending->second.link
                                        : objects_.state().get<std::uint64_t>(slot);
}

Value JitFrames::value_at(const JitPlace& place, Address slot) const {
  const auto pending = place.pending.find(slot);
  return pending != place.pending.end()
             ? pending->second.value
             : objects_.value_of(objects_.state().get<std::uint64_t>(slot));
}

Address JitFrames::closure_of(const JitPlace& place, const Prototype& prototype) const {
  const Address closure = value_at(place, place.function_slot()).address;
  const auto its_own = objects_.prototype_of(closure);
  return its_own && its_own->address == prototype.address ? closure : Address();
}

JitFrames::Step JitFrames::step_out(JitPlace& place) const {
  // The low bits of a link. With the two lowest clear, it is the caller's pc.
  enum Kind : std::uint8_t { native = 1, continuation = 2, varargs = 3, protected_native = 5 };
  constexpr std::uint64_t slot = JitObjects::slot_size;
  const std::uint64_t link = word_at(place, place.link_slot());
  if (link % 4 == 0) {
    place.pc = Address(link);
    place.base = place.base - (2 + objects_.memory().byte(place.pc - instruction_size + 1)) * slot;
    return link != 0 ? Step::to_caller : Step::failed;
  }
  const Address base = std::exchange(place.base, place.base - link / slot * slot);
  if (place.base >= base) return Step::failed;
  if (link % slot == varargs) return Step::to_same_function;
  place.pc = {};
  if (link % slot == native || link % slot == protected_native) return Step::to_native_caller;
  if (link % slot != continuation) return Step::to_caller;  // The builtin pcall.
  constexpr std::uint64_t ffi_callback = 1;
  if (word_at(place, base - 4 * slot) == ffi_callback) return Step::to_native_caller;
  place.pc = Address(word_at(place, base - 3 * slot));
  return Step::to_caller;
}

// A trace may know a function only by its code, and a closure may have been collected since the
// sample.
std::optional<Call> JitFrames::call_at(const JitPlace& place) const {
  const Address closure = value_at(place, place.function_slot()).address;
  const auto own = objects_.prototype_of(closure);
  if (own && own->has_run(place.pc))
    return Call{*own, place.pc, closure, place.base, place.is_approximate};
  if (own && place.is_approximate && place.pending.empty())
    return Call{*own, {}, closure, place.base, true};
  const auto by_code = objects_.prototype_before(place.pc);
  if (!by_code) return std::nullopt;
  return Call{*by_code, place.pc, {}, place.base, place.is_approximate};
}

bool JitFrames::read_run(JitPlace& place, std::size_t most, std::vector<Call>& calls) const {
  Step step = Step::to_caller;
  for (std::size_t count = 0; count < most; ++count) {
    if (step == Step::to_caller &&
        value_at(place, place.function_slot()).kind != Value::Kind::builtin) {
      const std::optional<Call> call = call_at(place);
      if (!call) return false;
      // Some builtins are written in bytecode, and have no lines.
      if (call->prototype.first_line >= 0) {
        calls.push_back(*call);
        place.is_approximate = false;
      }
    }
    step = step_out(place);
    if (step == Step::failed || step == Step::to_native_caller) return step != Step::failed;
  }
  return false;
}

}  // namespace heapspy::lua
