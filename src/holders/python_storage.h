#pragma once

#include <functional>
#include <span>
#include <vector>

#include "holders/graph.h"
#include "python/dicts.h"
#include "scan/heaps/slabs/record_reader.h"

namespace heapspy {

// Calls visit(place, value) for each word that is not null. It ends where memory does.
template <typename Tick, typename Visit>
void for_each_slot_in(const MemoryReader& memory, const MemoryMap& map, Address first,
                      std::uint64_t count, std::uint64_t stride, const Tick& tick,
                      const Visit& visit) {
  for (std::uint64_t index = 0; index < count; ++index) {
    const Address place = first + index * stride;
    const auto word = memory.read<MachineWord>(place);
    if (word && *word != 0) visit(place, Address(*word));
    // A page of empty slots may be absent.
    if (!word && find_mapping(map, place) == nullptr) return;
    if (!word) index += ((place + 1).align_up(page_size) - place - 1) / stride;
    tick();
  }
}

// Copies the entries of Python's containers. A running process may move them to a new block at any
// time, so a copy counts only if it is whole, and its container led to the same block before and
// after. Otherwise it is made again. Containers are read in batches, which share those reads.
class PythonStorage {
 public:
  enum class Form : std::uint8_t {
    list,
    set,
    deque,
    dict,
    attributes,     // A dict whose keys are names.
    ordered_nodes,  // They keep an OrderedDict's order, and hold nothing that the dict does not.
  };
  struct Container {
    Address address;
    Node node;
    BlockKind part;  // The kind of its blocks.
    Form form;
  };
  struct Copy {
    Container container;
    std::uint64_t count;
    bool shares_keys;  // With the other instances of a class.
    std::span<const Address> blocks;
    std::span<const Address> entries;  // Of a dict: each key, and then its value.
  };

  PythonStorage(const ProcessImage& image, RecordReader& memory, const python::Dicts& dicts,
                const python::ObjectLayout& layout, std::function<void()> tick,
                std::function<void(const Copy&)> deliver);

  // Its copy is delivered now, or in a later call.
  void add(const Container& container);
  // Goes on with those that are left, and waits a little if they keep moving. False if there are
  // none.
  bool catch_up();

 private:
  // What a container says of its storage.
  struct Head {
    Address type;
    Address table;
    Address values;           // Of a dict that shares its keys.
    std::uint64_t slots = 0;  // In the table. Of a deque: before its first entry.
    std::uint64_t count = 0;
  };
  struct Job {
    Container container;
    Head head;
    std::uint64_t found = 0;
    std::size_t blocks_end = 0;
    std::size_t entries_end = 0;
  };

  Address pointer(Address address) const { return memory_.read_pointer(address); }
  std::uint64_t number(Address address) const { return pointer(address).value(); }
  Head read_head(const Container& container) const;
  void read_batch();
  bool is_sound(const Job& job) const;
  // These return how many entries they found.
  std::uint64_t copy(Form form, const Head& head);
  std::uint64_t copy_slots(LargeArray<Address>& into, Address first, std::uint64_t count,
                           std::uint64_t stride = word_size);
  std::uint64_t copy_deque(const Head& head);
  std::uint64_t copy_dict(const Head& head);

  const ProcessImage& image_;
  RecordReader& memory_;
  const python::Dicts& dicts_;
  const python::ObjectLayout& layout_;
  const std::function<void()> tick_;
  const std::function<void(const Copy&)> deliver_;

  std::vector<Job> batch_;
  std::uint64_t batch_weight_ = 0;
  std::vector<Container> unsettled_;
  int retries_ = 0;
  LargeArray<Address> blocks_;
  LargeArray<Address> entries_;
};

}  // namespace heapspy
