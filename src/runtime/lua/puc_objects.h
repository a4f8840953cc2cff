#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <cstdint>
#include "base/thread_shape.h"
#include "runtime/lua/objects.h"

namespace heapspy::lua {

// Where the fields are in the reference implementation, in bytes.
struct PucLayout {
  bool is_5_1;
  ThreadShape shape;
  // Only the interpreter's function refers to this message.
  std::string_view interpreter_message;
  struct {
    std::uint8_t vm, call, stack, error_jump, size;
  } thread;
  struct {
    std::uint16_t registry, white, main_thread;
  } vm;
  struct {
    std::uint8_t prototype, upvalues, upvalue_count;
  } closure;
  struct {
    std::uint8_t tag, code, code_size, chunk, first_line, lines, line_count, locals, local_count,
        parameter_count, upvalue_names, upvalue_name_size, constants, constant_count;
  } prototype;
  struct {
    std::uint8_t metatable, nodes, node_size, key, key_tag;
  } table;
};

inline constexpr PucLayout puc_5_1{
    .is_5_1 = true,
    // The stack up to its top, and the records of calls.
    .shape = {.size = 184, .tag_field = 8, .tag = 8, .parts = {{{64, 16, 0, 16}, {80, 40, 0, 40}}}},
    .interpreter_message = "'for' initial value must be a number",
    .thread = {.vm = 32, .call = 40, .stack = 64, .error_jump = 168, .size = 184},
    .vm = {.registry = 160, .white = 32, .main_thread = 176},
    .closure = {.prototype = 32, .upvalues = 40, .upvalue_count = 11},
    .prototype = {.tag = 9,
                  .code = 24,
                  .code_size = 80,
                  .chunk = 64,
                  .first_line = 96,
                  .lines = 40,
                  .line_count = 84,
                  .locals = 48,
                  .local_count = 92,
                  .parameter_count = 113,
                  .upvalue_names = 56,
                  .upvalue_name_size = 8,
                  .constants = 16,
                  .constant_count = 76},
    .table = {.metatable = 16, .nodes = 32, .node_size = 40, .key = 16, .key_tag = 24}};

inline constexpr PucLayout puc_5_4{
    .is_5_1 = false,
    .shape = {.size = 200,
              .tag_field = 8,
              .tag = 8,
              .parts = {{{48, 16, 0, 256}, {32, 32, 16, 64}}}},
    .interpreter_message = "'for' step is zero",
    .thread = {.vm = 24, .call = 32, .stack = 48, .error_jump = 88, .size = 200},
    .vm = {.registry = 64, .white = 100, .main_thread = 264},
    .closure = {.prototype = 24, .upvalues = 32, .upvalue_count = 10},
    .prototype = {.tag = 10,
                  .code = 64,
                  .code_size = 24,
                  .chunk = 112,
                  .first_line = 44,
                  .lines = 88,
                  .line_count = 28,
                  .locals = 104,
                  .local_count = 36,
                  .parameter_count = 10,
                  .upvalue_names = 80,
                  .upvalue_name_size = 16,
                  .constants = 56,
                  .constant_count = 20},
    .table = {.metatable = 40, .nodes = 24, .node_size = 24, .key = 16, .key_tag = 9}};

class PucObjects final : public Objects {
 public:
  static constexpr std::uint64_t slot_size = 16;

  PucObjects(const VmMemory& memory, const PucLayout& layout) : Objects(memory), layout_(layout) {}

  Address vm_of(Address thread) const override;
  std::optional<CollectorState> collector_of(Address vm) const override;
  std::optional<Prototype> prototype_of(Address closure) const override;
  int line_at(const Prototype& prototype, std::uint64_t index) const override;
  std::vector<Address> constant_texts(const Prototype& prototype) const override;
  std::vector<Binding> locals(const Call& call) const override;
  std::vector<Binding> upvalues(Address closure) const override;
  std::vector<Binding> fields(Address table) const override;
  Value registry(Address vm) const override { return value_at(memory(), vm + layout_.vm.registry); }

  Value value_at(const PagedMemory& where, Address slot) const;
  bool holds_function(Address slot) const;
  // Empty unless there is one at that address.
  std::optional<Prototype> prototype_at(Address address) const;
  // True if the instruction before `pc` allocates without saving the pc first.
  bool follows_constructor(const Prototype& prototype, Address pc) const;

 private:
  std::uint8_t tag_of(Address object) const { return memory().byte(object + 8); }

  const PucLayout& layout_;
};

}  // namespace heapspy::lua
