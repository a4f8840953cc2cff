#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "symbols/module_names.h"
#include "types/locations.h"
#include "types/module_index.h"
#include "types/type_reader.h"

namespace heapspy {

struct Variable {
  std::string name;
  const Type* type = nullptr;
  Location location;
  bool is_standard = false;    // It belongs to a language's own library.
  const Type* hint = nullptr;  // See Type::is_hint.
  Dwarf_Die entry{};
};

// The types and variables of a process's modules. A module's debug information is read when it is
// first needed; the C library's never is, since its pointers are the allocator's own.
class ProgramTypes {
 public:
  using Progress = std::function<void(double share)>;

  ProgramTypes(std::span<const Module* const> modules, DebugFiles& debug_files,
               std::span<const TypeHint> hints, Progress progress);

  const TypeStore& store() const { return reader_.store; }
  // With any segment at this address, or null.
  const Module* module_at(Address address) const;
  // Reads its debug information. False if it has none.
  bool open(const Module& module) { return opened(module).index.has_value(); }
  // Before it is opened: it is to be treated as the C library is.
  void pass_over(const Module& module) { opened_.try_emplace(&module); }
  // A debug file for it would be read, and there is none.
  bool lacks_types(const Module& module) { return !open(module) && opened(module).names; }
  // The debug information that could not be read so far, and why that of `wanted` was not found.
  std::vector<Notice> obstacles(const Module* wanted) const;

  std::vector<Variable> globals(const Module& module, const MemoryReader& memory);
  std::vector<Variable> thread_locals(const Module& module, Address thread_pointer,
                                      const MemoryReader& memory);
  // Named as in "main: server". Those of inlined calls come after their caller's.
  std::vector<Variable> locals(const FrameState& frame, Address frame_end,
                               const MemoryReader& memory);
  // The one whose code it is, rather than a call that was inlined there.
  std::optional<Dwarf_Die> function_at(Address address);
  // That one, and then each call that was inlined there, the innermost last.
  std::vector<Dwarf_Die> functions_at(Address address);
  // Null unless a module that has been opened defines it.
  const Type* find(std::string_view name) { return reader_.find(name); }
  // That of a variable, or the one that a function returns.
  const Type& type_of(Dwarf_Die entry) { return reader_.type_of(entry); }
  // The one that covers the address, or null.
  const Symbol* symbol_at(Address address);
  std::string global_name(const Module& module, const Symbol& symbol);

  // These give null if the debug information does not say. `name` is the class's, if known.
  const Type* class_with_vtable(Address vtable, const std::string& name,
                                const MemoryReader& memory);
  // What a std::function holds, from the function that manages it.
  const Type* callable_of(Address manager);
  // What a Rust trait object is.
  const Type* type_with_vtable(Address vtable, const MemoryReader& memory);

  // The template arguments of the function that starts here, if any.
  std::vector<const Type*> arguments_of(Address function);

  // These three are about the modules that have been opened. See ModuleIndex.
  std::size_t count_records(std::uint64_t least, std::uint64_t most) const;
  std::vector<const Type*> records_of_size(std::uint64_t least, std::uint64_t most);
  std::vector<const Type*> records_with_tail();

  // Why a hint can have no effect. Empty if it can.
  std::string find_flaw(const TypeHint& hint);

 private:
  struct Opened {
    std::optional<ModuleNames> names;
    std::optional<ModuleIndex> index;
    std::optional<std::map<Address, Dwarf_Die>> vtables;
  };

  Opened& opened(const Module& module);
  std::optional<Dwarf_Die> find_definition(std::string_view name);
  std::optional<Dwarf_Die> class_of_function(Address address);
  std::string function_name(Dwarf_Die function);
  std::vector<Variable> statics(const Module& module, Storage storage,
                                const LocationContext& context);
  void add_variable(std::vector<Variable>& variables, Dwarf_Die entry,
                    const LocationContext& context, const std::string& function);
  void add_locals(std::vector<Variable>& variables, Dwarf_Die scope, const LocationContext& context,
                  const std::string& function, int depth);

  std::map<Address, std::pair<Address, const Module*>> segments_;  // By their ends.
  DebugFiles& debug_files_;
  Progress progress_;
  std::span<const TypeHint> hints_;
  std::set<const TypeHint*> hints_on_variables_;  // Those whose variable has been found.
  std::map<const Module*, Opened> opened_;
  std::vector<const ModuleIndex*> indexes_;
  TypeReader reader_;
};

}  // namespace heapspy
