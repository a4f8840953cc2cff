// The part of Inspection that says what one block is, and what points to it.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "inspect/inspection.h"
#include "inspect/largest.h"
#include "scan/pointer_finder.h"
#include "scan/roots.h"
#include "scan/sweep.h"

namespace heapspy {
namespace {

PointerBasis basis_from(Hold hold, bool is_inferred) {
  if (hold <= Hold::guessed) return PointerBasis::guessed;
  return is_inferred ? PointerBasis::inferred : PointerBasis::declared;
}

std::string place_outside_heap(const ProcessImage& image, Address address) {
  const Mapping* const mapping = find_mapping(image.map, address);
  if (mapping == nullptr) return "the process has no memory there";
  for (const ProcessImage::Thread& thread : image.threads) {
    if (AddressRange{thread.sp, thread.stack_top}.contains(address))
      return fmt::format("it is on the {}", root_words(RootKind::stack, raw(thread.tid)));
  }
  if (mapping->inode != 0) return fmt::format("it is in {}", base_name(mapping->path));
  if (image.globals.contains(address)) return "it is in a global variable";
  return "it is in other memory of the process";
}

// Pointers with one path, such as those of all the elements of a container, are one item.
void merge_alike(std::vector<BlockPointer>& pointers) {
  std::map<std::tuple<bool, PointerBasis, std::string>, BlockPointer> merged;
  for (const BlockPointer& each : pointers) {
    const auto [known, is_new] = merged.try_emplace({each.lost, each.basis, each.path}, each);
    if (!is_new) known->second.count += each.count;
  }
  pointers.clear();
  for (auto& [key, each] : merged) pointers.push_back(std::move(each));
}

}  // namespace

InspectedBlock Inspection::inspect_block(Address address) const {
  const Node cell = block_at(address);
  const Address start = blocks_.address_of(cell);
  const AddressRange contents = index_.contents(cell);
  InspectedBlock block{.address = address_text(start),
                       .type = blocks_.type_of(cell),
                       .inferred = graph_[cell].is_inferred,
                       .size = contents.size(),
                       .offset = std::max(address, start) - start,
                       .retained_bytes = blocks_.element_bytes(cell),
                       .state = state_of(cell),
                       .steps = steps_to(cell),
                       .other_pointers = other_pointers_to(cell)};
  if (tree_.branch_of(cell) != absent) block.holder = tree_.path_of(holder_of(cell));
  std::vector<Node> children;
  if (auto slot = slot_at(cell, address)) {
    block.element = std::move(slot->element);
    children = std::move(slot->nodes);
  } else {
    blocks_.for_each_child(cell, [&](Node child) { children.push_back(child); });
  }
  block.holds = held_by(cell, children);
  const KindFacts& facts = graph_.kind_of(cell);
  if (reader_ && options_.wants_contents && facts.is_text) {
    const Address text = contents.start + facts.text_offset;
    block.contents = read_c_string(reader_->memory(), text, contents.end - text);
  }
  return block;
}

Node Inspection::block_at(Address address) const {
  const auto place = index_.find(address);
  if (place && is_block(index_.state(place->cell))) return place->cell;
  throw NotInHeap(fmt::format("no block of the heap is at {}: {}", address_text(address),
                              place && index_.state(place->cell) == CellState::free
                                  ? "that memory is free, so any pointer to it dangles"
                                  : place_outside_heap(image_, address)));
}

BlockState Inspection::state_of(Node cell) const {
  const CellState state = index_.state(cell);
  if (state == CellState::uncollected) return BlockState::uncollected;
  if (!is_lost(state))
    return state == CellState::reached || tree_.branch_of(cell) != absent ? BlockState::held
                                                                          : BlockState::unchecked;
  if (!options_.trusts_losses) return BlockState::unchecked;
  return state == CellState::lost_directly ? BlockState::lost : BlockState::indirectly_lost;
}

// The least sure of the pointers since the block above.
PointerBasis Inspection::basis_of(Node node) const {
  PointerBasis basis = PointerBasis::declared;
  for (Node holder = blocks_.holder_of(node); holder != absent; holder = blocks_.holder_of(node)) {
    const Ownership::Link link = model_->ownership.links[node];
    basis = std::max(basis, basis_from(link.hold, link.is_inferred));
    if (graph_.is_cell(holder)) break;
    node = holder;
  }
  return basis;
}

// Of the blocks that have one path, as a list's do, the nearest stands for all.
std::vector<BlockStep> Inspection::steps_to(Node cell) const {
  std::vector<BlockStep> steps;
  if (tree_.branch_of(cell) == absent) return steps;
  const Sized self{cell, 0};
  const Keys keys = read_keys({&self, 1});
  Id last = absent;
  for (Node node = cell; node != absent; node = blocks_.holder_of(node)) {
    const Id branch = tree_.branch_of(node);
    if (graph_.is_cell(node) &&
        (last == absent || (branch != last && tree_.is_within(last, branch)))) {
      last = branch;
      steps.push_back({tree_.path_of(branch), address_text(blocks_.address_of(node)),
                       blocks_.type_of(node), basis_of(node)});
    } else if (graph_.is_cell(node)) {
      steps.back().basis = std::max(steps.back().basis, basis_of(node));
    }
    if (const auto key = keys.find(node); key != keys.end() && !steps.back().key)
      steps.back().key = key->second;
  }
  std::ranges::reverse(steps);
  return steps;
}

// As in a holder's path, a library's members add no step.
std::string Inspection::pointer_path(Node from, Route route) const {
  std::string fields;
  for (; route != Route::none; route = graph_.step(route).before) {
    const RouteStep& step = graph_.step(route);
    if (step.owner == nullptr || step.owner->is_standard || !*step.owner->is_library)
      fields.insert(0, graph_.text(step.text));
  }
  if (tree_.branch_of(from) != absent) return tree_.path_of(tree_.branch_of(from)) + fields;
  return (graph_.is_cell(from) ? blocks_.type_of(from) : "an object") + fields;
}

std::vector<BlockPointer> Inspection::other_pointers_to(Node cell) const {
  struct Source {
    Node first;
    std::uint64_t count;
  };
  // Without a branch, a source goes by its kind.
  std::map<std::tuple<Id, BlockKind, Route, PointerBasis>, Source> sources;
  std::vector<bool> is_known(graph_.size());
  Ownership::Link link = model_->ownership.links[cell];
  // A list is held by the pointer to its first member, or by an index's to each.
  if (link.holder != absent && graph_[link.holder].is_collection) {
    const Node entry = blocks_.holder_of(cell);
    const bool is_indexed = entry != link.holder;
    link = model_->ownership.links[link.holder];
    if (is_indexed) link.holder = entry;
  }
  bool has_met_holder = false;
  for (Node from = 0; from < graph_.size(); ++from) {
    graph_.for_each_edge(from, [&](const HeapGraph::Edge& edge) {
      if (edge.to != cell) return;
      is_known[from] = true;
      if (from == link.holder && edge.route == link.route && !std::exchange(has_met_holder, true))
        return;
      const Id branch = tree_.branch_of(from);
      ++sources
            .try_emplace({branch, branch == absent ? graph_[from].kind : BlockKind::none,
                          edge.route, basis_from(edge.hold, edge.is_inferred)},
                         Source{from, 0})
            .first->second.count;
    });
  }
  std::vector<BlockPointer> pointers;
  for (const auto& [key, source] : sources) {
    const Node block =
        graph_.is_cell(source.first) ? source.first : blocks_.block_above(source.first);
    BlockPointer& pointer = pointers.emplace_back(pointer_path(source.first, std::get<Route>(key)),
                                                  std::get<PointerBasis>(key), source.count);
    if (block == absent) continue;
    pointer.address = address_text(blocks_.address_of(block));
    pointer.lost = options_.trusts_losses && is_lost(index_.state(block));
  }
  // The graph has no guesses at a block that a typed pointer leads to, and none from lost blocks.
  // So all of memory is searched once more, for the words that no edge accounts for.
  if (reader_) {
    const Explained explained = explain_edges(cell, is_known);
    const TargetFilter filter(index_, [&](Node each) { return each == cell; });
    add_guesses_in_blocks(cell, explained, filter, pointers);
    add_guesses_in_roots(cell, explained, filter, pointers);
  }
  merge_alike(pointers);
  pointers.resize(std::min(pointers.size(), most_listed));
  return pointers;
}

// A container's edges start from a node of its own, and a Python object's from the object. The
// words are in the block above, and in the container's other blocks.
Inspection::Explained Inspection::explain_edges(Node cell,
                                                const std::vector<bool>& is_known) const {
  Explained explained{is_known};
  for (Node node = 0; node < graph_.size(); ++node) {
    if (!is_known[node] && node != blocks_.holder_of(cell)) continue;
    blocks_.for_each_child(node, [&](Node child) {
      if (model_->ownership.links[child].route == Route::none) explained.blocks[child] = true;
    });
    if (graph_.is_cell(node) || tree_.branch_of(node) == absent) continue;
    if (const Node above = blocks_.block_above(node); above != absent) {
      explained.blocks[above] = true;
      continue;
    }
    Id root = tree_.branch_of(tree_.branch_of(node) != PathTree::top ? node : cell);
    while (root != absent && tree_[root].depth > 1) root = tree_[root].parent;
    if (root != absent) explained.roots.push_back(&tree_[root].step);
  }
  return explained;
}

void Inspection::add_guesses_in_blocks(Node cell, const Explained& explained,
                                       const TargetFilter& filter,
                                       std::vector<BlockPointer>& pointers) const {
  std::map<std::pair<Id, BlockKind>, BlockPointer> in_blocks;
  const auto read = [&](PointerFinder& finder, AddressRange piece) {
    finder.search_blocks(piece, [&](Node from, AddressRange /*contents*/) {
      return from == cell || explained.blocks[from] ? nullptr : &filter;
    });
  };
  const auto take = [&](const PointerFinder& finder, AddressRange /*piece*/) {
    for (const FoundPointer& pointer : finder.found()) {
      if (pointer.cell != cell) continue;
      const Node from = pointer.source;
      const auto [known, is_new] =
          in_blocks.try_emplace({tree_.branch_of(from), graph_[from].kind});
      if (is_new) {
        known->second = {pointer_path(from, Route::none), PointerBasis::guessed, 0,
                         address_text(blocks_.address_of(from)),
                         options_.trusts_losses && is_lost(index_.state(from))};
      }
      ++known->second.count;
    }
  };
  sweep(
      image_, progress_, "finding the pointers to the block",
      [&] { return std::make_unique<PointerFinder>(image_, model_->heap, filter); }, read, take);
  for (auto& [key, pointer] : in_blocks) pointers.push_back(std::move(pointer));
}

void Inspection::add_guesses_in_roots(Node cell, const Explained& explained,
                                      const TargetFilter& filter,
                                      std::vector<BlockPointer>& pointers) const {
  const Heap& heap = model_->heap;
  PointerFinder finder(image_, heap, filter);
  std::map<std::string, std::uint64_t> in_roots;
  for (const Root& root : find_roots(image_, heap.not_roots, heap.list_heads)) {
    const auto add = [&](const FoundPointer& pointer) {
      if (pointer.cell != cell) return;
      const Address where = pointer.where;
      const Module* const module =
          root.kind == RootKind::global ? model_->types.module_at(where) : nullptr;
      const Symbol* const symbol = module != nullptr ? model_->types.symbol_at(where) : nullptr;
      const std::string name = symbol != nullptr ? model_->types.global_name(*module, *symbol)
                                                 : root_words(root.kind, raw(root.thread));
      // A local variable may be in a register, or have a copy there.
      const RootKind kind = root.kind == RootKind::registers ? RootKind::stack : root.kind;
      if (std::ranges::none_of(explained.roots, [&](const RouteStep* known) {
            return symbol != nullptr ? graph_.text(known->text) == name
                                     : known->root == kind || known->root == root.kind;
          }))
        ++in_roots[name];
    };
    constexpr std::uint64_t slice_size = 1 << 20;
    finder.in_bytes(root.words, root.words.size(), Address(), root.nature, add);
    for (Address from = root.range.start; from < root.range.end; from = from + slice_size) {
      finder.in_range({from, std::min(root.range.end, from + slice_size)}, root.nature, add);
      progress_("finding the pointers to the block", 1);
    }
  }
  for (const auto& [name, count] : in_roots)
    pointers.push_back({name, PointerBasis::guessed, count});
}

std::optional<Inspection::Slot> Inspection::slot_at(Node cell, Address address) const {
  std::optional<Slot> slot;
  if (!reader_) {
    const auto found = remembered_.slots.upper_bound(address);
    if (found != remembered_.slots.end() && found->second.range.contains(address))
      slot = found->second;
  } else if (tree_.branch_of(cell) != absent) {
    reader_->for_each(cell, [&](const Element& element, std::span<const Node> nodes) {
      if (element.slot.contains(address))
        slot = {element.slot, describe(element), {nodes.begin(), nodes.end()}};
    });
  }
  return slot;
}

// The blocks among these children of the cell, and those of the containers among them.
std::vector<HolderElement> Inspection::held_by(Node cell, std::span<const Node> nodes) const {
  Largest<Sized> largest(most_listed);
  for (std::vector<Node> waiting(nodes.begin(), nodes.end()); !waiting.empty();) {
    const Node node = waiting.back();
    waiting.pop_back();
    if (graph_.is_cell(node)) {
      largest.offer({node, blocks_.element_bytes(node)});
    } else {
      blocks_.for_each_child(node, [&](Node child) { waiting.push_back(child); });
    }
  }
  return describe(std::move(largest).sorted(), true, cell);
}

}  // namespace heapspy
