#pragma once

#include <span>

#include "holders/graph.h"
#include "scan/process_image.h"
#include "types/program_types.h"

namespace heapspy {

// Weighs whether some blocks are of a type, by what they have where it has fields.
//
// One field rules the type out if over a tenth of the blocks contradict it: with a pointer to
// nowhere or to too little room, or an enum or a bool out of range. Otherwise each field adds its
// mean: 3 for a pointer to its own or an already known type; 2 for one to a block that fits, to
// text or to code; 1 for a `void*`; 0.5 for an enum or a bool; and 0 for null.
class TypeFit {
 public:
  struct Sample {
    Address start;
    std::uint64_t room;
    ByteView bytes;  // The first ones.
  };
  static constexpr std::uint64_t most_examined = 16 << 10;

  static constexpr double most_for_contents = 2;

  enum class Depth : std::uint8_t {
    check,  // It reads nothing more, so only a contradiction means anything.
    shape,  // It goes by no block's type, since those are in doubt.
    known,
    deep,  // What the pointers lead to counts too, which takes many reads.
  };

  TypeFit(const ProcessImage& image, const BlockIndex& index, const HeapGraph& graph,
          ProgramTypes& types)
      : image_(image), index_(index), graph_(graph), types_(types) {}

  // Empty if the type is ruled out. With a count, the blocks are arrays of it.
  std::optional<double> score(const Type& type, std::span<const Sample> samples, Depth depth,
                              std::uint64_t count = 1);
  // The bytes stay valid until `forget`.
  Sample read(AddressRange contents);
  void forget() { copies_.clear(); }

 private:
  class Examination;
  std::optional<bool> is_table_for(const Type& candidate, const Type& table, Address address);

  const ProcessImage& image_;
  const BlockIndex& index_;
  const HeapGraph& graph_;
  ProgramTypes& types_;
  absl::flat_hash_map<std::pair<Address, std::uint64_t>, Bytes> copies_;
  absl::flat_hash_map<Address, std::vector<const Type*>> table_arguments_;
};

// How many bytes of text it starts with. 0 if a NUL or the end does not follow those.
std::size_t text_length(ByteView bytes);

}  // namespace heapspy
