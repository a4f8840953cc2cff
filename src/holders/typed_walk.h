#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>

#include "holders/graph_types.h"
#include "holders/guessed_roots.h"
#include "holders/open_pointers.h"
#include "holders/work_queue.h"
#include "scan/block_types.h"
#include "scan/long_chains.h"
#include "types/program_types.h"

namespace heapspy {

// Spreads types through the heap from what is known to have one, and adds an edge for each pointer
// that they declare. typed_walk.cpp has objects and their fields; pointer_walk.cpp,
// larger_block_walk.cpp, container_walk.cpp and chain_walk.cpp have the rest. Where a pointer does
// not say what its block is, that is left to Inference.
//
// The process may be running, and any pointer may dangle. So a wrong one must only give a wrong
// edge: each block is walked a few times at most, and no count is trusted beyond its block.
class TypedWalk {
 public:
  TypedWalk(const ProcessImage& image, const BlockIndex& index, ProgramTypes& types,
            HeapGraph& graph, const ScanProgress& progress);

  // `memory` has the thread's stack as it was when its registers were read.
  void add_variable(const Variable& variable, RootKind kind, std::uint32_t rank,
                    const MemoryReader& memory);
  // Follows all that has been found.
  void drain();
  // Then the blocks that have a vtable, and were not reached so.
  void add_objects_with_vtables();

  // A plain pointer to a block that another has given a different type. It has no edge yet.
  struct Dispute {
    Address address;
    Node cell;
    const Type* type;
    Node from;
    Route route;
    std::uint64_t from_offset;
  };
  PlacedVariables variables;
  OpenPointers open_pointers;
  std::vector<Dispute> disputes;

  // The rest is for Inference, which then drains the walk.
  GraphTypes& graph_types() { return names_; }
  // Valid until the walk goes on. Empty if it cannot be read.
  ByteView view(Address address, std::uint64_t size);
  void adopt(const Type& type, const OpenPointer& pointer, const OpenPointers::Target& target);
  // Walks just what the pointer declares, which the block has inside it.
  void add_inner_object(const OpenPointer& pointer, const OpenPointers::Target& target);
  // These two are false, and do nothing, if the block does not look like that.
  bool walk_as_array(const OpenPointer& pointer, const OpenPointers::Target& target);
  bool walk_as_header(const OpenPointer& pointer, const OpenPointers::Target& target);
  void retype(const Dispute& dispute);

 private:
  using Cell = BlockIndex::Cell;
  enum class Task : std::uint8_t {
    object,
    control,
    elements,
    guessed_array,
    node,
    buckets,
    table,
    leaf
  };

  struct Job {
    Address address;
    std::uint32_t type;
    Node node;
    // Elements; or for a container's node, the container; or for an object, how many blocks deep it
    // lies.
    std::uint32_t count;
    Task task;
    std::uint8_t detail = 0;  // The height in a B-tree, or where a control block has its object.
    // For an inner object, it is the word that points to it, and `count` is that word's route.
    Claim claim = Claim::owned;
    bool is_inferred = false;   // For an inner object, which has no node yet.
    std::uint32_t context = 0;  // A type, as in At. That of `void` is none.
  };

  // Where the walk of one node stands.
  struct At {
    Address address;
    Node node;
    Route route = Route::none;
    // Blocks between here and the variable. An element of something counts as very deep.
    std::uint8_t depth = deep;
    GraphTypes::Joint joint = GraphTypes::Joint::dot;  // Before the next field.
    bool is_in_task = false;
    bool is_in_generic = false;     // The value is a member of a template's instance.
    const Type* context = nullptr;  // See OpenPointer.

    At operator+(std::uint64_t offset) const {
      At moved = *this;
      moved.address = address + offset;
      return moved;
    }
    std::uint32_t deeper() const { return std::min<std::uint32_t>(depth + 1, deep); }
  };
  static constexpr std::uint8_t deep = 8;

  // What a pointer leads to.
  struct Reached {
    Node node;
    std::uint64_t room;  // The bytes that are known to be there.
    bool is_new;         // It is to be walked.
  };

  void run(const Job& job);
  void run_object(const Job& job);
  void run_guessed_array(const Job& job);
  void run_inner_object(const Job& job);
  void tick();
  std::uint64_t number(Address address, std::size_t size);
  Address pointer(Address address) {
    last_pointer_ = address;
    return Address(number(address, word_size));
  }

  void walk(const Type& type, At at);
  void walk_field(const Type& owner, const Field& field, At at);
  void walk_elements(const Type& element, At first, std::uint64_t count);
  void walk_tail(const Type& type, At at, std::uint64_t room);
  void visit(const Type& type, const form::Plain& form, At at);
  void visit(const Type& type, const form::Record& form, At at);
  void visit(const Type& type, const form::Union& form, At at);
  void visit(const Type& type, const form::Choice& form, At at);
  void visit(const Type& type, const form::Array& form, At at);
  void visit(const Type& type, const form::Pointer& form, At at);
  const Type* context_within(const Type& type, At at);
  void gather_numbers(const Type& type, Address address, std::vector<std::uint64_t>& numbers);
  At enter_task(const Type& coroutine, At at);

  struct Block {
    Cell cell;
    AddressRange contents;
  };
  void connect(At from, Node to, Hold hold, std::uint64_t offset = 0);
  std::uint8_t word_in_block(At at) const;
  bool leave_open(OpenPointer pointer, const Block& block, At from);
  void follow_inside(const Type& target, Address address, const std::optional<Block>& block, At at);
  void follow_to_larger(const Type& target, const Block& block, At at);
  void follow_to_one(const Type& target, const Block& block, At at);
  void follow_raw(const Type& target, Address address, At at);
  void follow_owner(const Type& target, Address address, Hold hold, At at);
  bool looks_like(const Type& type, Address address, bool& has_pointer);
  bool has_links_in_step(const Type& type, Address address, std::uint64_t stride);
  Address table_in(const Type& type, Address address);

  void visit(const Type& type, const form::Text& form, At at);
  void visit(const Type& type, const form::Span& form, At at);
  void visit(const Type& type, const form::Nodes& form, At at);
  void visit(const Type& type, const form::Deque& form, At at);
  void visit(const Type& type, const form::Table& form, At at);
  void visit(const Type& type, const form::BTree& form, At at);
  void visit(const Type& type, const form::SharedPointer& form, At at);
  void visit(const Type& type, const form::ManagedFunction& form, At at);
  void visit(const Type& type, const form::SmallObject& form, At at);
  void visit(const Type& type, const form::TraitObject& form, At at);
  At add_container(At at, std::uint64_t entries);
  std::optional<Reached> own_storage(const Type& container, Address address, std::uint64_t size,
                                     At from, Hold hold = Hold::sole);
  void queue_elements(const Type& element, Node node, Address first, std::uint64_t count);
  void add_node(const Type& container, Node owner, Address address);
  void add_leaf(const Type& container, Node owner, Address address, std::uint64_t height);
  void run_control(const Job& job);
  void run_node(const Job& job);
  void run_buckets(const Job& job);
  void run_table(const Job& job);
  void run_leaf(const Job& job);

  std::optional<Block> block_with(Address address) const;
  bool is_readable(Address address) const;
  bool may_be_object(Address address) const;
  std::optional<Reached> reach(Address address, std::uint64_t size, Claim claim, At from,
                               Hold hold);
  Reached reach(const Block& block, Claim claim, At from, Hold hold);
  std::optional<Reached> reach_unindexed(Address address, std::uint64_t size, At from, Hold hold);
  void queue(const Job& job, bool is_urgent = false);
  void queue_object(const Type& type, Address address, Node node, At from, Task task, Claim claim);

  // Whether it is like the job that is running, and lies elsewhere.
  bool continues_chain(const Job& job) const;
  // Claims the nodes from this one on, for `run_chains`. False if their links are not known.
  bool put_off_chain(const Job& first);
  void run_chains();
  void run_at_hand();

  // What starts with this word. The type is null if only the name is known.
  struct Dynamic {
    const Type* type = nullptr;
    BlockKind kind = BlockKind::none;
  };
  Dynamic dynamic_type(Address first_word);

  const ProcessImage& image_;
  const BlockIndex& index_;
  ProgramTypes& types_;
  HeapGraph& graph_;
  const ScanProgress& progress_;
  GraphTypes names_{graph_};
  MemoryWindow window_{image_};
  Address fetched_;
  std::uint64_t behind_ = 0;
  BlockTypes vtables_{image_};
  RangeSet variables_;  // Globals and stacks.
  // Owners first, so that most blocks get their best type at once.
  std::array<WorkQueue<Job>, 2> queues_;
  std::vector<Job> rest_of_arrays_;
  std::vector<Job> inner_objects_;
  LongChains chains_{image_, index_, progress_};
  std::optional<std::uint32_t> chained_type_;  // Of the last job that continued a chain.
  std::vector<Job> chain_patterns_;
  LargeArray<std::pair<Node, std::uint32_t>> chained_;  // Each with its pattern.
  Location value_;  // Of the variable that is being walked, if it is not read from memory.

  absl::flat_hash_map<Address, Node> unindexed_;
  // By node, past the cells. Lists and tables link back to themselves.
  LargeArray<Address> containers_;
  absl::flat_hash_map<Address, Dynamic> dynamic_types_;
  absl::flat_hash_map<Address, const Type*> by_table_;  // Callables and trait objects.
  absl::flat_hash_map<std::pair<const Type*, const Type*>, bool> is_argument_;
  absl::flat_hash_map<Name, Node> tasks_;
  // Of what is being walked.
  std::optional<Job> running_;
  Address last_pointer_;  // Where it was read from.
  AddressRange block_;
  AddressRange walked_part_;  // It has been done, as the type that a pointer declared.
  bool is_inferring_ = false;
  std::uint32_t rank_ = 0;
  std::uint64_t claimed_ = 0;
  std::uint32_t ticks_ = 0;
  int nesting_ = 0;
};

}  // namespace heapspy
