#include "holders/inference.h"

#include <algorithm>

#include "holders/collections.h"
#include "types/allocation_type.h"
#include "types/relations.h"

namespace heapspy {
namespace {

// Beside a group so many times larger, guesses at the same blocks are taken to be stale.
constexpr std::uint64_t far_fewer = 16;

}  // namespace

Inference::Inference(const ProcessImage& image, const Heap& heap, ProgramTypes& types,
                     HeapGraph& graph, TypedWalk& walk, const ScanProgress& progress)
    : image_(image),
      index_(heap.index),
      types_(types),
      graph_(graph),
      walk_(walk),
      progress_(progress),
      fit_(image, heap.index, graph, types),
      vote_(heap.index, graph, types, fit_),
      group_of_(heap.index.size()) {}

void Inference::check_in() {
  if (++steps_ % (1 << 10) == 0)
    progress_("inferring types", std::min(1.0, steps_ / (3.0 * index_.size())));
}

void Inference::settle_disputes() {
  for (walk_.drain(); !walk_.disputes.empty(); walk_.drain()) {
    for (const TypedWalk::Dispute& dispute : std::exchange(walk_.disputes, {})) settle(dispute);
  }
}

// One of the two pointers dangles, unless C's way of deriving a structure explains both. Where the
// contents favour neither type, a block that has just been put right is the better witness.
void Inference::settle(const TypedWalk::Dispute& dispute) {
  constexpr double ruled_out = -100;
  check_in();
  const Type* const first = graph_.kind_of(dispute.cell).type;
  const Type& second = *dispute.type;
  Hold hold = Hold::raw;
  if (first != nullptr && !is_same(*first, second) && !embeds(*first, second, 0) &&
      graph_[dispute.cell].claim == Claim::fitting) {
    fit_.forget();
    const TypeFit::Sample block = fit_.read(index_.contents(dispute.cell, dispute.address));
    const auto score = [&](const Type& type) {
      return fit_.score(type, {&block, 1}, TypeFit::Depth::shape).value_or(ruled_out);
    };
    const double lead = score(second) - score(*first);
    const bool is_derived = embeds(second, *first, 0);
    if (is_derived || lead >= 1 || (lead >= 0 && overruled_.contains(dispute.from))) {
      if (!is_derived) overruled_[dispute.cell] = graph_.edge_count();
      walk_.retype(dispute);
    } else if (lead <= -1) {
      hold = Hold::stray;
    }
  }
  graph_.add_edge(dispute.from, dispute.cell, dispute.route, hold, {dispute.from_offset, 0});
  graph_[dispute.cell].is_rooted |= graph_[dispute.from].is_rooted;
}

// What only a wrong type led to has no pointer left, and is open to guesses again.
void Inference::weaken_overruled() {
  if (overruled_.empty()) return;
  for (Node node = 0; node < graph_.size(); ++node) {
    graph_.change_edges(node, [&](HeapGraph::Edge& edge) {
      if (graph_[edge.to].claim != Claim::upheld || edge.hold != Hold::raw) return;
      const auto found = overruled_.find(edge.to);
      if (found != overruled_.end() && graph_.number_of(edge) < found->second)
        edge.hold = Hold::stray;
    });
  }
  overruled_ = {};
  graph_.recount_holds();
  for (Node cell = 0; cell < index_.size(); ++cell) graph_[cell].is_rooted &= graph_[cell].is_held;
}

// A list comes one block at a time. It is followed to its end first, so that all that its blocks
// carry can vote together.
void Inference::vote() {
  follow_links();
  for (auto groups = open_.take_waiting(false); !groups.empty();
       groups = open_.take_waiting(false)) {
    for (const Group group : groups) {
      while (open_.is_waiting(group)) {
        vote_on(group);
        follow_links();
      }
    }
  }
  check_texts();
  weaken_overruled();
}

void Inference::follow_links() {
  settle_disputes();
  for (auto groups = open_.take_waiting(true); !groups.empty(); groups = open_.take_waiting(true)) {
    for (const Group group : groups) {
      while (open_.is_waiting(group)) vote_on(group);
    }
    settle_disputes();
  }
}

// A group keeps its verdict, until a batch comes that is large or has many more voters.
void Inference::vote_on(Group group) {
  const OpenPointer pointer = open_[group];
  std::vector<Target> targets = open_.take_targets(group);
  if (!std::ranges::is_sorted(targets, {}, &Target::cell))
    std::ranges::sort(targets, {}, &Target::cell);
  std::erase_if(targets, [&](const Target& target) {
    Group& first = group_of_[target.cell];
    if (first != Group::none && far_fewer * open_.count(first) <= open_.count(group)) first = group;
    const bool is_typed = graph_.has_type(target.cell) || graph_[target.cell].claim > Claim::loose;
    if (is_typed) walk_.add_inner_object(pointer, target);
    return is_typed;
  });
  if (targets.empty()) return;
  verdicts_.resize(open_.size());
  TypeVote::Verdict& verdict = verdicts_[raw(group)];
  if (targets.size() >= std::min(TypeVote::most_voters, 2 * verdict.voters)) {
    const std::optional<Group> usual = open_.usual_size_of(group);
    verdict = usual && verdicts_[raw(*usual)].type != nullptr ? verdicts_[raw(*usual)]
                                                              : vote_.decide(pointer, targets);
    // What a few blocks could not decide, these may.
    if (verdict.type != nullptr && pointer.link() == nullptr && to_pass_.contains(group) &&
        to_pass_[group].size() < TypeVote::most_voters) {
      for (const Node cell : to_pass_[group])
        targets.push_back({index_.contents(cell).start, cell});
    }
  }
  for (const Target& target : targets) {
    if (verdict.shortest_text > 0 && verdict.type == nullptr) {
      texts_.emplace_back(target, group);
    } else {
      carry_out(group, target);
    }
  }
}

void Inference::carry_out(Group group, const Target& target) {
  check_in();
  if (graph_.has_type(target.cell)) return;
  const TypeVote::Verdict& verdict = verdicts_[raw(group)];
  if (!apply(verdict, open_[group], target)) fall_back(verdict, open_[group], target);
  if (group_of_[target.cell] != Group::none) return;
  group_of_[target.cell] = group;
  if (!graph_.has_type(target.cell)) to_pass_[group].push_back(target.cell);
}

// Text leads nowhere, so that of all groups can wait to be read in one sweep.
void Inference::check_texts() {
  std::ranges::stable_sort(texts_, {}, [](const auto& each) { return each.first.cell; });
  for (const auto& [target, group] : std::exchange(texts_, {})) carry_out(group, target);
  follow_links();
}

// Reading a page that was never written would have the kernel give the process one.
TypeFit::Sample Inference::look_at(const Target& target, std::uint64_t most) {
  const std::uint64_t room = index_.contents(target.cell, target.start).size();
  std::uint64_t size = std::min({room, most, TypeFit::most_examined});
  if (!written_.contains(target.start))
    written_ = {target.start, image_.occupied.end_of_run(target.start)};
  size = std::min(size, written_.end - target.start);
  return {target.start, room, size > 0 ? walk_.view(target.start, size) : ByteView()};
}

// Each block is checked before it takes its group's type.
bool Inference::apply(const TypeVote::Verdict& verdict, const OpenPointer& pointer,
                      const Target& target) {
  if (verdict.shortest_text > 0 &&
      filling_text(look_at(target, UINT64_MAX), pointer.offset) >= verdict.shortest_text) {
    graph_[target.cell].kind = walk_.graph_types().text_kind();
    graph_[target.cell].claim = Claim::number;
    graph_[target.cell].is_inferred = true;
    return true;
  }
  if (verdict.type == nullptr) return false;
  const TypeFit::Sample block = look_at(target, verdict.type->size);
  if (!has_room_for(*verdict.type, block.room) ||
      !fit_.score(*verdict.type, {&block, 1}, TypeFit::Depth::check))
    return false;
  graph_.change_edges(target.cell, [&](HeapGraph::Edge& edge) {
    if (edge.hold != Hold::guessed) return;
    edge.hold = Hold::stray;
    has_weakened_ = true;
  });
  walk_.adopt(*verdict.type, pointer, target);
  return true;
}

// Where no structure has the declared type inside it, the block is an array of that, has it as a
// header, or is a pool.
void Inference::fall_back(const TypeVote::Verdict& verdict, const OpenPointer& pointer,
                          const Target& target) {
  if (pointer.target == nullptr) return;
  const Type& declared = *pointer.target;
  const bool may_be_other = verdict.is_tied || verdict.type != nullptr;
  const bool is_link = links_to_itself(declared);
  const bool is_whole =
      is_made_for(declared.size, index_.contents(target.cell, target.start).size());
  // Without pointers, anything passes for an array.
  if (pointer.offset == 0 && !is_whole && (declared.has_pointers || !may_be_other) &&
      walk_.walk_as_array(pointer, target))
    return;
  const bool is_embedded = is_link && (may_be_other || (is_bare_link(declared) && !is_whole));
  if (pointer.offset > 0 || is_embedded || !walk_.walk_as_header(pointer, target))
    return walk_.add_inner_object(pointer, target);
  if (may_be_other) return;
  HeapGraph::Facts& facts = graph_[target.cell];
  facts.kind = walk_.graph_types().kind(declared);
  facts.is_inferred = pointer.is_inferred || !is_whole;
  facts.claim = is_whole ? Claim::fitting : Claim::number;
}

// No field points to them, so they are grouped by which of their words point to other lost blocks.
void Inference::vote_on_lost(std::span<const SampledCell> samples) {
  constexpr std::size_t most_tried = 1 << 14;
  constexpr std::uint64_t most_words = 32;
  const auto open = [&](Node cell) {
    if (!is_lost(index_.state(cell)) || graph_[cell].claim != Claim::none) return false;
    const AddressRange contents = index_.contents(cell);
    const ByteView bytes =
        walk_.view(contents.start, std::min(contents.size(), most_words * word_size));
    std::uint64_t words = 0;
    for (std::size_t word = 0; word < bytes.size() / word_size; ++word) {
      const auto other = index_.block_at(Address(MemoryWindow::word_at(bytes, word * word_size)));
      if (other && is_lost(index_.state(*other))) words |= 1ULL << word;
    }
    if (words != 0)
      open_.add({.from_offset = words, .is_inferred = true}, {contents.start, cell},
                contents.size());
    check_in();
    return true;
  };
  std::size_t tried = 0;
  for (Node cell = 0; cell < index_.size() && tried < most_tried; ++cell)
    tried += open(cell) ? 1 : 0;
  for (const SampledCell& sample : samples) open(sample.cell);
  vote();
}

bool Inference::is_new(Node node) const {
  return graph_.is_cell(node) && group_of_[node] == Group::none && !graph_.has_type(node);
}

// Many pointers in one block are taken for an array's, and a long array's are a group by
// themselves.
void Inference::open_guesses(Node node, OpenPointer::Source source, const Type* context) {
  constexpr std::size_t most_fields = 16;
  constexpr std::size_t long_array = 256;
  std::size_t guesses = 0;
  graph_.for_each_edge(
      node, [&](const HeapGraph::Edge& edge) { guesses += edge.hold <= Hold::guessed ? 1 : 0; });
  if (guesses >= long_array) source = node;
  const bool has_fields = guesses <= most_fields && !graph_.kind_of(node).is_storage;
  graph_.for_each_edge(node, [&](const HeapGraph::Edge& edge) {
    if (edge.hold > Hold::guessed) return;
    const Group first = group_of_[edge.to];
    const bool was_stale =
        first != Group::none && guesses >= long_array && far_fewer * open_.count(first) <= guesses;
    if (!is_new(edge.to) && !was_stale) return;
    const Type* nearest = context;
    for (Route route = edge.route; context == nullptr && route != Route::none;
         route = graph_.step(route).before) {
      const Type* const declared = graph_.step(route).declared;
      if (declared != nullptr && declared->is_generic && !declared->is_standard) nearest = declared;
    }
    const AddressRange contents = index_.contents(edge.to);
    open_.add({.source = source,
               .from_offset = has_fields ? edge.from_offset : 0U,
               .context = nearest,
               .offset = edge.to_offset,
               .is_inferred = true},
              {contents.start, edge.to}, contents.size());
    check_in();
  });
}

// Their words make new groups, which keep the container's arguments. A link leads to more of this
// group. A long chain that leads to nothing else need not be followed to its end.
void Inference::pass_through(Group group, std::vector<Node> cells) {
  constexpr std::size_t longest_bare_chain = 4096;
  const std::size_t offset = open_[group].offset;
  std::size_t bare = 0;
  for (std::size_t index = 0;
       index < cells.size() && (bare < longest_bare_chain || wants_whole_groups_); ++index) {
    const Node cell = cells[index];
    if (graph_.has_type(cell)) continue;
    const std::size_t known = cells.size();
    bool has_more = false;
    graph_.for_each_edge(cell, [&](const HeapGraph::Edge& edge) {
      if (edge.hold > Hold::guessed || !is_new(edge.to)) return;
      if (edge.to_offset != offset || !are_alike(graph_, cell, edge) || !next_by(graph_, edge)) {
        has_more = true;
        return;
      }
      group_of_[edge.to] = group;
      cells.push_back(edge.to);
    });
    bare = has_more ? 0 : bare + (cells.size() > known ? 1 : 0);
    if (has_more) open_guesses(cell, group, open_[group].context);
    check_in();
  }
}

void Inference::finish_passing() {
  constexpr int most_rounds = 12;
  vote();
  for (int round = 0; round < most_rounds && !to_pass_.empty() && !vote_.is_spent();
       ++round, vote()) {
    for (auto& [group, cells] : std::exchange(to_pass_, {})) pass_through(group, std::move(cells));
  }
}

void Inference::vote_past_untyped(std::span<const SampledCell> samples, SiteStacks stacks) {
  wants_whole_groups_ = !samples.empty();
  for (const auto& [cell, context] : std::map(open_.contexts.begin(), open_.contexts.end()))
    open_guesses(cell, source_of(graph_, cell), context);
  finish_passing();
  // Pools, and words that are declared as no pointers, say the least.
  for (Node node = 0; node < graph_.size(); ++node) {
    if (graph_[node].first_edge != absent &&
        (!graph_.is_cell(node) || graph_.has_type(node) ? !open_.contexts.contains(node)
                                                        : is_new(node) && graph_[node].is_rooted))

      open_guesses(node, source_of(graph_, node), nullptr);
  }
  finish_passing();
  spread_sites(samples, stacks);
  weaken_stale();
  if (has_weakened_) graph_.recount_holds();
}

// Where one array or field points to a large group, a few guesses at it from some other block are
// left over from earlier use, as in a table's empty slots.
void Inference::weaken_stale() {
  constexpr std::uint64_t large = 64;
  absl::flat_hash_map<std::pair<OpenPointer::Source, Group>, std::vector<HeapGraph::Edge*>> others;
  for (Node cell = 0; cell < index_.size(); ++cell) {
    const OpenPointer::Source source = group_of_[cell] != Group::none && !graph_.has_type(cell)
                                           ? group_of_[cell]
                                           : source_of(graph_, cell);
    graph_.change_edges(cell, [&](HeapGraph::Edge& edge) {
      const Group group = edge.hold == Hold::guessed ? group_of_[edge.to] : Group::none;
      if (group == Group::none || group == group_of_[cell] || open_.count(group) < large ||
          open_[group].source == source || open_[group].source == OpenPointer::Source(cell) ||
          are_alike(graph_, cell, edge))
        return;
      others[{source, group}].push_back(&edge);
    });
    check_in();
  }
  for (const auto& [key, edges] : others) {
    if (far_fewer * edges.size() > open_.count(key.second)) continue;
    for (HeapGraph::Edge* const edge : edges) edge->hold = Hold::stray;
    has_weakened_ = true;
  }
}

// A sampled block's type goes to its group, never to all of its size. Most of the group's samples
// have to agree, and the contents to pass.
void Inference::spread_sites(std::span<const SampledCell> samples, SiteStacks stacks) {
  constexpr std::size_t most_for_each_site = 64;
  std::map<std::uint32_t, std::pair<std::size_t, std::vector<AllocationType>>> sites;
  std::map<Group, std::map<std::string_view, std::pair<const Type*, std::size_t>>> votes;
  for (const auto [sample, cell] : samples) {
    if (group_of_[cell] == Group::none || graph_.has_type(cell) || sample->site >= stacks.size())
      continue;
    auto& [count, types] = sites[sample->site];
    if (count == 0) types = find_allocation_types(types_, stacks[sample->site]);
    if (++count > most_for_each_site) continue;
    check_in();
    const TypeFit::Sample block = look_at({index_.contents(cell).start, cell}, UINT64_MAX);
    const auto made =
        std::ranges::find_if(types, [&, size = sample->size](const AllocationType& each) {
          const Type& type = *each.type;
          return type.kind == Type::Kind::record && !type.has_vtable &&
                 (type.size == size || flexible_member(type, size) != nullptr) &&
                 fit_.score(type, {&block, 1}, TypeFit::Depth::check);
        });
    const Type* const type = made != types.end() ? made->type : nullptr;
    auto& vote = votes[group_of_[cell]][type != nullptr ? std::string_view(type->name) : ""];
    vote = {type, vote.second + 1};
  }
  std::map<Group, const Type*> winners;
  for (const auto& [group, by_type] : votes) {
    std::size_t all = 0;
    for (const auto& [name, vote] : by_type) all += vote.second;
    for (const auto& [name, vote] : by_type) {
      if (vote.first != nullptr && 10 * vote.second >= 9 * all) winners[group] = vote.first;
    }
  }
  if (winners.empty()) return;
  index_.for_each([&](Node cell, AddressRange contents) {
    const auto winner = graph_.has_type(cell) ? winners.end() : winners.find(group_of_[cell]);
    if (winner != winners.end())
      apply({winner->second}, {.is_inferred = true}, {contents.start, cell});
  });
  finish_passing();
}

}  // namespace heapspy
