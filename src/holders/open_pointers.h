#pragma once

#include <array>
#include <deque>
#include <optional>
#include <variant>

#include "holders/graph.h"

namespace heapspy {

// What some pointers have in common that do not say what their blocks are. Blocks of one size that
// one field points to, at one offset, are probably of one type.
struct OpenPointer {
  enum class Group : std::uint16_t { none };
  // Blocks of a type, one variable, or the blocks of a group that has got no type.
  using Source = std::variant<BlockKind, Node, Group>;

  Source source;
  const Type* source_type = nullptr;
  Route route = Route::none;
  std::uint64_t from_offset = 0;  // Where no route says it. For lost blocks: which words point.
  const Type* target = nullptr;   // As declared. Null for `void`.
  const Type* choices = nullptr;  // The union that the pointer lies in.
  // The library's container on the way here, whose arguments may say what it holds. Or a hint.
  const Type* context = nullptr;
  std::uint64_t offset = 0;  // Into the block.
  Address table;             // The static table of functions that the block points to.
  std::size_t size_class = 0;
  bool is_inferred = false;  // The type that has the pointer is.

  // The structure that the block must have at that offset, or null. An offset within a word is a
  // tag.
  const Type* link() const {
    const bool is_record = target != nullptr && target->kind == Type::Kind::record;
    return is_record && offset % word_size == 0 ? target : nullptr;
  }

  bool operator==(const OpenPointer&) const = default;
  template <typename Hasher>
  friend Hasher AbslHashValue(Hasher hasher, const OpenPointer& it) {
    return Hasher::combine(std::move(hasher), it.source, it.route, it.from_offset, it.target,
                           it.context, it.offset, it.table, it.size_class);
  }
};

inline OpenPointer::Source source_of(const HeapGraph& graph, Node node) {
  const BlockKind kind = graph[node].kind;
  return kind != BlockKind::none ? OpenPointer::Source(kind) : node;
}

// Those blocks in their groups, until they are dealt with.
class OpenPointers {
 public:
  using Group = OpenPointer::Group;
  // Every block of a heap may be waiting, so this is packed.
  class Target {
   public:
    Target(Address start, Node its_cell, Node source = absent, std::uint8_t from_word = 0)
        : cell(its_cell), from(source), packed_(start.value() << 8 | from_word) {}

    Address start() const { return Address(packed_ >> 8); }
    std::uint8_t from_word() const { return packed_ & UINT8_MAX; }

    Node cell;
    Node from;

   private:
    std::uint64_t packed_;
  };

  // False if it points so far into the block that it is a cursor, or there are too many groups.
  bool add(OpenPointer pointer, Target target, std::uint64_t size);
  // The groups that have blocks waiting, with the most bytes first: those with a link, or the rest.
  std::vector<Group> take_waiting(bool with_link);
  bool is_waiting(Group group) const { return !groups_[raw(group)].targets.empty(); }
  std::vector<Target> take_targets(Group group);
  // glibc gives a few blocks two words more than their like. This is the group of those, if any.
  std::optional<Group> usual_size_of(Group group) const;
  const OpenPointer& operator[](Group group) const { return groups_[raw(group)].pointer; }
  std::uint64_t count(Group group) const { return groups_[raw(group)].ever; }
  std::size_t size() const { return groups_.size(); }

  // Of blocks whose type says nothing of their words.
  absl::flat_hash_map<Node, const Type*> contexts;

 private:
  struct Waiting {
    OpenPointer pointer;
    std::vector<Target> targets;
    std::uint64_t bytes = 0;
    std::uint64_t ever = 0;  // Blocks.
  };

  std::deque<Waiting> groups_{1};
  absl::flat_hash_map<OpenPointer, Group> ids_;
  Group latest_ = Group::none;
  std::array<std::vector<Group>, 2> waiting_;
};

}  // namespace heapspy
