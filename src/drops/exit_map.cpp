#include "drops/exit_map.h"

#include <algorithm>

namespace heapspy {

using PointKind = ExitMap::Point::Kind;

std::vector<ExitMap::Scope> ExitMap::frames_of(std::span<const Address> stack) {
  std::vector<Scope> frames;
  std::optional<std::uint64_t> next_height = 0;
  for (std::size_t frame = 0; frame < stack.size(); ++frame) {
    const Address call = stack[frame];
    const auto rule = code_.target().unwinder.simple_rule_at(call);
    const bool is_fixed = next_height && rule && rule->kind == Rule::Kind::from_stack_pointer;
    const auto height = std::exchange(
        next_height, is_fixed ? std::optional(*next_height + rule->frame_end) : std::nullopt);
    // Healthy blocks are gone before this frame runs again, so it can only react to a drop.
    if (frame > 0 && free_paths_.are_all_inside(stack.subspan(frame))) break;
    const FlowGraph* const graph = code_.is_programs_own(call) ? code_.graph_at(call) : nullptr;
    const auto node = graph != nullptr ? graph->find(call) : std::nullopt;
    if (!node || (*graph)[*node].next.empty()) continue;
    const auto callers = stack.subspan(frame + 1);
    const Scope& scope = frames.emplace_back(Scope{.graph = graph,
                                                   .start = (*graph)[*node].next.front(),
                                                   .callers = {callers.begin(), callers.end()},
                                                   .frame = frame,
                                                   .allocating_call = node,
                                                   .height = height,
                                                   .received = {{Registers::result}}});
    // Without healthy blocks, only the functions that the pointer comes to can be judged.
    const BlockFlow flow = follow_block(*graph, scope.start, scope.received, {}, true);
    if (!has_contrast_ && flow.returned.empty() && flow.stored.empty() && frames.size() > 1) break;
  }
  return frames;
}

ExitMap::ExitMap(ProgramCode& code, const FollowedBlocks& blocks, const FreePaths& free_paths,
                 std::span<const std::vector<Address>> stacks, bool has_contrast)
    : code_(code), blocks_(blocks), free_paths_(free_paths), has_contrast_(has_contrast) {
  std::vector<Scope> frames;
  for (const std::vector<Address>& stack : stacks) {
    allocating_calls_.insert(stack.begin(), stack.end());
    std::ranges::move(frames_of(stack), std::back_inserter(frames));
  }
  std::ranges::stable_sort(frames, {}, &Scope::frame);
  for (Scope& frame : frames) add_scope(std::move(frame));
  if (scopes_.empty() || !has_contrast) return;
  for (const Address thrower : code_.throwers()) point_at(thrower, PointKind::thrower, 0);
}

void ExitMap::add_scope(Scope scope) {
  constexpr std::size_t most_scopes = 48;
  const auto is_same = [&](const Scope& other) {
    return other.graph == scope.graph && other.start == scope.start &&
           other.height == scope.height && other.frame == scope.frame &&
           (has_contrast_ ||
            (other.called_by == scope.called_by && other.received == scope.received));
  };
  if (scopes_.size() >= most_scopes || std::ranges::any_of(scopes_, is_same)) return;
  const std::size_t index = scopes_.size();
  const Scope& added = scopes_.emplace_back(std::move(scope));
  // The arrival shows where the frame gets the block. A wrapper's would be hit by the whole
  // program.
  if (!has_contrast_ && added.allocating_call) {
    add_exit(index, *added.allocating_call, added.start);
    points_.at(exits_.back().point).is_decisive |=
        !may_return_block(*added.graph, added.start, added.received);
  }
  add_losing_exits(index);
  visit(index, added.start);
}

void ExitMap::add_function(std::span<const Address> stack) {
  const FlowGraph* const graph = !stack.empty() && code_.is_programs_own(stack.front())
                                     ? code_.graph_at(stack.front())
                                     : nullptr;
  if (graph != nullptr && graph->entry)
    add_scope({.graph = graph,
               .start = *graph->entry,
               .callers = {stack.begin() + 1, stack.end()},
               .distance = 1});
}

void ExitMap::widen() {
  constexpr std::size_t most_frames = 5;
  is_wide_ = true;
  for (const FreePaths::Path& path : free_paths_.all()) {
    std::vector<Address> stack;
    for (const TailCalls::Frame& frame : path) {
      if (!stack.empty() || code_.is_programs_own(frame.address)) stack.push_back(frame.address);
    }
    for (std::size_t frame = 0; frame < std::min(stack.size(), most_frames); ++frame) {
      // From here on it is the allocating stack, whose frames are already known.
      if (allocating_calls_.contains(stack[frame])) break;
      add_function(std::span(stack).subspan(frame));
    }
  }
  add_calls();
}

ExitMap::Point& ExitMap::point_at(Address address, PointKind kind, std::size_t scope) {
  const auto [place, is_new] = points_.try_emplace(address, Point{kind, scope});
  if (is_new && kind != PointKind::thrower) {
    constexpr std::uint64_t least_bytes = 512;
    constexpr std::uint64_t most_bytes = 2048;
    place->second.is_near_tight_loop = scopes_[scope].graph->is_near_tight_loop(address);
    place->second.frame_bytes = static_cast<std::uint32_t>(
        std::clamp(code_.frame_size_at(address), least_bytes, most_bytes) & ~(word_size - 1));
  }
  return place->second;
}

void ExitMap::visit(std::size_t scope, NodeId node) {
  const FlowGraph& graph = *scopes_[scope].graph;
  const std::vector<NodeId> run = graph.straight_run(node);
  for (const NodeId id : run) {
    if (id == scopes_[scope].allocating_call || !scopes_[scope].executed.insert(id).second) return;
    has_new_code_ = true;
  }
  for (const NodeId next : graph[run.back()].next) {
    add_exit(scope, run.back(), next);
    // That exit may never be watched, and must not keep the code after it from being.
    if (points_.at(exits_[scopes_[scope].exits.at({run.back(), next})].point).is_near_tight_loop)
      visit(scope, next);
  }
}

// These do not wait until the code before them is known to run.
void ExitMap::add_losing_exits(std::size_t index) {
  constexpr std::size_t most_ahead = 24;
  Scope& scope = scopes_[index];
  const FlowGraph::Edges& obvious =
      scope.losing
          .emplace(
              LosingEdges::Subject{scope.graph, scope.start, scope.received,
                                   has_contrast_ ? free_paths_.calls_like_those_in(*scope.graph)
                                                 : FlowGraph::Nodes(),
                                   scope.next_turn()},
              callees_)
          .obvious();
  for (const auto& [edge, exit] : scope.exits) weigh(exits_[exit]);
  if (obvious.size() > most_ahead) return;
  for (const auto& [from, to] : obvious) add_exit(index, from, to);
}

void ExitMap::weigh(Exit& exit) {
  const Scope& scope = scopes_[exit.scope];
  if (exit.may_lose_block || !scope.losing || exit.from == scope.allocating_call) return;
  exit.may_lose_block =
      scope.losing->contains(exit.from, exit.to) ||
      (has_contrast_ && scope.frame && overwrites_unused_field(*scope.graph, exit.from, exit.to));
  points_.at(exit.point).is_decisive |= exit.may_lose_block;
}

void ExitMap::add_exit(std::size_t scope, NodeId from, NodeId to) {
  Scope& in = scopes_[scope];
  if (!in.exits.try_emplace({from, to}, exits_.size()).second) return;
  const FlowGraph& graph = *in.graph;
  const bool is_arrival = from == in.allocating_call;
  const bool has_own_code =
      is_arrival || (graph[to].previous.size() == 1 && to != graph.entry && !graph[to].is_made_up);
  const Address address = graph[has_own_code ? to : from].address;
  Point& point = point_at(address, has_own_code ? PointKind::own_code : PointKind::branch, scope);
  if (point.kind == PointKind::call) point.kind = PointKind::own_code;
  if (!has_own_code) point.kind = PointKind::branch;
  point.exits.push_back(exits_.size());
  // What was seen here before is of no use to the new exit.
  point.blocks_made = 0;
  point.hits = 0;
  exits_.push_back({.scope = scope,
                    .from = from,
                    .to = to,
                    .point = address,
                    .first_window = point.windows.size()});
  weigh(exits_.back());
}

void ExitMap::mark_suspects(double kept_share) {
  for (const Exit& suspect : exits_) {
    if (!suspect.is_taken || !match(suspect, kept_share)) continue;
    for (const auto& [edge, exit] : scopes_[suspect.scope].exits) {
      if (edge.first == suspect.from) points_.at(exits_[exit].point).is_beside_suspect = true;
    }
  }
}

void ExitMap::add_calls() {
  constexpr int farthest = 2;
  for (std::size_t index = 0; index < scopes_.size(); ++index) {
    const Scope& scope = scopes_[index];
    // Without healthy blocks, a callee is of use only if the caller is known to pass it the block.
    const FlowGraph::Nodes calls =
        has_contrast_ ? scope.executed
                      : callees_.disposals(*scope.graph, follow_block(*scope.graph, scope.start,
                                                                      scope.received, {}));
    for (const NodeId id : calls) {
      const FlowGraph::Node& node = (*scope.graph)[id];
      if (!node.is_call() || node.is_made_up || !scope.executed.contains(id) ||
          scope.distance >= farthest ||
          (points_.contains(node.address) && points_[node.address].call))
        continue;
      const Address callee = code_.destination_of(node.effect);
      if (callee && !code_.is_programs_own(callee)) continue;
      Point& point = point_at(node.address, PointKind::call, index);
      point.call = {index, id};
      point.blocks_made = 0;
      point.hits = 0;
    }
  }
}

std::optional<Ties::Match> ExitMap::match(const Exit& exit, double kept_share) const {
  return exit.ties.match(
      blocks_, std::span(points_.at(exit.point).windows).subspan(exit.first_window), kept_share);
}

std::vector<CodeLocation> ExitMap::stack_at(const Scope& scope, NodeId node) const {
  std::vector stack{(*scope.graph)[node].address};
  stack.insert(stack.end(), scope.callers.begin(), scope.callers.end());
  return code_.locate(stack);
}

DropEvidence::Exit ExitMap::describe(const Exit& exit, const DropEvidence::Support& support) const {
  constexpr std::size_t longest_path = 24;
  const FlowGraph& graph = *scopes_[exit.scope].graph;
  DropEvidence::Exit described{.stack = stack_at(scopes_[exit.scope], exit.from),
                               .support = support};
  if (exit.is_throw) described.kind = DropEvidence::Exit::Kind::thrown;
  for (const NodeId side : exit.is_throw ? std::vector<NodeId>() : graph[exit.from].next) {
    std::vector<CodeLocation>& path = side == exit.to ? described.path : described.other_path;
    for (const NodeId id : graph.straight_run(side)) {
      if (path.size() < longest_path) path.push_back(code_.locate(graph[id].address));
    }
  }
  return described;
}

HitFrame ExitMap::frame_of(const BreakpointHit& hit, const Scope& scope) const {
  const Registers& registers = hit.registers;
  const std::uint64_t size = scope.graph->has_frame_pointer ? registers.fp() - registers.sp()
                                                            : code_.frame_size_at(registers.pc());
  return {hit, *scope.graph, size, code_.target().process};
}

std::optional<FollowedBlocks::Id> ExitMap::newest_block(const Scope& scope, Address sp,
                                                        const Window& during) const {
  // Arguments are pushed for a call, and a function may have begun to restore its registers.
  constexpr std::uint64_t slack = 64;
  return blocks_.newest(sp, during, [&](const FollowedBlocks::Block& block) {
    if (!scope.frame) return true;
    if (!scope.height) return block.sp < sp + slack;
    return (block.sp + *scope.height + slack) - sp <= 2 * slack;
  });
}

void ExitMap::note(const BreakpointHit& hit, Seconds since) {
  const auto found = points_.find(hit.address);
  if (found == points_.end()) return;
  Point& point = found->second;
  ++point.hits;
  if (point.kind == PointKind::thrower) return note_throw(hit, since);
  if (point.call) note_call(point, hit);
  const std::optional<bool> is_taken = is_branch_taken(code_.bytes_at(hit.address), hit);
  for (const std::size_t index : std::vector(point.exits)) {
    Exit& exit = exits_[index];
    const Scope& scope = scopes_[exit.scope];
    const FlowGraph::Node& from = (*scope.graph)[exit.from];
    Ties::Circumstances known{.newest = newest_block(scope, hit.registers.sp(), {since, hit.time}),
                              .followed_for = hit.time - since};
    // A breakpoint on the branch itself sees every block that comes by.
    if (from.address == hit.address && scope.frame && known.newest > exit.latest_at_branch) {
      known.is_first_pass = blocks_[*known.newest].birth >= point.armed_at;
      exit.latest_at_branch = known.newest;
    }
    if (from.address != hit.address || (is_taken && exit.to == from.next.at(*is_taken ? 1 : 0)))
      note_exit(index, hit, std::move(known));
  }
  if (is_wide_ && std::exchange(has_new_code_, false)) add_calls();
}

void ExitMap::note_exit(std::size_t index, const BreakpointHit& hit, Ties::Circumstances known) {
  Exit& exit = exits_[index];
  const Scope& scope = scopes_[exit.scope];
  const auto newest = known.newest;
  if (newest && scope.frame) threads_[hit.thread] = blocks_[*newest].thread;
  exit.is_taken = true;
  const HitFrame frame = frame_of(hit, scope);
  known.is_in_use = [&](const WordPlace& place) {
    if (!exit.may_lose_block || !scope.losing) return false;
    const auto [use, is_new] = exit.places_in_use.try_emplace(place, false);
    if (is_new) use->second = scope.losing->loses_place(exit.from, exit.to, place);
    return use->second;
  };
  exit.ties.add(frame, known, blocks_);
  if (exit.from != scope.allocating_call) visit(exit.scope, exit.from);
  visit(exit.scope, exit.to);
  if (newest && scope.frame && (has_contrast_ || exit.from == scope.allocating_call))
    note_holders(exit.scope, frame, *newest);
}

// A callee may deliver the block through a pointer to its caller's variable.
void ExitMap::note_holders(std::size_t index, const HitFrame& frame, FollowedBlocks::Id block) {
  constexpr std::size_t most_holders = 4;
  Scope& scope = scopes_[index];
  const std::size_t known = scope.received.size();
  for (const auto& [place, word] : frame.words()) {
    if (place.offset && word == blocks_[block].address && scope.received.size() < most_holders &&
        blocks_[block].end >= frame.hit().time)
      scope.received.insert(place);
  }
  if (scope.received.size() > known) add_losing_exits(index);
}

void ExitMap::note_call(Point& point, const BreakpointHit& hit) {
  const auto [index, id] = point.call.value_or(Call{});
  const Scope& scope = scopes_[index];
  const Effect& call = (*scope.graph)[id].effect;
  const HitFrame frame = frame_of(hit, scope);
  const auto is_block = [&](Address pointer) {
    const auto block = blocks_.find(pointer, hit.time);
    return block && blocks_[*block].end >= hit.time &&
           hit.time - blocks_[*block].birth <= blocks_.horizon();
  };
  const auto has_block = [&](unsigned number) {
    return frame.leads_to(Address(hit.registers.values.at(number)), is_block);
  };
  if (std::ranges::none_of(Registers::arguments, has_block)) return;
  Address callee = code_.destination_of(call);
  if (!callee)
    callee = indirect_target(code_.bytes_at(hit.address), hit.registers, code_.target().process);
  const FlowGraph* const graph = code_.is_programs_own(callee) ? code_.graph_at(callee) : nullptr;
  if (graph == nullptr || !graph->entry) return;
  std::vector callers{hit.address};
  callers.insert(callers.end(), scope.callers.begin(), scope.callers.end());
  std::set<WordPlace> received;
  for (const unsigned number : Registers::arguments) {
    if (is_block(Address(hit.registers.values.at(number)))) received.insert({number});
  }
  add_scope({.graph = graph,
             .start = *graph->entry,
             .callers = std::move(callers),
             .distance = scope.distance + 1,
             .called_by = point.call,
             .received = std::move(received)});
}

// The exit is the call that is thrown out of, in the innermost frame that the block was made under.
void ExitMap::note_throw(const BreakpointHit& hit, Seconds since) {
  StackMemory stack(hit.registers.sp(), hit.stack);
  const Backtrace trace = code_.target().unwinder.unwind(hit.registers, stack);
  for (std::size_t depth = 1; depth < trace.depth; ++depth) {
    for (std::size_t index = 0; index < scopes_.size() && scopes_[index].frame; ++index) {
      const Scope& scope = scopes_[index];
      const auto call = scope.graph->find(trace.addresses.at(depth));
      if (!call || !scope.graph->reach(scope.start, {}).contains(*call)) continue;
      const auto newest = newest_block(scope, trace.stack_pointers.at(depth), {since, hit.time});
      if (!newest) continue;
      std::vector<std::size_t>& known = points_[hit.address].exits;
      auto place = std::ranges::find_if(known, [&](std::size_t each) {
        return exits_[each].scope == index && exits_[each].from == *call;
      });
      if (place == known.end()) {
        place = known.insert(place, exits_.size());
        exits_.push_back(
            {.scope = index, .from = *call, .to = *call, .is_throw = true, .point = hit.address});
      }
      const BreakpointHit bare{.time = hit.time};
      return exits_[*place].ties.add({bare, *scope.graph, 0, code_.target().process},
                                     {.newest = newest, .followed_for = hit.time - since}, blocks_);
    }
  }
}

}  // namespace heapspy
