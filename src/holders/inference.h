#pragma once

#include "holders/disputes.h"
#include "holders/samples.h"
#include "holders/type_vote.h"
#include "holders/typed_walk.h"

namespace heapspy {

// Works out the types that pointers do not declare, and has the walk go on from those. Nothing here
// has any say in which blocks are lost.
class Inference {
 public:
  Inference(const ProcessImage& image, const Heap& heap, ProgramTypes& types, HeapGraph& graph,
            TypedWalk& walk, const ScanProgress& progress);

  // In this order. First, all that is declared.
  void follow_declared() { disputes_.settle(); }
  // On the blocks that typed pointers lead to.
  void vote();
  // On the lost blocks that point to others. These are among them, if they are lost.
  void vote_on_lost(std::span<const SampledCell> samples);
  // Once the graph has its guesses: on all that those lead to. What that leaves takes its type from
  // the stacks that made its samples, as in ScanRequest.
  using SiteStacks = std::span<const std::vector<Address>>;
  void vote_past_untyped(std::span<const SampledCell> samples, SiteStacks stacks);

 private:
  using Group = OpenPointer::Group;
  using Target = OpenPointers::Target;

  // Beside a group so many times larger, guesses at the same blocks are taken to be stale.
  static constexpr std::uint64_t far_fewer = 16;

  void follow_links();
  void vote_on(Group group);
  void carry_out(Group group, const Target& target);
  void check_texts();
  bool apply(const TypeVote::Verdict& verdict, const OpenPointer& pointer, const Target& target);
  void fall_back(const TypeVote::Verdict& verdict, const OpenPointer& pointer,
                 const Target& target);
  bool walk_header(const OpenPointer& pointer, const Target& target);
  TypeFit::Sample look_at(const Target& target, std::uint64_t most);
  bool is_new(Node node) const;
  void open_guesses(Node node, OpenPointer::Source source, const Type* context);
  void pass_through(Group group, std::vector<Node> cells);
  void finish_passing();
  void spread_sites(std::span<const SampledCell> samples, SiteStacks stacks);
  void weaken_stale();
  void check_in();

  const ProcessImage& image_;
  const BlockIndex& index_;
  ProgramTypes& types_;
  HeapGraph& graph_;
  TypedWalk& walk_;
  OpenPointers& open_ = walk_.open_pointers;
  const ScanProgress& progress_;
  TypeFit fit_;
  TypeVote vote_;
  Disputes disputes_;
  std::vector<TypeVote::Verdict> verdicts_;  // By group.
  LargeArray<Group> group_of_;             // The first that each cell was in, or a far larger one.
  LargeArray<std::uint8_t> header_walks_;  // By cell.
  std::map<Group, std::vector<Node>> to_pass_;
  std::vector<std::pair<Target, Group>> texts_;  // To be checked.
  AddressRange written_;
  bool has_weakened_ = false;  // Some guess.
  bool wants_whole_groups_ = false;
  std::uint32_t steps_ = 0;
};

}  // namespace heapspy
