#include "types/program_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/text.h"
#include "symbols/demangle.h"
#include "types/spelling.h"
#include "types/thread_data.h"

namespace heapspy {
namespace {

bool is_c_library(const Module& module) {
  const std::string_view name = base_name(module.path);
  return name.starts_with("libc.") || name.starts_with("libc-") || name.starts_with("ld-") ||
         name.starts_with("libpthread");
}

std::multiset<std::string_view> words_in(std::string_view name) {
  std::multiset<std::string_view> words;
  while (!name.empty()) {
    const auto* const end = std::ranges::find_if(
        name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; });
    if (end != name.begin()) words.emplace(name.begin(), end);
    name.remove_prefix(std::min<std::size_t>(end - name.begin() + 1, name.size()));
  }
  return words;
}

std::string_view own_name(std::string_view qualified) {
  const std::string_view name = without_arguments(qualified);
  return name.substr(name.rfind(':') + 1);
}

// A compiler and a demangler spell one class differently. 0 if they cannot mean the same.
std::size_t likeness(std::string_view one, std::string_view other) {
  if (own_name(one) != own_name(other)) return 0;
  std::vector<std::string_view> shared;
  std::ranges::set_intersection(words_in(one), words_in(other), std::back_inserter(shared));
  return shared.size();
}

// Two statics of one name go by their files, as in "users.c: cache", with as much as it takes.
void tell_apart(std::vector<Variable>& variables) {
  std::map<std::string, std::vector<Variable*>> namesakes;
  for (Variable& variable : variables) namesakes[variable.name].push_back(&variable);
  for (const auto& [name, group] : namesakes) {
    if (group.size() == 1) continue;
    std::map<std::string_view, std::set<std::string_view>> paths;
    const auto file_of = [](const Variable* each) { return declaring_file(each->entry); };
    for (Variable* const each : group) paths[base_name(file_of(each))].insert(file_of(each));
    std::map<std::string_view, int> seen;
    for (Variable* const each : group) {
      const std::string_view base = base_name(file_of(each));
      const int number = ++seen[file_of(each)];
      each->name = fmt::format("{}{}: {}", paths[base].size() > 1 ? file_of(each) : base,
                               number > 1 ? fmt::format(" #{}", number) : "", name);
    }
  }
}

}  // namespace

ProgramTypes::ProgramTypes(std::span<const Module* const> modules, DebugFiles& debug_files,
                           std::span<const TypeHint> hints, Progress progress)
    : debug_files_(debug_files),
      progress_(std::move(progress)),
      hints_(hints),
      reader_([this](std::string_view name) { return find_definition(name); },
              [this](std::string_view name) {
                return std::ranges::any_of(
                    indexes_, [&](const ModuleIndex* index) { return index->has_own_crate(name); });
              },
              hints) {
  for (const Module* const module : modules) {
    if (!module->image) continue;
    for (const Segment& segment : module->image->segments())
      segments_[module->range_of(segment).end] = {module->range_of(segment).start, module};
  }
}

const Module* ProgramTypes::module_at(Address address) const {
  const auto segment = segments_.upper_bound(address);
  return segment != segments_.end() && segment->second.first <= address ? segment->second.second
                                                                        : nullptr;
}

ProgramTypes::Opened& ProgramTypes::opened(const Module& module) {
  const auto [place, is_new] = opened_.try_emplace(&module);
  Opened& entry = place->second;
  if (!is_new || is_c_library(module)) return entry;
  progress_(0);
  if (DebugInfo* const info = entry.names.emplace(module, debug_files_).debug_info())
    indexes_.push_back(&entry.index.emplace(info->files(), progress_));
  return entry;
}

std::vector<Notice> ProgramTypes::obstacles(const Module* wanted) const {
  std::vector<Notice> notices;
  for (const auto& [module, entry] : opened_) {
    const auto obstacle = entry.names ? entry.names->obstacle() : std::nullopt;
    if (obstacle && (module == wanted || obstacle->kind == NoticeKind::unread_debug_info))
      notices.push_back(*obstacle);
  }
  return notices;
}

std::optional<Dwarf_Die> ProgramTypes::find_definition(std::string_view name) {
  std::optional<Dwarf_Die> alias;
  for (const ModuleIndex* const index : indexes_) {
    const auto found = index->definition(name);
    if (found && tag_of(*found) != DW_TAG_typedef) return found;
    if (!alias) alias = found;
  }
  return alias;
}

void ProgramTypes::add_variable(std::vector<Variable>& variables, Dwarf_Die entry,
                                const LocationContext& context, const std::string& function) {
  auto location = locate(entry, context);
  if (!location || text_attribute(entry, DW_AT_name).empty()) return;
  const Type& type = reader_.type_of(entry);
  // A class that only its library describes may have any.
  if (!type.has_pointers && type.kind != Type::Kind::unknown) return;
  std::string name = function.empty()
                         ? reader_.scopes.qualified_name(entry)
                         : fmt::format("{}: {}", function, text_attribute(entry, DW_AT_name));
  // Rust's thread_local! hides its variable in a function that has the user's name for it.
  name.resize(std::min(name.size(), name.find("::{constant#")));
  const bool is_standard =
      is_from_standard_library(name) || text_attribute(entry, DW_AT_name).starts_with("__for_");
  const auto hint = std::ranges::find_if(
      hints_, [&](const TypeHint& each) { return each.record.empty() && each.field == name; });
  if (hint != hints_.end()) hints_on_variables_.insert(&*hint);
  variables.push_back({std::move(name), &type, std::move(*location), is_standard,
                       hint != hints_.end() ? &reader_.carry(*hint) : nullptr, entry});
}

std::vector<Variable> ProgramTypes::statics(const Module& module, Storage storage,
                                            const LocationContext& context) {
  std::vector<Variable> variables;
  std::set<Address> seen;  // Each unit describes an inline variable again.
  for (const Dwarf_Die entry : opened(module).index->variables()) {
    const auto location = storage_of(entry) == storage ? locate(entry, context) : std::nullopt;
    if (!location) continue;
    const auto is_writable = [&](const Segment& segment) {
      return segment.writable && module.range_of(segment).contains(location->address);
    };
    if (!location->address || ((storage != Storage::global ||
                                std::ranges::any_of(module.image->segments(), is_writable)) &&
                               seen.insert(location->address).second))
      add_variable(variables, entry, context, "");
    progress_(1);
  }
  tell_apart(variables);
  return variables;
}

std::vector<Variable> ProgramTypes::globals(const Module& module, const MemoryReader& memory) {
  if (!open(module)) return {};
  return statics(module, Storage::global, {.memory = memory, .bias = module.bias});
}

std::vector<Variable> ProgramTypes::thread_locals(const Module& module, Address thread_pointer,
                                                  const MemoryReader& memory) {
  const Address data = open(module) ? find_thread_data(module, thread_pointer, memory) : Address();
  if (!data) return {};
  return statics(module, Storage::thread_local_data,
                 {.memory = memory, .bias = module.bias, .thread_data = data});
}

void ProgramTypes::add_locals(std::vector<Variable>& variables, Dwarf_Die scope,
                              const LocationContext& context, const std::string& function,
                              int depth) {
  if (depth >= deepest_nesting) return;
  const auto for_each = [&](int one, int other, const auto& visit) {
    for_each_child(scope, [&](Dwarf_Die child) {
      if (tag_of(child) == one || tag_of(child) == other) visit(child);
    });
  };
  for_each(DW_TAG_variable, DW_TAG_formal_parameter, [&](Dwarf_Die child) {
    if (storage_of(child) == Storage::automatic) add_variable(variables, child, context, function);
  });
  for_each(DW_TAG_lexical_block, DW_TAG_inlined_subroutine, [&](Dwarf_Die child) {
    if (dwarf_haspc(&child, context.frame.registers.pc().value() - context.bias) != 1) return;
    const bool is_call = tag_of(child) == DW_TAG_inlined_subroutine;
    add_locals(variables, child, context, is_call ? function_name(child) : function, depth + 1);
  });
}

std::string ProgramTypes::function_name(Dwarf_Die function) {
  const std::string name = reader_.scopes.qualified_name(function);
  return name.starts_with("operator()") ? "a lambda" : spell_type(without_arguments(name));
}

std::vector<Variable> ProgramTypes::locals(const FrameState& frame, Address frame_end,
                                           const MemoryReader& memory) {
  const Module* const module = module_at(frame.registers.pc());
  if (module == nullptr || !open(*module)) return {};
  const auto function =
      opened(*module).names->debug_info()->function_at(module->file_address(frame.registers.pc()));
  std::vector<Variable> variables;
  if (function) {
    add_locals(variables, *function, {memory, module->bias, {}, frame, frame_end, function},
               function_name(*function), 0);
  }
  return variables;
}

std::optional<Dwarf_Die> ProgramTypes::function_at(Address address) {
  const Module* const module = module_at(address);
  if (module == nullptr || !open(*module)) return std::nullopt;
  return opened(*module).names->debug_info()->function_at(module->file_address(address));
}

std::vector<Dwarf_Die> ProgramTypes::functions_at(Address address) {
  const Module* const module = module_at(address);
  if (module == nullptr || !open(*module)) return {};
  return opened(*module).names->debug_info()->functions_at(module->file_address(address));
}

const Symbol* ProgramTypes::symbol_at(Address address) {
  const Module* const module = module_at(address);
  if (module == nullptr || !opened(*module).names) return nullptr;
  return opened(*module).names->symbol_at(module->file_address(address));
}

std::string ProgramTypes::global_name(const Module& module, const Symbol& symbol) {
  return opened(module).names->symbols().variable_name(symbol);
}

std::optional<Dwarf_Die> ProgramTypes::class_of_function(Address address) {
  const auto function = function_at(instruction_at(address));
  const auto scope = function ? reader_.scopes.scope_of(*function) : std::nullopt;
  return scope && is_record(tag_of(*scope)) ? scope : std::nullopt;
}

// A class's own virtual functions say which it is. It may have none, and a linker may fold them
// into another's, so its name decides among them.
const Type* ProgramTypes::class_with_vtable(Address vtable, const std::string& name,
                                            const MemoryReader& memory) {
  constexpr std::size_t most_slots = 32;
  if (const Module* const module = module_at(vtable); module == nullptr || !open(*module))
    return nullptr;
  if (const Type* const named = reader_.find(spell_type(name))) return named;
  const Type* best = nullptr;
  std::pair<std::size_t, std::uint64_t> best_score;
  for (std::size_t slot = 0; slot < most_slots; ++slot) {
    const Address function = memory.read_pointer(vtable + slot * word_size);
    const Module* const module = module_at(function);
    if (module == nullptr || !module->range.contains(function)) break;
    const auto entry = class_of_function(function);
    if (!entry) continue;
    const Type& type = reader_.read(entry);
    const std::pair score(name.empty() ? 1 : likeness(name, reader_.scopes.qualified_name(*entry)),
                          type.size);
    if (score.first == 0 || score <= best_score) continue;
    best = &type;
    best_score = score;
  }
  return best;
}

const Type* ProgramTypes::callable_of(Address manager) {
  const auto entry = class_of_function(manager);
  if (!entry) return nullptr;
  const std::vector<const Type*>& arguments = *reader_.read(entry).arguments;
  return arguments.empty() ? nullptr : arguments.back();
}

const Type* ProgramTypes::type_with_vtable(Address vtable, const MemoryReader& memory) {
  const Module* const module = module_at(vtable);
  if (module == nullptr || !open(*module)) return nullptr;
  Opened& entry = opened(*module);
  if (!entry.vtables) {
    entry.vtables.emplace();
    for (const Dwarf_Die variable : entry.index->variables()) {
      const auto type = entry_attribute(variable, DW_AT_type);
      const auto content = type ? entry_attribute(*type, DW_AT_containing_type) : std::nullopt;
      const auto location = content ? locate(variable, {memory, module->bias}) : std::nullopt;
      if (location) entry.vtables->emplace(location->address, *content);
    }
  }
  const auto found = entry.vtables->find(vtable);
  return found != entry.vtables->end() ? &reader_.read(found->second) : nullptr;
}

std::vector<const Type*> ProgramTypes::arguments_of(Address function) {
  const Module* const module = module_at(function);
  if (module == nullptr || !open(*module)) return {};
  auto entry = opened(*module).names->debug_info()->function_at(
      module->file_address(instruction_at(function)));
  if (entry && has_attribute(*entry, DW_AT_abstract_origin))
    entry = entry_attribute(*entry, DW_AT_abstract_origin);
  return entry ? reader_.read_arguments(*entry) : std::vector<const Type*>();
}

std::size_t ProgramTypes::count_records(std::uint64_t least, std::uint64_t most) const {
  std::size_t count = 0;
  for (const ModuleIndex* const index : indexes_)
    count += index->records_of_size(least, most).size();
  return count;
}

std::vector<const Type*> ProgramTypes::records_of_size(std::uint64_t least, std::uint64_t most) {
  std::vector<const Type*> records;
  for (const ModuleIndex* const index : indexes_) {
    for (const Dwarf_Die entry : index->records_of_size(least, most)) {
      records.push_back(&reader_.read(entry));
      progress_(1);
    }
  }
  return records;
}

std::vector<const Type*> ProgramTypes::records_with_tail() {
  std::vector<const Type*> records;
  for (const ModuleIndex* const index : indexes_) {
    for (const Dwarf_Die entry : index->records_with_tail()) {
      if (const Type& type = reader_.read(entry); !type.fields.empty()) records.push_back(&type);
    }
  }
  return records;
}

std::string ProgramTypes::find_flaw(const TypeHint& hint) {
  if (hint.record.empty()) {
    if (reader_.find(hint.type) == nullptr) return "no debug file defines " + hint.type;
    return hints_on_variables_.contains(&hint)
               ? ""
               : "no variable with pointers is called " + hint.field;
  }
  const Type* const record = reader_.find(hint.record);
  for (const std::string& name : {hint.record, hint.type}) {
    if (reader_.find(name) == nullptr) return "no debug file defines " + name;
  }
  const auto field = std::ranges::find(record->fields, hint.field, &Field::name);
  if (field == record->fields.end()) return fmt::format("{} has no {}", hint.record, hint.field);
  return field->type->size < word_size ? hint.field + " is too small for a pointer" : "";
}

}  // namespace heapspy
