#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "drops/flow_graph.h"
#include "target/target.h"
#include "unwind/unwind_tables.h"

namespace heapspy {

// The target's functions, as read from its files. Unwind tables give their bounds, so they need no
// symbols. All of it is stale once a module has been unloaded.
class ProgramCode {
 public:
  explicit ProgramCode(Target& target) : target_(target) {}

  Target& target() const { return target_; }
  ByteView bytes_at(Address address) const;
  CodeLocation locate(Address address) const;
  std::vector<CodeLocation> locate(std::span<const Address> addresses) const;

  // False for the C library and the like, where no fix is to be looked for.
  bool is_programs_own(Address address) const;
  // Null if the function is unknown, or too long.
  const FlowGraph* graph_at(Address address);
  // The function that a call or a jump enters, past any linkage table. Null if it is computed.
  Address destination_of(const Effect& effect);
  // The bytes from the stack pointer to the saved registers. 0 if that is not fixed.
  std::uint64_t frame_size_at(Address address);
  // The entries of the functions that throw exceptions, and of longjmp.
  const std::set<Address>& throwers();
  // Whether the C or C++ library puts this function's argument where the program finds it again.
  bool passes_on(Address function);

 private:
  struct Callee {
    bool may_return = true;
    std::optional<FlowGraph::Node::Leaf> leaf;
  };

  std::set<Address> functions_called(std::span<const char* const> names) const;
  const UnwindTables* tables_at(Address address);
  std::unique_ptr<FlowGraph> build_graph(const UnwindTables& tables, Address address);
  void link(FlowGraph& graph);
  Address past_linkage_table(Address address);
  Address bound_to(Address pointer);
  Address function_start(Address address);
  bool starts_function(Address address);
  Callee look_at_callee(const Effect& call);
  std::optional<Effect> linkage_entry_at(Address address) const;

  Target& target_;
  std::map<ModuleId, UnwindTables> tables_;
  std::map<Address, std::unique_ptr<FlowGraph>> graphs_;  // By the start of a part.
  std::map<Address, const FlowGraph*> parts_;
  std::map<std::string_view, Address> exports_;
  std::map<Address, Callee> callees_;
  std::optional<std::set<Address>> throwers_;
  std::optional<std::set<Address>> passers_;
};

}  // namespace heapspy
