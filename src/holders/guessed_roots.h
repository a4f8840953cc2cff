#pragma once

#include <map>

#include "holders/graph_types.h"
#include "types/program_types.h"

namespace heapspy {

// The module of each global that was found without debug information, by its name.
using GlobalModules = std::map<std::string, const Module*>;

// The variables that have a type and lie in memory, by their addresses.
struct PlacedVariable {
  Node root;
  const Type* type;
};
using PlacedVariables = std::map<Address, PlacedVariable>;

// Gives a root to each guessed pointer that lies outside the heap: the variable that it lies in, a
// symbol, a thread's stack, or all of a module's globals that have no symbol. Each of those keeps
// its address, by which a debug file can name it later. New roots rank from `first_rank` on.
class GuessedRoots {
 public:
  GuessedRoots(ProgramTypes& types, const PlacedVariables& variables, HeapGraph& graph,
               const BlockIndex& index, std::uint32_t first_rank)
      : types_(types),
        variables_(variables),
        graph_(graph),
        index_(index),
        first_rank_(first_rank) {}

  // `offset` is where in its block the pointer points.
  void add(RootKind kind, Tid thread, Address where, Node cell, std::uint64_t offset = 0);
  GlobalModules finish() &&;

 private:
  struct Pointer {
    Address where;
    Node cell;
    std::uint64_t offset;
  };

  Node root_named(const std::string& name, RouteStep step);
  bool continues_array(Pointer last, Pointer next) const;
  void add_places();

  ProgramTypes& types_;
  const PlacedVariables& variables_;
  HeapGraph& graph_;
  GraphTypes names_{graph_};
  const BlockIndex& index_;
  std::uint32_t first_rank_;
  std::map<std::pair<RootKind, Tid>, Node> by_thread_;
  absl::flat_hash_map<const Symbol*, Node> by_symbol_;
  std::map<std::string, Node> by_name_;
  std::vector<Pointer> run_;  // The latest without a symbol, which may be one array's.
  std::size_t places_ = 0;
  GlobalModules modules_;
};

}  // namespace heapspy
