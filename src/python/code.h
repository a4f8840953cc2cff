#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "python/strings.h"

namespace heapspy::python {

// 0 stands for a field that a version lacks.
struct CodeLayout {
  std::uint8_t first_line, file, name, line_table, constants, version, executors, bytecode;
  std::array<std::uint8_t, 3> variable_names;
};

// For a known version.
const CodeLayout& code_layout(int minor);

// The fields of a code object. Another object that takes its address differs in some of them.
struct CodeHead {
  Address address;
  Address file;
  Address name;
  Address line_table;
  Address constants;
  int first_line = 0;
  std::uint32_t version = 0;
  bool is_compiled = false;  // By the JIT.

  bool operator==(const CodeHead&) const = default;
};

// Which line each stretch of a function's bytecode comes from.
class LineTable {
 public:
  LineTable() = default;
  LineTable(int minor, ByteView encoded, int first_line);

  // For an offset in two-byte units. It is 0 if the instruction has no line, and empty past the
  // end.
  std::optional<int> line_at(std::uint64_t offset) const;
  int last_line() const;

 private:
  struct Stretch {
    std::uint64_t end;
    int line;
  };

  void decode_pairs(ByteView encoded, std::int64_t line);
  void decode_locations(ByteView encoded, std::int64_t line);
  void add(std::uint64_t units, std::int64_t line);

  std::vector<Stretch> stretches_;
};

struct Code {
  std::string file;
  std::string name;  // Qualified, from 3.11.
  LineTable lines;
};

class CodeReader {
 public:
  explicit CodeReader(const Interpreter& interpreter);

  // These two are empty unless it is a live code object.
  std::optional<CodeHead> head(const MemoryReader& memory, Address code) const;
  std::optional<Code> read(const MemoryReader& memory, const CodeHead& head) const;
  // In the order of a frame's slots: arguments and locals, cells, and then free variables.
  std::vector<std::string> variable_names(const MemoryReader& memory, Address code) const;
  // The tuples with those, and with the globals and attributes that it uses.
  std::vector<Address> name_tuples(const MemoryReader& memory, Address code) const;
  // Of the instruction at a frame's position, in two-byte units. Empty before the first.
  std::optional<std::uint64_t> offset_of(Address code, std::uint64_t position) const;

 private:
  int minor_;
  Address code_type_;
  Strings strings_;
};

}  // namespace heapspy::python
