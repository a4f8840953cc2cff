#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace heapspy {

// A program's types, as far as they say where pointers are. All offsets are in bytes.

// Types refer to each other in cycles, and most are never needed. While it is being made, a value
// reads as its default.
template <typename Value>
class Lazy {
 public:
  Lazy() = default;
  explicit Lazy(std::function<Value()> make) : make_(std::move(make)) {}
  explicit Lazy(Value value) : value_(std::move(value)) {}

  const Value& operator*() const {
    if (make_) value_ = std::exchange(make_, {})();
    return value_;
  }

 private:
  mutable std::function<Value()> make_;
  mutable Value value_{};
};

struct Type;

// How much a pointer says about who owns its target, the least first.
enum class Hold : std::uint8_t {
  stray,     // A word that looks like a pointer, where the type has none.
  guessed,   // The same, in memory of no known type.
  interior,  // It points inside a block, or is known not to own it.
  opaque,    // A `void*`, which is as often a callback's argument as an owner.
  raw,
  shared,
  sole,
};

struct Field {
  std::string name;  // As declared. Empty for a base class.
  std::uint64_t offset = 0;
  const Type* type = nullptr;
  std::string shown;                 // In paths. Empty for a base, and inside standard libraries.
  std::optional<std::uint64_t> tag;  // In a choice. The one without is the default.
  const Type* hint = nullptr;        // See Type::is_hint.
};

// What a value means. containers.cpp describes the standard libraries' types in these terms.
namespace form {

struct Plain {};
struct Record {
  std::vector<Field> fields;
};
struct Union {};
// One of the fields, by a tag.
struct Choice {
  std::uint64_t tag = 0;
  std::uint64_t tag_size = 0;
  std::vector<Field> fields;

  const Field* chosen(std::uint64_t value) const {
    const std::uint64_t mask = tag_size < 8 ? (1ULL << 8 * tag_size) - 1 : ~0ULL;
    const Field* found = nullptr;
    for (const Field& field : fields) {
      if (field.tag ? (*field.tag & mask) == value : found == nullptr) found = &field;
    }
    return found;
  }
};
struct Array {
  const Type* element = nullptr;
  std::uint64_t count = 0;
};
struct Pointer {
  std::uint64_t offset = 0;
  const Type* target = nullptr;
  Hold hold = Hold::raw;
  bool is_to_array = false;
};
struct Text {
  std::uint64_t pointer = 0;
  bool is_flagged = false;  // The pointer is one only if the value's lowest bit is set.
};
// Elements side by side, after `header` bytes.
struct Span {
  std::uint64_t pointer = 0;
  std::uint64_t end = 0;  // A pointer past the last, or else their number.
  bool is_counted = false;
  const Type* element = nullptr;
  Hold hold = Hold::sole;
  std::uint64_t header = 0;
  struct Ring {
    std::uint64_t head = 0;
    std::uint64_t capacity = 0;
  };
  std::optional<Ring> ring;
};
// A list, a tree or a chained hash table: a block for each element.
struct Nodes {
  std::uint64_t first = 0;
  std::vector<std::uint64_t> links;  // In a node.
  std::uint64_t payload = 0;         // In a node.
  const Type* element = nullptr;
  std::optional<std::uint64_t> buckets;
};
// An array of pointers to blocks of elements.
struct Deque {
  std::uint64_t map = 0;
  std::uint64_t first_block = 0;  // These two point into that array.
  std::uint64_t last_block = 0;
  // Pointers to the first element and past the last. Or else, the first's index and their number;
  // `last_block` then points past the last block.
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  bool is_counted = false;
  std::uint64_t per_block = 0;
  const Type* element = nullptr;
};
// Rust's hash table. Its pointer is to a control byte for each slot, and the slots lie below.
struct Table {
  std::uint64_t control = 0;
  std::uint64_t mask = 0;
  std::uint64_t count = 0;
  const Type* element = nullptr;
};
struct BTree {
  std::uint64_t root = 0;
  std::uint64_t height = 0;
  std::uint64_t count = 0;
  // In a node: how many keys it has, its arrays of keys and values, and that of its children.
  std::uint64_t used = 0;
  std::vector<Field> columns;
  std::uint64_t children = 0;
  std::uint64_t most_used = 0;
};
// The control block's vtable says what it holds.
struct SharedPointer {
  std::uint64_t control = 0;
  Pointer object;
};
// The function that manages the callable says what it is.
struct ManagedFunction {
  std::uint64_t storage = 0;
  std::uint64_t manager = 0;
};
// A pointer to an object with a vtable, which lies in this value itself if it is small.
struct SmallObject {
  std::uint64_t pointer = 0;
};
// Rust's `dyn`, after `header` bytes.
struct TraitObject {
  std::uint64_t pointer = 0;
  std::uint64_t vtable = 0;
  Hold hold = Hold::raw;
  std::uint64_t header = 0;
};

}  // namespace form

using Form =
    std::variant<form::Plain, form::Record, form::Union, form::Choice, form::Array, form::Pointer,
                 form::Text, form::Span, form::Nodes, form::Deque, form::Table, form::BTree,
                 form::SharedPointer, form::ManagedFunction, form::SmallObject, form::TraitObject>;

struct Type {
  enum class Kind : std::uint8_t { unknown, number, character, pointer, array, record };

  std::uint32_t id = 0;
  Kind kind = Kind::unknown;  // As for `void`, or one that no debug file defines.
  std::string name;           // As people write it.
  std::uint64_t size = 0;
  std::uint64_t alignment = 1;
  bool has_pointers = false;
  bool has_vtable = false;
  bool has_destructor = false;
  bool is_closure = false;
  bool has_name = true;
  bool is_rust = false;
  bool is_standard = false;   // From a language's own library.
  bool is_generic = false;    // An instance of a template, or declared inside one.
  bool is_code = false;       // A pointer to a function.
  bool is_coroutine = false;  // The state of one of Rust's async functions or blocks.
  bool is_hint = false;       // It only carries the user's word on what a container holds.
  std::optional<std::uint64_t> largest;  // Of an enum or a bool, with all of its flags set.
  // Someone else has written it, so its members mean nothing to the user. For a pointer: its
  // target's, even if the library's own debug file defines that. It is costly to find out.
  Lazy<bool> is_library;

  // As declared. A choice's alternatives are among the fields.
  std::vector<Field> fields;
  Lazy<const Type*> target;  // Of a pointer or an array.
  Lazy<std::vector<const Type*>> arguments;

  Lazy<Form> form;
  // A block that only wraps an object, as a shared_ptr's does, goes by the object's name.
  Lazy<const Type*> wrapped;
};

}  // namespace heapspy
