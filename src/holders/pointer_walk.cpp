// The part of TypedWalk that follows pointers.

#include <algorithm>

#include "holders/typed_walk.h"
#include "types/relations.h"

namespace heapspy {

void TypedWalk::visit(const Type& type, const form::Pointer& form, At at) {
  const Address address = pointer(at.address + form.offset);
  if (!address) return;
  at = at + form.offset;
  if (form.hold == Hold::raw) return follow_raw(*form.target, address, at);
  if (form.hold > Hold::raw && !form.is_to_array)
    return follow_owner(*form.target, address, form.hold, at);
  const auto block = block_with(address);
  if (!block) return;
  if (!form.is_to_array) return connect(at, block->cell, form.hold);
  // Objects with a destructor come after their number.
  const auto reached = own_storage(type, block->contents.start, 1, at);
  if (!reached || !reached->is_new || form.target->size == 0) return;
  const std::uint64_t room = (block->contents.end - address) / form.target->size;
  const bool is_counted = address != block->contents.start;
  queue_elements(
      *form.target, reached->node, address,
      is_counted ? std::min(room, image_.read_pointer(address - word_size).value()) : room);
}

void TypedWalk::follow_owner(const Type& target, Address address, Hold hold, At at) {
  // A pointer to a second base class is not one to the object's start.
  if (const auto block = target.has_vtable ? block_with(address) : std::nullopt;
      block && address - block->contents.start < page_size &&
      block->contents.size() < 16 * page_size)
    address = block->contents.start;
  const auto reached = reach(address, target.size, Claim::owned, at, hold);
  if (!reached || !reached->is_new) return;
  if (target.has_pointers || target.has_vtable || target.kind == Type::Kind::unknown) {
    queue_object(target, address, reached->node, at, Task::object, Claim::owned);
  } else {
    graph_[reached->node].kind = names_.kind(target);
  }
}

void TypedWalk::follow_raw(const Type& target, Address address, At at) {
  const auto block = block_with(address);
  const std::uint64_t room = block ? block->contents.size() : 0;
  const bool has_tail =
      target.kind == Type::Kind::record && flexible_member(target, room) != nullptr;
  if (!block || block->contents.start != address || (room < target.size && !has_tail))
    return follow_inside(target, address, block, at);
  if (target.kind == Type::Kind::record &&
      ((is_made_for(target.size, room) && !is_bare_link(target)) || target.has_vtable || has_tail))
    return follow_to_one(target, *block, at);
  const bool is_void = &target == &types_.store().unknown();
  if (is_void || (target.size == 0 && target.kind != Type::Kind::unknown)) {
    connect(at, block->cell, Hold::opaque);
    leave_open({}, *block, at);
    return;
  }
  if (target.kind == Type::Kind::record) return follow_to_larger(target, *block, at);
  // Numbers may be anything at all, and so may a structure that is only declared.
  const bool is_opaque = target.kind == Type::Kind::unknown;
  const bool is_plain = is_opaque || !target.has_pointers;
  if (!reach(*block, is_plain ? Claim::number : Claim::loose, at, Hold::raw).is_new) return;
  if (!is_plain)
    return queue_object(target, address, block->cell, at, Task::guessed_array, Claim::loose);
  const bool is_container = target.largest && at.context != nullptr && !at.context->is_hint;
  graph_[block->cell].kind = is_opaque      ? names_.kind(target)
                             : is_container ? names_.storage_kind(*at.context)
                                            : names_.array_kind(target);
  if (at.context != nullptr) open_pointers.contexts[block->cell] = at.context;
}

// A block that is larger than its type is an array of it, a structure that starts with it, or a
// pool. Each pointer to a link counts, since in a pool that will be a node of its own.
void TypedWalk::follow_to_larger(const Type& target, const Block& block, At at) {
  const Address start = block.contents.start;
  if (!reach(block, Claim::loose, at, Hold::raw).is_new &&
      (graph_.has_type(block.cell) || !links_to_itself(target)))
    return;
  if (graph_[block.cell].claim > Claim::loose) return;
  // Numbers were only the best that was known.
  if (graph_.has_type(block.cell)) graph_[block.cell].kind = BlockKind::none;
  if (!leave_open({.target = &target, .table = table_in(target, start)}, block, at))
    queue_object(target, start, block.cell, at, Task::guessed_array, Claim::loose);
}

// The pointer is to a link that its block embeds, has a tag, or is into a pool or a new block.
void TypedWalk::follow_inside(const Type& target, Address address,
                              const std::optional<Block>& block, At at) {
  const std::uint64_t offset = block ? address - block->contents.start : 0;
  if (block) connect(at, block->cell, Hold::interior, offset);
  if (block && graph_[block->cell].claim > Claim::loose) return;
  const OpenPointer pointer{.target = target.kind != Type::Kind::unknown ? &target : nullptr,
                            .offset = offset};
  if (block && offset > 0 && leave_open(pointer, *block, at)) return;
  add_inner_object(
      {.route = at.route, .target = &target, .context = at.context, .is_inferred = is_inferring_},
      {address, absent, at.node, word_in_block(at)});
}

// Which word of the block that is being walked this is. 0 outside a block.
std::uint8_t TypedWalk::word_in_block(At at) const {
  return block_.contains(at.address)
             ? static_cast<std::uint8_t>((at.address - block_.start) / word_size)
             : 0;
}

void TypedWalk::add_inner_object(const OpenPointer& pointer, const OpenPointers::Target& target) {
  const Address address = target.start() + pointer.offset;
  if (pointer.target == nullptr || !pointer.target->has_pointers || !may_be_object(address)) return;
  inner_objects_.push_back({address, pointer.target->id, target.from, raw(pointer.route),
                            Task::object, target.from_word(), Claim::fitting, pointer.is_inferred,
                            pointer.context != nullptr ? pointer.context->id : 0});
}

void TypedWalk::follow_to_one(const Type& target, const Block& block, At at) {
  const Address start = block.contents.start;
  const HeapGraph::Facts& facts = graph_[block.cell];
  const BlockKind kind = target.has_vtable ? BlockKind::none : names_.kind(target);
  if (facts.claim == Claim::fitting && kind != BlockKind::none && facts.kind != BlockKind::none &&
      facts.kind != kind && !is_inferring_ && !facts.is_inferred) {
    disputes.push_back({start, block.cell, &target, at.node, at.route, at.address - block_.start});
  } else if (reach(block, Claim::fitting, at, Hold::raw).is_new) {
    graph_[block.cell].kind = kind;
    queue_object(target, start, block.cell, at, Task::object, Claim::fitting);
  }
}

// False if no vote is to be taken.
bool TypedWalk::leave_open(OpenPointer pointer, const Block& block, At from) {
  if (graph_.has_type(block.cell) || graph_[block.cell].claim > Claim::loose) return false;
  const KindFacts& source = graph_.kind_of(from.node);
  pointer.source = source_of(graph_, from.node);
  pointer.source_type = source.is_storage ? nullptr : source.type;
  pointer.route = from.route;
  pointer.context = from.context;
  pointer.is_inferred = is_inferring_;
  return open_pointers.add(pointer,
                           {block.contents.start, block.cell, from.node, word_in_block(from)},
                           block.contents.size());
}

void TypedWalk::queue_object(const Type& type, Address address, Node node, At from, Task task,
                             Claim claim) {
  queue({address, type.id, node, from.deeper(), task, 0, claim, false,
         from.context != nullptr ? from.context->id : 0});
}

void TypedWalk::connect(At from, Node to, Hold hold, std::uint64_t offset) {
  graph_.add_edge(from.node, to, from.route, hold, {from.address - block_.start, offset},
                  is_inferring_);
  graph_[to].is_rooted |= graph_[from.node].is_rooted;
}

std::optional<TypedWalk::Block> TypedWalk::block_with(Address address) const {
  const auto place = address ? index_.find(address) : std::nullopt;
  if (!place || !is_block(index_.state(place->cell))) return std::nullopt;
  return Block{place->cell, index_.contents(place->cell, address)};
}

// Variables are walked as themselves. In a process that stands still, free memory holds nothing.
bool TypedWalk::may_be_object(Address address) const {
  if (address.value() % word_size != 0 || variables_.contains(address)) return false;
  const auto place = index_.find(address);
  if (place && index_.state(place->cell) == CellState::free && !image_.is_running) return false;
  const Mapping* const mapping = find_mapping(image_.map, address);
  // A running process may have made its reserve writable since the map was read.
  return (mapping == nullptr || mapping->writable || mapping->inode == 0) && is_readable(address);
}

std::optional<TypedWalk::Reached> TypedWalk::reach(Address address, std::uint64_t size, Claim claim,
                                                   At from, Hold hold) {
  const auto block = block_with(address);
  if (block && block->contents.start == address && block->contents.size() >= size)
    return reach(*block, claim, from, hold);
  if (block) connect(from, block->cell, Hold::interior, address - block->contents.start);
  return size > 0 && may_be_object(address) ? reach_unindexed(address, size, from, hold)
                                            : std::nullopt;
}

// What is inferred takes neither a declared type nor a declared owner from a block.
TypedWalk::Reached TypedWalk::reach(const Block& block, Claim claim, At from, Hold hold) {
  HeapGraph::Facts& facts = graph_[block.cell];
  const bool yields = is_inferring_ && !facts.is_inferred && facts.claim >= Claim::fitting;
  connect(from, block.cell,
          yields && facts.strongest == Hold::sole ? std::min(hold, Hold::raw) : hold);
  const bool is_new = claim > facts.claim && !yields;
  claimed_ += is_new && facts.claim == Claim::none ? 1 : 0;
  if (is_new) {
    facts.claim = claim;
    facts.is_inferred = is_inferring_;
  }
  return {block.cell, block.contents.size(), is_new};
}

// A block that a running process has made since the heap was walked, or an object in a pool. It
// counts for nothing, but a list has to be followed through it.
std::optional<TypedWalk::Reached> TypedWalk::reach_unindexed(Address address, std::uint64_t size,
                                                             At from, Hold hold) {
  const std::size_t most = std::max<std::size_t>(1 << 18, index_.size() / 4);
  if (unindexed_.size() >= most && !unindexed_.contains(address)) return std::nullopt;
  const auto [place, is_new] = unindexed_.try_emplace(address);
  if (is_new) {
    place->second = graph_.add_node();
    graph_[place->second].is_inferred = is_inferring_;
  }
  connect(from, place->second, hold);
  return Reached{place->second, is_readable(address + size - 1) ? size : 0, is_new};
}

}  // namespace heapspy
