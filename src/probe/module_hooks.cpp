#include "probe/module_hooks.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "symbols/demangle.h"

namespace heapspy {
namespace {

using Sources = std::span<const std::shared_ptr<ElfImage>>;

void for_each_function(Sources sources, const std::function<void(const Symbol&)>& visit) {
  for (const auto& image : sources) {
    image->for_each_symbol([&](const Symbol& symbol) {
      if (symbol.is_function) visit(symbol);
    });
  }
}

// The prefix with which `name` matches the marker, if it does.
std::optional<std::string_view> match(std::string_view marker, std::string_view name) {
  if (!marker.starts_with('*'))
    return name == marker ? std::optional(name.substr(0, 0)) : std::nullopt;
  marker.remove_prefix(1);
  return name.ends_with(marker) ? std::optional(name.substr(0, name.size() - marker.size()))
                                : std::nullopt;
}

// Most modules are dismissed here, without their symbols being kept.
bool may_have_hooks(Sources sources) {
  bool found = false;
  for_each_function(sources, [&](const Symbol& symbol) {
    found = found || symbol.name.ends_with("malloc") || symbol.name == loader_function().name;
  });
  return found;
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
      if (Hook* const hook = add(function, symbol)) hook->is_private = true;
    });
  }

  void add_known(const HookOptions& options) {
    for_each_function(sources_, [&](const Symbol& symbol) {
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
    // Others' versions of these end up in the C library's.
    if (!defined_.contains("__libc_start_main") && !defined_.contains("printf")) return;
    if (options.mappings) {
      for (const AllocatorFunction& function : mapping_functions()) add_by_name(function, "");
    }
    add_by_name(prctl_function(), "");
    if (options.exits) {
      for (const AllocatorFunction& function : exit_functions()) add_by_name(function, "");
    }
    if (options.spawns) {
      // posix_spawn has two versions.
      for_each_function(sources_, [&](const Symbol& symbol) {
        for (const AllocatorFunction& function : spawn_functions()) {
          if (symbol.name == function.name) add(function, symbol);
        }
      });
    }
  }

  ModuleHooks take() { return std::move(found_); }

 private:
  std::optional<std::string> prefix_of(const Allocator& allocator) const {
    for (const std::string_view marker : allocator.markers) {
      if (defined_.contains(marker)) return "";
      if (!marker.starts_with('*')) continue;
      for (const auto& [name, symbol] : defined_) {
        const auto prefix = match(marker, name);
        if (prefix && defined_.contains(std::string(*prefix) + "malloc"))
          return std::string(*prefix);
      }
    }
    return std::nullopt;
  }

  void add_allocator(const Allocator& allocator, const std::string& prefix) {
    const std::size_t before = found_.candidates.size();
    const bool is_dedicated =
        !allocator.file_name_part.empty() &&
        base_name(module_.path).find(allocator.file_name_part) != std::string_view::npos;
    const std::string own_prefix = prefix + std::string(allocator.prefix);
    for (AllocatorFunction function : standard_functions()) {
      // A malloc of which nothing is known may be a wrapper around another.
      function.signature.nests |=
          function.signature.allocates() && &allocator == &known_allocators().back();
      add_by_name(function, prefix);
      add_by_name(function, own_prefix);
    }
    if (is_dedicated || std::ranges::any_of(allocator.operator_markers, [&](auto marker) {
          return defined_.contains(marker);
        })) {
      for (const AllocatorFunction& function : operator_functions())
        add_by_name(function, "", own_prefix);
    }
    for (const AllocatorFunction& function : allocator.functions)
      add_by_name(function, prefix, own_prefix);
    if (found_.candidates.size() == before) return;

    found_.allocators.push_back(&allocator);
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

  void add_by_name(AllocatorFunction function, const std::string& prefix,
                   const std::string& stand_in_prefix = "") {
    using enum AllocatorFunction::Throws;
    function.name.insert(0, prefix);
    const auto symbol = defined_.find(function.name);
    const bool is_aligned = function.throws == like_memalign;
    const auto stand_in = defined_.find(stand_in_prefix + (is_aligned ? "memalign" : "malloc"));
    if (symbol == defined_.end() || (function.throws != never && stand_in == defined_.end()))
      return;
    Hook* const hook = add(function, symbol->second);
    if (hook != nullptr && function.throws != never) {
      hook->stand_in = {module_.at(stand_in->second.address), is_aligned};
    }
  }

  // Null if the function is taken already, under another name.
  Hook* add(const AllocatorFunction& function, const Symbol& symbol) {
    const Address entry = module_.at(symbol.address);
    const auto is_same = [entry](const ModuleHooks::Candidate& other) {
      return other.hook.entry == entry;
    };
    if (!module_.range.contains(entry) || std::ranges::any_of(found_.candidates, is_same))
      return nullptr;
    ModuleHooks::Candidate& candidate = found_.candidates.emplace_back();
    candidate.size = symbol.size;
    candidate.hook.name = symbol.name;
    candidate.hook.signature = function.signature;
    candidate.hook.module = module_.id;
    candidate.hook.entry = entry;
    candidate.hook.patch = entry + symbol.mode;
    return &candidate.hook;
  }

  const Module& module_;
  Sources sources_;
  absl::flat_hash_map<std::string_view, Symbol> defined_;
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
