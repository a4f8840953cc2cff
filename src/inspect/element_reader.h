#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include "holders/resident_memory.h"
#include "inspect/held_blocks.h"
#include "inspect/keys.h"
#include "scan/heaps/slabs/record_reader.h"

namespace heapspy {

// One entry of a container or an array.
struct Element {
  PathTree::Id collection = PathTree::top;
  std::uint64_t bytes = 0;  // Of its node or slot, and of all that hangs from that.
  Node block = absent;      // The one that stands for it, if that is known already.
  bool is_shared = false;   // That block is counted for another holder, which keeps it too.
  // These are for one that lies in a container's block.
  Node storage = absent;
  AddressRange slot;
  ValuePlace key;
  ValuePlace value;
};

// Sorts what a node holds into elements. The graph knows only that a container's block points to
// some others. Which of those belong together, as a key and its value do, is read from the process.
//
// That may have run on since. A block that no slot points to any more is an element by itself.
class ElementReader {
 public:
  // `nodes` are those that it is made of, without the ones that hang from them.
  using Visit = absl::FunctionRef<void(const Element& element, std::span<const Node> nodes)>;

  ElementReader(const ProcessImage& image, const HeapModel& model, const HeldBlocks& blocks,
                const ScanProgress& progress);

  // Those that lie in this node, or that it points to.
  void for_each(Node node, Visit visit);
  // The block that stands for it: what its value points to. Absent if the value itself does.
  Node block_of(const Element& element) const;
  std::optional<std::string> key_of(const Element& element) const;
  const MemoryReader& memory() const { return memory_; }

 private:
  struct Entry {
    ValuePlace key;
    ValuePlace value;
  };
  static Entry split(const Type& element, Address address, bool is_own_key);

  void visit_node(Node node, const form::Nodes& form, Visit visit);
  bool is_bucket_array(Node node);
  void visit_storage(Node node, const Type& container, Visit visit);
  const Type* array_element(Node node) const;
  void visit_array(Node node, const Type& element, AddressRange slots, Visit visit);
  bool has_stale_slots(Node node);
  void visit_table(Node node, const Type& element, Visit visit);
  void visit_btree(Node node, const form::BTree& form, Visit visit);
  void visit_entry(Node node, AddressRange slot, Entry entry, Visit visit);
  void visit_dict(Node node, Visit visit);
  void visit_child(Node node, Node child, Visit visit);

  Node cell_at(Address address) const;
  Node child_leading_to(Node node, Node cell) const;
  Node child_at(Node node, Address target) const { return child_leading_to(node, cell_at(target)); }
  template <typename Found>
  void for_each_child_in(Node node, AddressRange range, const Found& found) const;
  void find_shared(Node node);
  void take_shared(Node target, Element& element);
  void take_shared_value(Element& element);
  void take(Node child, Element& element);
  void tick();

  const ProcessImage& image_;
  const HeapModel& model_;
  const HeapGraph& graph_ = model_.graph;
  const PathTree& tree_ = model_.tree;
  const BlockIndex& index_ = model_.heap.index;
  const HeldBlocks& blocks_;
  const ScanProgress& progress_;
  const ResidentMemory resident_{image_};
  const RecordReader memory_{resident_};
  absl::flat_hash_map<Node, Node> bucket_arrays_;  // By container.
  absl::flat_hash_set<Node> shared_;  // By the elements of the node that is being read.
  std::vector<bool> is_taken_;        // By an element of the node that is being read.
  std::vector<Node> taken_;           // By the element that is being read.
  Node current_ = 0;
  std::uint32_t ticks_ = 0;
};

}  // namespace heapspy
