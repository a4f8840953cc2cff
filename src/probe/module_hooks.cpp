#include "probe/module_hooks.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/text.h"
#include "probe/function_exits.h"
#include "probe_arch/displaced_code.h"
#include "symbols/demangle.h"
#include "unwind/unwind_tables.h"

namespace heapspy {
namespace {

using Candidate = ModuleHooks::Candidate;
using Sources = std::span<const std::shared_ptr<ElfImage>>;

void for_each_function(Sources sources, const std::function<void(const Symbol&)>& visit) {
  for (const auto& image : sources) {
    image->for_each_symbol([&](const Symbol& symbol) {
      if (symbol.is_function) visit(symbol);
    });
  }
}

bool is_prefixed_entry(const Allocator& allocator, std::string_view name) {
  return !allocator.prefix.empty() && name.starts_with(allocator.prefix) &&
         name.find("alloc") != std::string_view::npos;
}

// Most modules are dismissed here, without their symbols being kept.
bool may_have_hooks(Sources sources) {
  const std::vector<Allocator>& allocators = known_allocators();
  const std::string_view loader = loader_function().name;
  const std::string_view python_exit = python_exit_functions().front().name;
  bool found = false;
  for_each_function(sources, [&](const Symbol& symbol) {
    const std::string_view name = symbol.name;
    found = found || name.ends_with("malloc") || name.ends_with("mallocx") || name == loader ||
            name == python_exit || std::ranges::any_of(allocators, [&](const Allocator& allocator) {
              return is_prefixed_entry(allocator, name);
            });
  });
  return found;
}

// A large program has a hundred thousand of these. No operator or marker is among them.
bool is_other_cpp_name(std::string_view name) {
  return name.starts_with("_ZN") && !name.starts_with("_ZN8tcmalloc");
}

// "Pool::take" for "_ZN4Pool4takeEm".
bool has_source_name(std::string_view symbol, std::string_view name) {
  const std::string_view last_part = name.substr(name.rfind(':') + 1);
  if (!symbol.starts_with("_Z") || symbol.find(last_part) == std::string_view::npos ||
      symbol.find('.') != std::string_view::npos) {
    return false;
  }
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  std::string full = demangle(symbol);
  if (full.starts_with(anonymous)) full.erase(0, anonymous.size());
  return full.starts_with(name) && (full.size() == name.size() || full[name.size()] == '(');
}

class Finder {
 public:
  Finder(const Module& module, Sources sources) : module_(module), sources_(sources) {}

  void add_private(const AllocatorFunction& function) {
    for_each_function(sources_, [&](const Symbol& symbol) {
      if (symbol.name != function.name && !has_source_name(symbol.name, function.name)) return;
      if (Candidate* const added = add(function, symbol)) added->hook.is_private = true;
    });
    if (const auto symbol = function_at_offset(function.name)) {
      if (Candidate* const added = add(function, *symbol)) added->hook.is_private = true;
    }
  }

  void add_known(const HookOptions& options) {
    constexpr std::size_t functions_of_c_library = 3000;
    defined_.reserve(functions_of_c_library);
    for_each_function(sources_, [&](const Symbol& symbol) {
      if (is_other_cpp_name(symbol.name)) return;
      // A static function that happens to have the name is not the one that others call.
      const auto [place, is_new] = defined_.emplace(symbol.name, symbol);
      if (!is_new && symbol.is_global) place->second = symbol;
    });
    add_by_name(loader_function(), "");
    // Before glibc 2.32, the loader has a malloc that it uses only while it starts.
    if (base_name(module_.path).starts_with("ld-") && !defined_.contains("printf")) return;
    for (const Allocator& allocator : known_allocators()) {
      if (const auto prefix = prefix_of(allocator)) add_allocator(allocator, *prefix);
    }
    if (const auto malloc = entry_of("malloc"); malloc && candidate_at(*malloc) == nullptr)
      add_allocator(owner_of_unmarked_malloc(), "");
    if (!found_.allocators.empty()) follow_exits();
    // Others' versions of these end up in the C library's, but gperftools maps memory by itself.
    const bool is_c_library = defined_.contains("__libc_start_main") || defined_.contains("printf");
    if (options.mappings && (is_c_library || defined_.contains("tc_malloc"))) {
      for (const AllocatorFunction& function : mapping_functions()) add_by_name(function, "");
    }
    if (options.exits && options.python) {
      for (const AllocatorFunction& function : python_exit_functions()) add_by_name(function, "");
    }
    if (!is_c_library) return;
    for (const AllocatorFunction& function : restricting_functions()) add_by_name(function, "");
    if (options.exits) {
      for (const AllocatorFunction& function : exit_functions()) add_by_name(function, "");
    }
    if (options.spawns) add_spawn_functions();
  }

  ModuleHooks take() { return std::move(found_); }

 private:
  // "memcached+0x1a2b0". A patch anywhere but at a function's entry would break the program, so the
  // unwind tables have to confirm it.
  std::optional<Symbol> function_at_offset(std::string_view name) const {
    const std::string file = std::string(base_name(module_.path)) + "+0x";
    const auto offset = name.starts_with(file)
                            ? parse_integer<std::uint64_t>(name.substr(file.size()), 16)
                            : std::nullopt;
    if (!offset || !has_jump_breakpoints) return std::nullopt;
    const UnwindTables tables(module_);
    const Address entry = module_.at(*offset);
    if (!tables.is_entry(entry)) return std::nullopt;
    return Symbol{.name = name, .address = *offset, .size = tables.function_at(entry).size()};
  }

  // posix_spawn has two versions.
  void add_spawn_functions() {
    for_each_function(sources_, [&](const Symbol& symbol) {
      for (const AllocatorFunction& function : spawn_functions()) {
        if (symbol.name == function.name) add(function, symbol);
      }
    });
  }

  std::optional<Address> entry_of(std::string_view name) const {
    const auto symbol = defined_.find(name);
    return symbol != defined_.end() ? std::optional(module_.at(symbol->second.address))
                                    : std::nullopt;
  }

  Candidate* candidate_at(Address entry) {
    const auto found = std::ranges::find(found_.candidates, entry,
                                         [](const Candidate& each) { return each.hook.entry; });
    return found != found_.candidates.end() ? &*found : nullptr;
  }

  bool has(const Marker& marker) const {
    return marker.kind == Marker::Kind::text ? !module_.image->find_constant(marker.value).empty()
                                             : defined_.contains(marker.value);
  }

  // Empty unless the module's symbols show that it holds the allocator.
  std::optional<std::string> prefix_of(const Allocator& allocator) const {
    for (const Marker& marker : allocator.markers) {
      if (marker.kind != Marker::Kind::text && has(marker)) return "";
      if (marker.kind != Marker::Kind::prefixed_function) continue;
      for (const auto& [name, symbol] : defined_) {
        if (!name.ends_with(marker.value)) continue;
        std::string prefix(name.substr(0, name.size() - marker.value.size()));
        if (defined_.contains(prefix + "malloc") || defined_.contains(prefix + "sdallocx"))
          return prefix;
      }
    }
    const auto has_any = [&](const std::vector<AllocatorFunction>& functions,
                             std::string_view prefix) {
      return std::ranges::any_of(functions, [&](const AllocatorFunction& function) {
        const std::string name = std::string(prefix) + function.name;
        return is_prefixed_entry(allocator, name) && defined_.contains(name);
      });
    };
    if (has_any(standard_functions(), allocator.prefix) || has_any(allocator.functions, ""))
      return "";
    return std::nullopt;
  }

  // A stripped program exports only what its libraries ask for.
  const Allocator& owner_of_unmarked_malloc() const {
    for (const Allocator& allocator : known_allocators()) {
      for (const Marker& marker : allocator.markers) {
        if (marker.kind == Marker::Kind::text && has(marker)) return allocator;
      }
    }
    return custom_allocator();
  }

  void add_allocator(const Allocator& allocator, const std::string& prefix) {
    const std::size_t before = found_.candidates.size();
    const std::string own_prefix = prefix + std::string(allocator.prefix);
    const auto add_all = [&](const std::vector<AllocatorFunction>& functions) {
      for (AllocatorFunction function : functions) {
        // A malloc of which nothing is known may be a wrapper around another.
        function.signature.nests |=
            function.signature.allocates() && &allocator == &custom_allocator();
        add_by_name(function, prefix);
        add_by_name(function, own_prefix);
      }
    };
    add_all(standard_functions());
    if (!allocator.is_c_library) {
      add_all(extension_functions());
      add_operators(allocator, own_prefix);
    }
    for (const AllocatorFunction& function : allocator.functions) add_own(function, prefix);
    if (found_.candidates.size() == before) return;
    found_.allocators.push_back(
        {&allocator, serves_malloc(before) ? std::nullopt : variable(allocator.usage_variable)});
    add_internals(allocator);
  }

  // Whether the module's malloc is among the candidates from this one on.
  bool serves_malloc(std::size_t first) {
    const auto malloc = entry_of("malloc");
    const Candidate* const candidate = malloc ? candidate_at(*malloc) : nullptr;
    return candidate != nullptr && candidate >= &found_.candidates.at(first);
  }

  std::optional<AddressRange> variable(std::string_view name) const {
    std::optional<AddressRange> found;
    for (const auto& image : name.empty() ? Sources() : sources_) {
      image->for_each_symbol([&](const Symbol& symbol) {
        if (symbol.name == name && !symbol.is_function && symbol.size != 0)
          found = {module_.at(symbol.address), module_.at(symbol.address + symbol.size)};
      });
    }
    return found;
  }

  void add_operators(const Allocator& allocator, const std::string& own_prefix) {
    const bool is_like_malloc = std::ranges::any_of(
        allocator.operator_markers, [this](const Marker& marker) { return has(marker); });
    for (const AllocatorFunction& function : operator_functions()) {
      Candidate* const added = add_by_name(function, "");
      if (added == nullptr || !function.signature.allocates()) continue;
      if (!is_like_malloc) {
        doubtful_operators_.insert(added->hook.entry);
        continue;
      }
      // Unlike the nothrow form, these do not call the program's new handler if they fail.
      const bool is_aligned = takes_alignment(function);
      const auto plain = entry_of(own_prefix + (is_aligned ? "memalign" : "malloc"));
      if (plain && !function.stand_in.empty()) set_stand_in(*added, {*plain, is_aligned});
    }
  }

  // An operator that is only another name for the function is then known to be the allocator's.
  void add_own(const AllocatorFunction& function, const std::string& prefix) {
    const auto entry = entry_of(prefix + function.name);
    if (add_by_name(function, prefix) != nullptr || !entry ||
        doubtful_operators_.erase(*entry) == 0)
      return;
    if (const auto stand_in =
            function.stand_in.empty() ? std::nullopt : entry_of(function.stand_in))
      set_stand_in(*candidate_at(*entry), {*stand_in});
  }

  void add_internals(const Allocator& allocator) {
    const bool is_dedicated =
        !allocator.file_name_part.empty() &&
        base_name(module_.path).find(allocator.file_name_part) != std::string_view::npos;
    if (is_dedicated || (allocator.is_opaque && defined_.contains("__dls3")))
      found_.allocator_internals.push_back(module_.range);
    if (is_dedicated || allocator.internals.empty()) return;
    for_each_function(sources_, [&](const Symbol& symbol) {
      const auto is_part = [&](std::string_view part) {
        return symbol.name.find(part) != std::string_view::npos;
      };
      if (std::ranges::none_of(allocator.internals, is_part)) return;
      found_.allocator_internals.push_back(
          {module_.at(symbol.address), module_.at(symbol.address + symbol.size)});
    });
  }

  // Whether the exit leads to a function that is hooked, here or in the C library.
  bool is_hooked(const FunctionExits::Exit& exit) {
    const auto entry = exit.import.empty() ? exit.target : entry_of(exit.import);
    if (!entry) {
      return std::ranges::find(standard_functions(), exit.import, &AllocatorFunction::name) !=
             standard_functions().end();
    }
    return candidate_at(*entry) != nullptr;
  }

  // Gives each block one chance to be sampled, however the functions were compiled.
  void follow_exits() {
    ExitFinder finder(module_, [this](Address entry) { return candidate_at(entry) != nullptr; });
    std::set<Address> wrappers;
    for (Candidate& candidate : found_.candidates) {
      Hook& hook = candidate.hook;
      if (hook.signature.kind != Signature::Kind::heap) continue;
      const FunctionExits found = finder.exits_of({hook.entry, hook.entry + candidate.size});
      std::ranges::copy(found.continuations, std::back_inserter(found_.allocator_internals));
      std::size_t to_hooks = 0;
      bool jumps_on = false;
      for (const FunctionExits::Exit& exit : found.exits) {
        if (!is_hooked(exit)) continue;
        ++to_hooks;
        jumps_on |= !exit.is_call;
      }
      // mi_cfree asks whose the block is, and then jumps on. It has no room to do any freeing.
      constexpr std::uint64_t tiny = 32;
      candidate.only_passes_on =
          (to_hooks > 0 && to_hooks == found.exits.size()) ||
          (jumps_on && !hook.signature.allocates() && candidate.size <= tiny);
      if (!hook.signature.allocates()) continue;
      // mi_new_nothrow first calls mi_malloc, and does more only if that fails.
      candidate.only_passes_on |= to_hooks > 0 && is_hooked(found.exits.front());
      // A jump leaves no frame by which the inner call would be known as nested, and the stub
      // cannot put its own under a function that throws. A program's own new may add a header to
      // malloc's block, and have its delete inlined.
      const bool can_throw = hook.stand_in || candidate.lacks_stand_in;
      if ((can_throw && jumps_on) || (to_hooks > 0 && doubtful_operators_.contains(hook.entry))) {
        wrappers.insert(hook.entry);
      }
      hook.signature.nests |= jumps_on;
    }
    std::erase_if(found_.candidates,
                  [&](const Candidate& each) { return wrappers.contains(each.hook.entry); });
  }

  static void set_stand_in(Candidate& candidate, Hook::StandIn stand_in) {
    candidate.hook.stand_in = stand_in;
    candidate.lacks_stand_in = false;
  }

  Candidate* add_by_name(const AllocatorFunction& function, const std::string& prefix) {
    const auto symbol = defined_.find(prefix + function.name);
    Candidate* const added = symbol != defined_.end() ? add(function, symbol->second) : nullptr;
    if (added == nullptr || function.stand_in.empty()) return added;
    added->lacks_stand_in = true;
    if (const auto entry = entry_of(prefix + function.stand_in)) set_stand_in(*added, {*entry});
    return added;
  }

  // Null if the function is taken already, under another name.
  Candidate* add(const AllocatorFunction& function, const Symbol& symbol) {
    const Address entry = module_.at(symbol.address);
    if (!module_.range.contains(entry) || candidate_at(entry) != nullptr) return nullptr;
    Candidate& candidate = found_.candidates.emplace_back();
    candidate.size = symbol.size;
    candidate.hook.name = symbol.name;
    candidate.hook.signature = function.signature;
    candidate.hook.exit_stage = function.exit_stage;
    candidate.hook.module = module_.id;
    candidate.hook.entry = entry;
    candidate.hook.patch = entry + symbol.mode;
    return &candidate;
  }

  const Module& module_;
  Sources sources_;
  absl::flat_hash_map<std::string_view, Symbol> defined_;
  std::set<Address> doubtful_operators_;  // They may be the program's, and not the allocator's.
  ModuleHooks found_;
};

}  // namespace

ModuleHooks find_module_hooks(const Module& module, Sources symbol_sources,
                              const HookOptions& options) {
  Finder finder(module, symbol_sources);
  if (may_have_hooks(symbol_sources)) finder.add_known(options);
  for (const AllocatorFunction& function : options.private_functions) finder.add_private(function);
  return finder.take();
}

}  // namespace heapspy
