#pragma once

#include <absl/container/flat_hash_set.h>

#include <string_view>

#include "python/code.h"

namespace heapspy::python {

// What is shown in place of a name that came from data.
inline constexpr std::string_view hidden_class = "<class>";
inline constexpr std::string_view hidden_module = "<module>";

// The names that a program's code spells. Any other name of an attribute, class or module has come
// from data, such as a request, and may be a secret.
class Vocabulary {
 public:
  explicit Vocabulary(const Interpreter& interpreter);

  // The names and constants of a code object.
  void add_code(const MemoryReader& memory, Address code);
  // Each identifier in it.
  void add_text(std::string_view text);
  // A file's path spells the name of its module.
  void add_path(std::string_view path);
  void add_everything() { has_everything_ = true; }

  bool has(std::string_view name) const;
  // For one such as "app.models".
  bool has_each_part(std::string_view dotted) const;

 private:
  void add(std::string_view name);
  void add_names_in(const MemoryReader& memory, Address object, int depth);

  Strings strings_;
  CodeReader codes_;
  absl::flat_hash_set<std::size_t> hashes_;
  absl::flat_hash_set<Address> seen_;
  absl::flat_hash_map<Address, bool> is_file_;  // By the str that names some code's origin.
  bool has_everything_ = false;
};

}  // namespace heapspy::python
