#include "holders/inference.h"

#include <algorithm>

#include "types/relations.h"

namespace heapspy {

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
      disputes_(heap.index, graph, walk, fit_, progress),
      group_of_(heap.index.size()),
      header_walks_(heap.index.size()) {}

void Inference::check_in() {
  if (++steps_ % (1 << 10) == 0)
    progress_("inferring types", std::min(1.0, steps_ / (3.0 * index_.size())));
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
  disputes_.weaken_overruled();
}

void Inference::follow_links() {
  disputes_.settle();
  for (auto groups = open_.take_waiting(true); !groups.empty(); groups = open_.take_waiting(true)) {
    for (const Group group : groups) {
      while (open_.is_waiting(group)) vote_on(group);
    }
    disputes_.settle();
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
  const std::uint64_t room = index_.contents(target.cell, target.start()).size();
  std::uint64_t size = std::min({room, most, TypeFit::most_examined});
  if (!written_.contains(target.start()))
    written_ = {target.start(), image_.occupied.end_of_run(target.start())};
  size = std::min(size, written_.end - target.start());
  return {target.start(), room, size > 0 ? walk_.view(target.start(), size) : ByteView()};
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
      is_made_for(declared.size, index_.contents(target.cell, target.start()).size());
  // Without pointers, anything passes for an array.
  if (pointer.offset == 0 && !is_whole && (declared.has_pointers || !may_be_other) &&
      walk_.walk_as_array(pointer, target))
    return;
  const bool is_embedded = is_link && (may_be_other || (is_bare_link(declared) && !is_whole));
  if (pointer.offset > 0 || is_embedded || !walk_header(pointer, target))
    return walk_.add_inner_object(pointer, target);
  if (may_be_other) return;
  HeapGraph::Facts& facts = graph_[target.cell];
  facts.kind = walk_.graph_types().kind(declared);
  facts.is_inferred = pointer.is_inferred || !is_whole;
  facts.claim = is_whole ? Claim::fitting : Claim::number;
}

// A header is only the best that is known, so the next pointer to the block brings it to a vote
// again. Were it walked each time, blocks that point to each other would take turns for ever.
bool Inference::walk_header(const OpenPointer& pointer, const Target& target) {
  constexpr std::uint8_t most_walks = 4;  // Each pointer may declare a longer header.
  std::uint8_t& walks = header_walks_[target.cell];
  if (walks == most_walks) return true;
  const bool is_header = walk_.walk_as_header(pointer, target);
  if (is_header) ++walks;
  return is_header;
}

// No field points to them, so they are grouped by which of their words point to other lost blocks.
void Inference::vote_on_lost(std::span<const SampledCell> samples) {
  constexpr std::size_t most_tried = 1 << 14;
  constexpr std::uint64_t most_words = 32;
  const auto open = [&](Node cell) {
    if (!is_lost(index_.state(cell)) || graph_[cell].claim != Claim::none) return false;
    const AddressRange contents = index_.contents(cell);
    const ByteView bytes = look_at({contents.start, cell}, most_words * word_size).bytes;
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

}  // namespace heapspy
