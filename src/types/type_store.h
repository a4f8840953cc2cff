#pragma once

#include <deque>

#include "base/address.h"
#include "types/type.h"

namespace heapspy {

// Owns types, and makes those that no debug file has.
class TypeStore {
 public:
  TypeStore() { add().name = "void"; }

  const Type& operator[](std::uint32_t id) const { return types_[id]; }
  const Type& unknown() const { return types_.front(); }

  Type& add() {
    Type& type = types_.emplace_back();
    type.id = static_cast<std::uint32_t>(types_.size() - 1);
    return type;
  }

  const Type& pointer_to(const Type& target, Hold hold = Hold::raw) {
    Type& type = add();
    type.kind = Type::Kind::pointer;
    type.name = target.name + "*";
    type.size = type.alignment = word_size;
    type.has_pointers = true;
    type.target = Lazy<const Type*>(&target);
    type.form = Lazy<Form>(Form(form::Pointer{.target = &target, .hold = hold}));
    return type;
  }

  // A map's key and value.
  const Type& pair_of(const Type& first, const Type& second) {
    Type& type = add();
    const Address offset = Address(first.size).align_up(second.alignment);
    type.kind = Type::Kind::record;
    type.name = "std::pair<const " + first.name + ", " + second.name + ">";
    type.alignment = std::max(first.alignment, second.alignment);
    type.size = (offset + second.size).align_up(type.alignment).value();
    type.has_pointers = first.has_pointers || second.has_pointers;
    type.is_standard = type.is_generic = true;
    type.is_library = Lazy<bool>(true);
    type.fields = {{"first", 0, &first, "first"}, {"second", offset.value(), &second, "second"}};
    type.form = Lazy<Form>(Form(form::Record{type.fields}));
    return type;
  }

 private:
  std::deque<Type> types_;
};

}  // namespace heapspy
