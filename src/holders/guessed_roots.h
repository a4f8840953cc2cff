#pragma once

#include <map>

#include "holders/graph.h"
#include "types/program_types.h"

namespace heapspy {

// The module of each global that was found without debug information, by its name.
using GlobalModules = std::map<std::string, const Module*>;

// Makes roots for the pointers that lie outside the heap, in no variable that has a type. Such a
// root is a symbol, a thread's stack, or all of a module's globals that have no symbol. Each of
// those keeps its address, by which a debug file can name it later.
class GuessedRoots {
 public:
  GuessedRoots(ProgramTypes& types, HeapGraph& graph, const BlockIndex& index,
               std::uint32_t first_rank)
      : types_(types), graph_(graph), index_(index), first_rank_(first_rank) {}

  void add(RootKind kind, Tid thread, Address where, Node cell);
  GlobalModules finish() &&;

 private:
  struct Pointer {
    Address where;
    Node cell;
  };

  Node root_named(const std::string& name, RouteStep step);
  bool continues_array(Pointer last, Pointer next) const;
  void add_places();

  ProgramTypes& types_;
  HeapGraph& graph_;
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
