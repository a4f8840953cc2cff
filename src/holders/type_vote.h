#pragma once

#include <map>

#include "holders/open_pointers.h"
#include "holders/type_fit.h"

namespace heapspy {

// Finds the type of a group of blocks from a few of them. It tries a hint, text, the arguments of
// the container that they lie in, the structures that embed what points to them, and then any
// structure of their size. The wider the choice, the further the best has to lead.
class TypeVote {
 public:
  static constexpr std::size_t most_voters = 32;

  struct Verdict {
    const Type* type = nullptr;
    std::size_t shortest_text = 0;  // Unless it is 0, blocks that such text fills are text.
    bool is_tied = false;           // Some structures fit, and none stands out.
    std::size_t voters = 0;
  };

  TypeVote(const BlockIndex& index, const HeapGraph& graph, ProgramTypes& types, TypeFit& fit)
      : index_(index), graph_(graph), types_(types), fit_(fit) {}

  Verdict decide(const OpenPointer& pointer, std::span<const OpenPointers::Target> targets);
  // No more votes will be taken.
  bool is_spent() const { return voters_left_ <= 0; }

 private:
  using Sample = TypeFit::Sample;
  struct Candidate {
    const Type* type;
    double bonus = 0;
  };

  std::vector<Sample> choose_voters(const OpenPointer& pointer,
                                    std::span<const OpenPointers::Target> targets);
  static std::vector<Candidate> named_candidates(const OpenPointer& pointer, std::uint64_t room);
  std::vector<Candidate> embedders(const OpenPointer& pointer, std::uint64_t room);
  std::vector<Candidate> any_candidates(std::span<const Sample> voters);
  const std::vector<const Type*>& records_for(std::uint64_t room);
  const std::vector<const Type*>& records_with_tail();
  double score_as_array(const OpenPointer& pointer, std::span<const Sample> voters);
  void elect(std::span<const Candidate> candidates, std::span<const Sample> voters, double rival,
             double margin, Verdict& verdict);

  const BlockIndex& index_;
  const HeapGraph& graph_;
  ProgramTypes& types_;
  TypeFit& fit_;
  std::map<std::uint64_t, std::vector<const Type*>> by_room_;
  std::optional<std::vector<const Type*>> with_tail_;
  // What may still be spent, so that the cost stays in step with the heap.
  std::int64_t voters_left_ = 16384 + index_.size() / 128;
  std::int64_t records_left_ = 20'000;
};

// How long the text is that starts at this offset and fills the block. 0 if there is none.
std::size_t filling_text(const TypeFit::Sample& block, std::uint64_t offset);
// Its size allows a block to be of this type.
bool has_room_for(const Type& type, std::uint64_t room);

}  // namespace heapspy
