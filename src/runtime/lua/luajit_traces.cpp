#include "runtime/lua/luajit_traces.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

namespace heapspy::lua {
namespace {

using Kind = JitAllocation::Kind;

struct TraceSnapshot {
  std::uint32_t first_entry;
  std::uint16_t first_instruction;
  std::uint16_t code_offset;
  std::uint8_t slot_count, top_slot, entry_count, exits;
};

JitPlace shifted(const JitPlace& place, std::uint64_t bytes) {
  JitPlace moved{place.base + bytes, place.pc, place.is_approximate};
  for (const auto& [slot, pending] : place.pending) moved.pending[slot + bytes] = pending;
  return moved;
}

Kind kind_of(const CallInstruction& call, const JitHelpers& helpers,
             std::span<const JitAllocation> candidates) {
  if (call.target == helpers.copy_table) return Kind::copied_table;
  if (call.target == helpers.new_key) return Kind::new_key;
  const bool has_table_sizes = std::ranges::any_of(candidates, [&](const JitAllocation& each) {
    return each.kind == Kind::new_table && each.table_sizes == call.second_argument;
  });
  return has_table_sizes ? Kind::new_table : Kind::other;
}

// Matches the calls in a stretch of machine code to the instructions that it was made from.
// The compiler drops some allocations, so the match is certain only where the numbers leave no
// choice.
std::optional<JitPlace> match(std::span<const CallInstruction> calls, Address return_address,
                              const JitHelpers& helpers, std::span<const JitAllocation> all,
                              const std::function<int(const JitPlace&)>& line_of) {
  const auto call = std::ranges::find(calls, return_address, &CallInstruction::return_address);
  if (call == calls.end()) return std::nullopt;
  const Kind kind = kind_of(*call, helpers, all);
  std::vector<const JitPlace*> candidates;
  const auto gather = [&](Kind wanted) {
    for (const JitAllocation& each : all) {
      if (each.kind == wanted &&
          (wanted != Kind::new_table || each.table_sizes == call->second_argument))
        candidates.push_back(&each.place);
    }
  };
  gather(kind);
  // A builtin such as table.insert may add a key too.
  if (candidates.empty() && kind == Kind::new_key) gather(Kind::other);
  const bool has_unknown_calls =
      std::ranges::count(all, Kind::unknown_call, &JitAllocation::kind) > 0;
  const bool is_a_guess = candidates.empty();
  if (is_a_guess) gather(Kind::unknown_call);
  if (candidates.empty()) return std::nullopt;

  const auto is_alike = [&](const CallInstruction& other) {
    return other.target == call->target &&
           (kind != Kind::new_table || other.second_argument == call->second_argument);
  };
  const std::size_t alike = std::ranges::count_if(calls, is_alike);
  const bool pairs_off = alike == candidates.size() && (kind != Kind::other || !has_unknown_calls);
  const std::size_t turn = pairs_off ? std::count_if(calls.begin(), call, is_alike)
                                     : (call - calls.begin()) * candidates.size() / calls.size();
  JitPlace place = *candidates.at(turn);
  const bool is_one_line = std::ranges::all_of(candidates, [&](const JitPlace* other) {
    return other->base == place.base && line_of(*other) == line_of(place);
  });
  place.is_approximate = is_a_guess || (!pairs_off && (has_unknown_calls || !is_one_line));
  return place;
}

}  // namespace

std::optional<JitTraces::Header> JitTraces::find_trace(Address vm, Address return_address) {
  constexpr std::uint64_t state = 184;
  constexpr std::uint64_t search_start = 1000;
  constexpr std::uint64_t search_end = 1400;
  // While a trace has called the collector, the state is not its number.
  const std::int32_t running = objects_.state().get<std::int32_t>(vm + state);
  const auto look_in = [&](std::uint64_t list, std::uint64_t number) -> std::optional<Header> {
    const auto trace =
        memory_.get<Header>(memory_.pointer(memory_.pointer(vm + list) + number * sizeof(Address)));
    return trace.holds(return_address) && trace.number == number ? std::optional(trace)
                                                                 : std::nullopt;
  };
  for (std::uint64_t list = search_start; trace_list_ == 0 && running > 0 && list < search_end;
       list += sizeof(Address)) {
    if (look_in(list, running)) trace_list_ = list;
  }
  if (trace_list_ == 0) return std::nullopt;
  if (running > 0) return look_in(trace_list_, running);
  constexpr std::uint64_t most_searched = 256;
  for (std::uint64_t number = 1; number < most_searched; ++number) {
    if (auto trace = look_in(trace_list_, number)) return trace;
  }
  return std::nullopt;
}

// The VM keeps it just after the running thread, at a place that depends on the release.
Address JitTraces::base_of(Address vm, Address thread) const {
  for (Address field = vm + 368; field < vm + 400; field = field + sizeof(Address)) {
    if (objects_.state().pointer(field) == thread)
      return objects_.state().pointer(field + sizeof(Address));
  }
  return {};
}

std::optional<JitPlace> JitTraces::place_of(Address thread, Address return_address,
                                            const JitHelpers& helpers) {
  constexpr std::size_t most_known = 4096;
  const Address vm = objects_.vm_of(thread);
  const std::optional<Header> trace = find_trace(vm, return_address);
  const Address base = base_of(vm, thread);
  if (!trace || !base) return std::nullopt;

  // After a flush, another trace may lie at the same address.
  const std::uint64_t fingerprint =
      absl::HashOf(trace->instructions, trace->snapshots, trace->entries, trace->start_pc,
                   trace->code, trace->code_size, trace->instruction_count);
  if (known_.size() > most_known) known_.clear();
  Known& known = known_[return_address];
  if (known.fingerprint != fingerprint) {
    const auto place = work_out(*trace, base, return_address, helpers);
    if (!place) return std::nullopt;
    known = {fingerprint, shifted(*place, -base.value())};
  }
  return shifted(known.place, base.value());
}

std::optional<JitPlace> JitTraces::work_out(const Header& trace, Address base,
                                            Address return_address,
                                            const JitHelpers& helpers) const {
  constexpr std::uint64_t slot_size = JitObjects::slot_size;
  TraceSnapshot snapshot{};
  std::uint64_t end = trace.code_size;
  Address end_pc;
  // A snapshot's entries are followed by its pc and its base.
  const auto last_word_of = [&](const TraceSnapshot& which) {
    return memory_.get<std::uint64_t>(trace.entries + (which.first_entry + which.entry_count) *
                                                          sizeof(std::uint32_t));
  };
  for (std::uint64_t number = 0; number < trace.snapshot_count; ++number) {
    const auto next = memory_.get<TraceSnapshot>(trace.snapshots + number * sizeof(TraceSnapshot));
    if (next.code_offset < snapshot.code_offset || next.code_offset > trace.code_size)
      return std::nullopt;
    if (next.code_offset >= return_address - trace.code) {
      end = next.code_offset;
      end_pc = Address(last_word_of(next) >> 8);
      break;
    }
    snapshot = next;
  }

  // Each entry gives a slot and the instruction whose result belongs there.
  const Address entries = trace.entries + snapshot.first_entry * sizeof(std::uint32_t);
  const std::uint64_t last = last_word_of(snapshot);
  JitPlace place{.base = base + (last & 0xff) * slot_size, .pc = Address(last >> 8)};
  for (std::uint64_t number = 0; number < snapshot.entry_count; ++number) {
    constexpr std::uint32_t is_unchanged = 0x40000;
    constexpr std::uint32_t first_variable = 0x8000;
    constexpr std::uint8_t object_constant = 24;
    constexpr std::uint8_t number_constant = 28;
    const auto entry = memory_.get<std::uint32_t>(entries + number * sizeof(std::uint32_t));
    if ((entry & is_unchanged) != 0) continue;
    JitPlace::Pending& pending = place.pending[base + (entry >> 24) * slot_size - 2 * slot_size];
    const Address instruction = trace.instructions + (entry & 0xffff) * 8ULL;
    const std::uint8_t operation =
        (entry & first_variable) == 0 ? memory_.byte(instruction + 5) : 0;
    if (operation == object_constant)
      pending.value = objects_.object_at(memory_.pointer(instruction + 8));
    if (operation == number_constant) pending.link = memory_.get<std::uint64_t>(instruction + 8);
  }

  const Address start = trace.code + snapshot.code_offset;
  const auto line_of = [this](const JitPlace& each) {
    const auto prototype = objects_.prototype_before(each.pc);
    return prototype ? objects_.line_at(*prototype, prototype->index_before(each.pc)) : 0;
  };
  const auto calls = find_calls(memory_.read_bytes(start, end - snapshot.code_offset), start);
  const auto try_for = [&](Address goal) {
    return match(calls, return_address, helpers, replay_bytecode(place, objects_, goal), line_of);
  };
  // Neither a comparison of constants nor a store that no check follows leaves a snapshot.
  auto on_way_to_next = end_pc ? try_for(end_pc) : std::nullopt;
  if (on_way_to_next && !on_way_to_next->is_approximate) return on_way_to_next;
  if (auto near = try_for({})) {
    near->is_approximate |= on_way_to_next.has_value();
    return near;
  }
  place.pc = place.pc + instruction_size;
  place.is_approximate = true;
  return place;
}

}  // namespace heapspy::lua
