#pragma once

#include <array>

#include "holders/graph.h"

namespace heapspy {

// The kinds of block and the routes that a program's types have in a graph.
class GraphTypes {
 public:
  // What comes before a field's name: "config.path", "server->config", "task serve: buffer".
  enum class Joint : std::uint8_t { dot, arrow, colon };

  explicit GraphTypes(HeapGraph& graph) : graph_(graph) {}

  BlockKind kind(const Type& type);
  BlockKind storage_kind(const Type& container);
  BlockKind array_kind(const Type& element);
  BlockKind text_kind() { return graph_.kind({graph_.name("char[]"), false, true}); }

  Route element_route(const Type& element, Route before);
  Route field_route(const Type& owner, const Field& field, Route before, Joint joint);
  // For a word that is declared as no pointer: an unknown step, after the fields that it lies in.
  Route route_to_word(const Type& whole, std::uint64_t offset, Joint joint);
  Route route_to_word(BlockKind kind, std::uint64_t offset);

 private:
  std::array<BlockKind, 3>& kinds_of(const Type& type);

  HeapGraph& graph_;
  const Route unknown_ = graph_.unknown_route();
  std::vector<std::array<BlockKind, 3>> kinds_;  // By type: itself, its storage, an array.
  absl::flat_hash_map<std::tuple<const Type*, std::uint64_t, Joint>, Route> words_;
};

}  // namespace heapspy
