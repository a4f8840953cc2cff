#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <array>
#include <map>

#include "holders/graph.h"
#include "holders/python_storage.h"
#include "holders/resident_memory.h"
#include "python/code.h"
#include "python/dicts.h"
#include "python/saved_frames.h"
#include "scan/heap.h"
#include "scan/heaps/slabs/record_reader.h"

namespace heapspy {

// Gives each of Python's objects its class, and adds an edge for each reference. Objects say what
// they are, so they are read in address order. python_walk.cpp has objects and their fields,
// python_containers.cpp what they store, python_roots.cpp modules, classes and frames, and
// python_cycles.cpp the garbage.
//
// The process may be running, so a wrong pointer must only give a wrong edge.
class PythonWalk {
 public:
  PythonWalk(const ProcessImage& image, const Heap& heap, HeapGraph& graph,
             const ScanProgress& progress);

  void run();

 private:
  using Cell = BlockIndex::Cell;
  using Form = PythonStorage::Form;

  struct Field {
    std::uint64_t offset;
    Route route;
    bool is_reference;  // Or it is not known what it holds.
  };
  // What is worked out once for a class.
  struct Plan {
    const python::Class* type = nullptr;
    BlockKind kind{};
    BlockKind text_kind{};
    BlockKind part_kind{};  // Of its instances' own storage.
    BlockKind spare_kind{};
    std::vector<Field> fields;
    bool is_root = false;
  };
  struct Object {
    Node node;
    Address address;
    std::uint64_t room;  // From there to the end of its block.
    const Plan& plan;
  };
  struct Function {
    std::string name;
    std::vector<std::string> variables;
  };
  // One function's generators or coroutines. Their frames are listed while they are few.
  struct Waiting {
    std::size_t count = 0;
    std::vector<std::pair<Node, python::SavedFrame>> frames;
  };
  // The groups of roots. Within one, the shortest path wins.
  enum Group : std::uint8_t { modules, frames, schedulers, group_count };

  Plan& plan_of(const python::Class& type);
  std::vector<Field> plan_fields(const python::Class& type);
  Route step(RouteStep::Kind kind, std::string_view text, RootKind root = RootKind::other);
  Route attribute(std::string_view name);
  Route attribute_if_spelled(std::string_view name);
  Route attribute_named(Address key);
  void tick();
  Address pointer(Address address) const { return memory_.read_pointer(address); }
  std::uint64_t number(Address address) const { return pointer(address).value(); }
  template <typename Visit>
  void for_each_slot(Address first, std::uint64_t count, std::uint64_t stride, const Visit& visit) {
    for_each_slot_in(memory_, image_.map, first, count, stride, [this] { tick(); }, visit);
  }

  void name_blocks();
  void sweep(bool wants_dicts);
  void visit_new_objects();
  void visit(const Object& object);
  void visit_fields(const Object& object);
  void visit_attributes(const Object& object);
  void visit_function(const Object& object);
  void mark_rooted();
  void refer(Node from, Address target, Route route);
  void refer_to_new(Node from, Address target, Route route);
  void refer_if_object(const Object& from, Address target, Route route);
  std::optional<Cell> object_at(Address address) const;

  void own_storage(Node owner, BlockKind kind, Address address);
  void add_entries(Node node, std::uint64_t count);
  void visit_items(const Object& object, Address first, std::uint64_t count);
  void add_container(const Object& object, Form form);
  static bool is_of_interned_strings(std::span<const Address> keys_and_values);
  void visit_storage(const PythonStorage::Copy& copy);
  void visit_pairs(const PythonStorage::Copy& copy);
  void visit_namespace(const Object& owner, Address dict);
  void visit_values(Node node, Address keys, Address first);

  std::vector<Address> find_module_tables();
  void add_modules();
  const Function& function_of(Address code);
  void add_variables(Address code, Address slots);
  void add_threads();
  void visit_saved_frame(const Object& object);
  void add_slots(Node node, const python::SavedFrame& frame, bool with_variables = true);
  void add_waiting_frames();

  void add_garbage();
  bool is_nameless(Node node) const;
  bool may_be_in_cycle(Node node) const;
  LargeArray<std::uint32_t> count_inner_references();
  std::vector<bool> find_garbage_by_counts();

  const ProcessImage& image_;
  const Heap& heap_;
  const BlockIndex& index_;
  PythonObjects& objects_;
  const python::Interpreter& interpreter_ = *image_.python;
  const python::ObjectLayout& layout_ = objects_.layout();
  const python::Strings strings_{interpreter_};
  const python::Dicts dicts_{interpreter_, layout_};
  const python::CodeReader codes_{interpreter_};
  HeapGraph& graph_;
  const ScanProgress& progress_;
  const ResidentMemory resident_{image_};
  RecordReader memory_{resident_};
  PythonStorage storage_{image_,
                         memory_,
                         dicts_,
                         layout_,
                         [this] { tick(); },
                         [this](const PythonStorage::Copy& copy) { visit_storage(copy); }};

  std::array<Node, group_count> groups_{};
  const Route element_ = step(RouteStep::Kind::element, "[]");
  static constexpr std::string_view key_step = ".keys()";
  const Route key_ = step(RouteStep::Kind::element, key_step);
  static constexpr std::string_view internal_step = ".<internal>";
  const Route internal_ = step(RouteStep::Kind::field, internal_step);
  // It reads as an entry does, but does not make its owner a collection.
  const Route hidden_ = graph_.route(Route::none, this, [this] {
    return RouteStep{.kind = RouteStep::Kind::field,
                     .text = graph_.name("[]"),
                     .is_python = true,
                     .is_hidden = true};
  });
  const Route class_ = attribute("__class__");
  std::deque<Plan> plans_;                          // By class.
  absl::flat_hash_map<Address, Route> attributes_;  // By their names' strs.
  absl::flat_hash_map<Address, std::vector<Route>> shared_keys_;
  std::map<std::uint64_t, Function> functions_;  // By their code's address.
  std::map<std::uint64_t, Waiting> waiting_;
  LargeArray<std::uint8_t> references_;  // To each cell, up to a limit.
  // Objects that a running process has made since the heap was walked.
  absl::flat_hash_map<Address, Node> new_nodes_;
  std::vector<Address> new_objects_;
  Cell swept_ = 0;
  std::uint32_t ticks_ = 0;
};

}  // namespace heapspy
