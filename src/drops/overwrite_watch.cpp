#include "drops/overwrite_watch.h"

#include <algorithm>

#include "drops/block_flow.h"

namespace heapspy {
namespace {

std::vector<Address> stack_at(Address address, std::span<const Address> callers) {
  std::vector stack{address};
  stack.insert(stack.end(), callers.begin(), callers.end());
  return stack;
}

// If the instruction copies a register to a field.
std::optional<std::int64_t> field_offset(const FlowGraph& graph, FlowGraph::NodeId node) {
  const Effect& effect = graph[node].effect;
  return effect.source && effect.destination && !graph.is_on_stack(*effect.destination)
             ? effect.destination->offset
             : std::nullopt;
}

}  // namespace

OverwriteWatch::OverwriteWatch(ProgramCode& code, const FollowedBlocks& blocks,
                               DebugRegisters& registers, Focus& focus,
                               std::span<const std::vector<Address>> stacks, ExitSweep::Pace pace)
    : code_(code), blocks_(blocks), registers_(registers), focus_(focus), pace_(pace) {
  constexpr std::size_t most_frames = 6;
  for (const std::vector<Address>& stack : stacks) {
    bool is_returned = true;
    for (std::size_t frame = 0; frame < std::min(stack.size(), most_frames) && is_returned;
         ++frame) {
      const FlowGraph* const graph =
          code_.is_programs_own(stack[frame]) ? code_.graph_at(stack[frame]) : nullptr;
      const auto call = graph != nullptr ? graph->find(stack[frame]) : std::nullopt;
      if (!call || (*graph)[*call].next.empty()) continue;
      is_returned = false;
      add_assignments(std::span(stack).subspan(frame + 1), *graph, (*graph)[*call].next.front(),
                      {{Registers::result}}, 0, is_returned);
    }
  }
}

void OverwriteWatch::add_rivals(const ExitMap& map) {
  std::set<std::int64_t> offsets;
  for (const auto& [address, assignment] : assignments_) {
    if (const auto offset = field_offset(*assignment.graph, assignment.node))
      offsets.insert(*offset);
  }
  for (const ExitMap::Scope& scope : map.scopes()) {
    for (const FlowGraph::NodeId id : scope.executed) {
      const auto offset = field_offset(*scope.graph, id);
      if (offset && offsets.contains(*offset)) add(*scope.graph, id, scope.callers);
    }
  }
  is_done_ = false;
}

void OverwriteWatch::add(const FlowGraph& graph, FlowGraph::NodeId node,
                         std::span<const Address> callers) {
  constexpr std::size_t most_assignments = 48;
  const Address address = graph[node].address;
  if (assignments_.size() < most_assignments && !graph.is_near_tight_loop(address))
    assignments_.try_emplace(address, Assignment{&graph, node, stack_at(address, callers)});
}

void OverwriteWatch::add_assignments(std::span<const Address> callers, const FlowGraph& graph,
                                     FlowGraph::NodeId start, const std::set<WordPlace>& holders,
                                     int depth, bool& is_returned) {
  constexpr int deepest = 2;
  const BlockFlow flow = follow_block(graph, start, holders, {});
  // A function like memcpy gives back what it was given.
  if (depth == 0)
    is_returned = !flow.returned.empty() || (!flow.passed.empty() && flow.stored.empty());
  for (const FlowGraph::NodeId id : flow.assigned) {
    // A variable can be overwritten only in a loop. Before that, its register is the caller's.
    const bool is_of_use =
        flow.stored.contains(id) ||
        (!graph[id].next.empty() && graph.reach(graph[id].next.front(), {}).contains(id));
    if (is_of_use) add(graph, id, callers);
  }
  for (const auto& [call, arguments] : flow.arguments) {
    const Address callee = depth < deepest ? code_.destination_of(graph[call].effect) : Address();
    const FlowGraph* const inner = code_.is_programs_own(callee) ? code_.graph_at(callee) : nullptr;
    if (inner != nullptr && inner->entry)
      add_assignments(stack_at(graph[call].address, callers), *inner, *inner->entry, arguments,
                      depth + 1, is_returned);
  }
}

void OverwriteWatch::note(const ExaminedBlock& freed) {
  const std::uint64_t size = freed.size != 0 ? freed.size : freed.words.size();
  if (!armed_.empty() || has_turn_ended_)
    frees_.emplace_back(AddressRange{freed.address, freed.address + size}, freed.time);
}

// A field in a block that has been freed since is a new one. Such a free is known only if the stub
// had been asked about that block by then.
std::optional<FollowedBlocks::Id> OverwriteWatch::replace_in_field(Assignment& assignment,
                                                                   const BreakpointHit& hit,
                                                                   Address field) {
  const Effect& effect = assignment.effect();
  ++assignment.field_hits;
  const auto earlier = fields_.extract(field);
  const auto block =
      effect.source && !effect.source->offset
          ? blocks_.find(Address(hit.registers.values.at(effect.source->base)), hit.time)
          : std::nullopt;
  if (block && blocks_[*block].end >= hit.time) {
    fields_[field] = {*block, hit.time};
    assignment.has_stored_block = true;
  }
  const Address owner(effect.destination ? hit.registers.values.at(effect.destination->base) : 0);
  if (owner && focus_.ask_about_owner(owner)) owners_[owner] = registers_.now();
  if (!earlier) return std::nullopt;
  const Stored& before = earlier.mapped();
  const bool is_new = std::ranges::any_of(frees_, [&](const auto& free) {
    return free.first.contains(field) && free.second > before.time && free.second < hit.time;
  });
  const bool may_be_new = owner && owners_[owner] > before.time;
  return is_new || may_be_new ? std::nullopt : std::optional(before.block);
}

void OverwriteWatch::note(const BreakpointHit& hit) {
  constexpr std::uint64_t stack_reach = 1 << 20;
  const auto found = assignments_.find(hit.address);
  if (found == assignments_.end()) return;
  Assignment& assignment = found->second;
  ++assignment.hits;
  const std::optional<WordPlace>& place = assignment.effect().destination;
  const Address field = written_address(code_.bytes_at(hit.address), hit.registers);
  std::optional<FollowedBlocks::Id> old;
  if (field && field - hit.registers.sp() >= stack_reach) {
    old = replace_in_field(assignment, hit, field);
  } else if (place && (!place->offset || assignment.graph->is_on_stack(*place))) {
    const HitFrame frame(hit, *assignment.graph, hit.stack.size(), code_.target().process);
    const auto word = frame.words().find(*place);
    if (word != frame.words().end()) old = blocks_.find(word->second, hit.time);
  }
  assignment.ties.add(old ? std::optional<FollowedBlocks::Sighting>({*old, hit.time})
                          : std::nullopt);
}

bool OverwriteWatch::is_due(const Assignment& assignment) const {
  using enum Ties::Standing;
  constexpr int kept_to_look = 10;
  constexpr int kept_to_confirm = 80;
  constexpr std::uint32_t most_hits = 500;
  const Ties::Standing standing =
      assignment.ties.standing(blocks_, pace_.patience, convincing_blocks);
  return standing != enough && standing != refuted &&
         assignment.hits < most_hits * pace_.patience &&
         assignment.blocks_made <
             pace_.blocks_for(standing == promising ? kept_to_confirm : kept_to_look);
}

// One that is due, with the others that store to the same field.
std::vector<Address> OverwriteWatch::next_turn() const {
  std::vector<Address> turn;
  const auto add = [&](Address address) {
    if (turn.size() < DebugRegisters::most_armed && std::ranges::count(turn, address) == 0)
      turn.push_back(address);
  };
  for (const auto& [address, assignment] : assignments_) {
    if (!is_due(assignment)) continue;
    add(address);
    for (const auto& [other_address, other] : assignments_) {
      const auto offset_of = [](const Assignment& each) {
        return each.effect().destination.value_or(WordPlace{}).offset;
      };
      if (assignment.field_hits > 0 && other.has_stored_block &&
          offset_of(other) == offset_of(assignment))
        add(other_address);
    }
  }
  return turn;
}

void OverwriteWatch::step(const Window& followed, Seconds credit) {
  // By now, the blocks and frees of the last turn have all been delivered.
  if (std::exchange(has_turn_ended_, false)) {
    for (const BreakpointHit& hit : std::exchange(hits_, {})) note(hit);
    fields_.clear();
    frees_.clear();
  }
  std::ranges::move(registers_.take_hits(), std::back_inserter(hits_));
  if (!armed_.empty()) {
    Seconds end = followed.end;
    for (const Address address : armed_)
      end = std::min(end, registers_.spent_at(address).value_or(end));
    if (credit > Seconds::zero() && end == followed.end &&
        end - armed_at_ < pace_.between_kept * 8 + blocks_.horizon())
      return;
    registers_.disarm_all();
    std::erase_if(hits_,
                  [&](const BreakpointHit& hit) { return hit.time > end || hit.time < armed_at_; });
    for (const Address address : std::exchange(armed_, {})) {
      Assignment& assignment = assignments_.at(address);
      if (end <= armed_at_) continue;
      // The first turn has only told the stub which owners to report.
      if (std::exchange(assignment.is_new, false)) continue;
      assignment.blocks_made += blocks_.made_in(armed_at_, end);
      assignment.windows.push_back({.start = armed_at_, .end = end, .needs_birth = true});
    }
    has_turn_ended_ = true;
    return;
  }
  // A turn shows only the blocks that are both assigned and overwritten in it, so it is made long.
  if (credit < pace_.most_credit / 2) return;
  const auto hits = static_cast<std::uint32_t>(
      std::clamp(credit / registers_.cost_of_hit() / registers_.busy_threads(), 4.0, 128.0));
  for (const Address address : next_turn()) {
    const Assignment& assignment = assignments_.at(address);
    const std::optional<WordPlace>& place = assignment.effect().destination;
    if (registers_.arm(
            {address, 0, hits, place && assignment.graph->is_on_stack(*place) ? 512U : 0U}))
      armed_.push_back(address);
  }
  armed_at_ = registers_.now();
  is_done_ = armed_.empty();
}

std::optional<DropEvidence::Exit> OverwriteWatch::choose() const {
  const double kept_share = blocks_.kept_share();
  std::optional<DropEvidence::Exit> best;
  for (const auto& [address, assignment] : assignments_) {
    const auto match = assignment.ties.match(blocks_, assignment.windows, kept_share);
    if (match && (!best || match->support.share > best->support.share))
      best = {.kind = DropEvidence::Exit::Kind::overwrite,
              .stack = code_.locate(assignment.stack),
              .support = match->support};
  }
  return best;
}

}  // namespace heapspy
