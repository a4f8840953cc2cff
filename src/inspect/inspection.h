#pragma once

#include <map>
#include <memory>

#include "base/heap_inspector.h"
#include "inspect/element_reader.h"

namespace heapspy {

class TargetFilter;

// Answers questions from a heap's model. inspection.cpp has holders and types, and
// block_inspection.cpp one block and the paths to it.
//
// Until `stop_reading`, an answer may read the process, and may throw as a scan does.
class Inspection final : public HeapInspector {
 public:
  struct Options {
    bool wants_contents = false;
    bool trusts_losses = true;  // No root or block was missing from the scan.
  };

  // `holders` are the report's. The image, `progress` and what the model refers to must outlive it.
  Inspection(std::unique_ptr<HeapModel> model, std::vector<Holder> holders,
             const ProcessImage& image, Options options, const ScanProgress& progress);

  // First reads the largest elements of every collection, with their keys. From then on the answers
  // do not depend on the process.
  void stop_reading();

  std::vector<HolderPart> holders() const override;
  Holder open(BranchId branch) const override;
  std::vector<BranchId> find(std::string_view path) const override;
  InspectedType inspect_type(std::string_view name) const override;
  InspectedBlock inspect_block(Address address) const override;

 private:
  using Id = PathTree::Id;
  using Sized = HeldBlocks::Sized;
  using Keys = absl::flat_hash_map<Node, std::string>;
  static constexpr std::size_t most_listed = 100;

  // An element that shares its block with others.
  struct Slot {
    AddressRange range;
    HolderElement element;
    std::vector<Node> nodes;
  };
  // Where the words are that the edges to a block stand for.
  struct Explained {
    std::vector<bool> blocks;
    std::vector<const RouteStep*> roots;
  };
  struct LargestElements {
    absl::flat_hash_map<Id, std::vector<HolderElement>> largest;  // By collection.
    std::map<Address, Slot> slots;                                // Of those, by their ends.
  };

  Id holder_of(Node node) const;
  HolderPart as_part(Id id) const;
  void open_as_sharer(Holder& holder) const;
  void add_parts(Id id, std::uint64_t smallest, std::uint32_t depth,
                 std::vector<HolderPart>& parts) const;
  std::vector<TypeCount> count_types(const std::vector<bool>& is_inside) const;
  std::vector<HolderElement> largest_of(Id id, const Holder& holder,
                                        const std::vector<bool>& is_inside) const;
  LargestElements read_elements(std::optional<Id> only) const;
  HolderElement describe(const Element& element) const;
  std::vector<HolderElement> describe(std::span<const Sized> blocks, bool with_paths,
                                      Node below = absent) const;
  std::optional<std::string> key_above(const Keys& keys, Node node, Node below) const;
  Keys read_keys(std::span<const Sized> blocks) const;

  Node block_at(Address address) const;
  BlockState state_of(Node cell) const;
  std::vector<BlockStep> steps_to(Node cell) const;
  PointerBasis basis_of(Node node) const;
  std::string pointer_path(Node from, Route route) const;
  std::vector<BlockPointer> other_pointers_to(Node cell) const;
  Explained explain_edges(Node cell, const std::vector<bool>& is_known) const;
  void add_guesses_in_blocks(Node cell, const Explained& explained, const TargetFilter& filter,
                             std::vector<BlockPointer>& pointers) const;
  void add_guesses_in_roots(Node cell, const Explained& explained, const TargetFilter& filter,
                            std::vector<BlockPointer>& pointers) const;
  std::optional<Slot> slot_at(Node cell, Address address) const;
  std::vector<HolderElement> held_by(Node cell, std::span<const Node> nodes) const;

  const std::unique_ptr<HeapModel> model_;
  const HeapGraph& graph_ = model_->graph;
  const PathTree& tree_ = model_->tree;
  const BlockIndex& index_ = model_->heap.index;
  const std::vector<Holder> holders_;
  const ProcessImage& image_;
  const Options options_;
  const ScanProgress& progress_;
  const HeldBlocks blocks_{*model_, progress_};
  std::unique_ptr<ElementReader> reader_;  // Null after `stop_reading`,
  LargestElements remembered_;             // which fills this.
};

}  // namespace heapspy
