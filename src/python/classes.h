#pragma once

#include <deque>
#include <string>
#include <vector>

#include "python/dicts.h"
#include "python/vocabulary.h"

namespace heapspy::python {

// The built-in class that says where an object has its references.
enum class Shape : std::uint8_t {
  other,  // Any of its fields may be one.
  plain,  // It has none, as with a number.
  text,
  tuple,
  list,
  dict,
  ordered_dict,
  set,
  deque,
  module,
  type,
  function,
  code,
  generator,  // Or a coroutine.
  frame,
  weak,
};

struct Class {
  // A field that Python code knows by name, such as one of __slots__.
  struct Member {
    std::uint64_t offset;
    std::string name;
  };

  std::uint32_t id = 0;  // From 1.
  Address address;
  // These two are fit to show: they have a placeholder for what came from data.
  std::string name;      // "app.Desk", or "dict".
  std::string own_name;  // "Desk"
  Shape shape = Shape::other;
  std::uint64_t shape_size = 0;  // Of an instance of that built-in class.
  std::uint64_t size = 0;
  std::uint64_t item_size = 0;
  std::uint8_t header_bytes = 0;  // In an instance's block, before it.
  std::int64_t dict_offset = 0;   // From the end, if it is negative.
  std::int64_t weak_list_offset = 0;
  bool has_managed_dict = false;
  bool has_values_after = false;
  bool is_metaclass = false;
  bool is_from_python = false;  // A class statement made it.
  Address shared_keys;          // The names of its instances' attributes.
  std::vector<Member> members;  // With those of its bases.
};

// Reads classes, each once.
class Classes {
 public:
  Classes(const MemoryReader& memory, const Interpreter& interpreter, const ObjectLayout& layout,
          const Vocabulary& vocabulary)
      : memory_(memory), interpreter_(interpreter), layout_(layout), vocabulary_(vocabulary) {}

  // Whether the interpreter's own classes are as the layout says.
  bool fit_layout();
  // Null if there is none at that address.
  const Class* at(Address address) { return at(address, 0); }
  const Class* known_at(Address address) const;
  const Class& operator[](std::uint32_t id) const { return classes_[id - 1]; }
  // For when the vocabulary has grown.
  void rename_all();

 private:
  // The true name of a class on the heap.
  struct Naming {
    std::uint32_t id;
    std::string module;  // Empty if it has none worth saying.
    std::string own_name;
  };

  const Class* at(Address address, int depth);
  const Class* read(Address address, int depth);
  Naming read_naming(const Class& found, Address dict) const;
  void apply(const Naming& naming);

  const MemoryReader& memory_;
  const Interpreter& interpreter_;
  const ObjectLayout& layout_;
  const Vocabulary& vocabulary_;
  const Address type_type_ = interpreter_.address_of("PyType_Type");
  const Strings strings_{interpreter_};
  const Dicts dicts_{interpreter_, layout_};
  std::deque<Class> classes_;
  std::vector<Naming> namings_;
  absl::flat_hash_map<Address, const Class*> by_address_;
};

}  // namespace heapspy::python
