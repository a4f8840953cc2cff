#include "probe/hook_finder.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "probe/allocators.h"
#include "probe_arch/displaced_code.h"

namespace heapspy {
namespace {

using Definitions = absl::flat_hash_map<std::string_view, Symbol>;

Definitions definitions_in(const Module& module) {
  Definitions wanted;
  for (const AllocatorFunction& function : standard_functions()) wanted[function.name];
  for (const Allocator& allocator : known_allocators()) wanted[allocator.marker];
  Definitions found;
  module.image->for_each_symbol([&](const Symbol& symbol) {
    if (wanted.contains(symbol.name)) found.emplace(symbol.name, symbol);
  });
  return found;
}

Hook make_hook(const Process& process, const Module& module, const AllocatorFunction& function,
               const Symbol& symbol, std::size_t patch_length) {
  constexpr std::uint64_t longest_function = 1 << 20;
  const std::uint64_t size = std::min(symbol.size, longest_function);
  const Address entry = module.at(symbol.address);
  const Bytes code = process.read_bytes(entry, size + longest_displacement);
  const std::size_t offset = patch_offset(code);
  const Address patch = entry + offset;
  try {
    check_patchable(code, size, patch_length);
    // heapspy's death could tear such a write in two.
    if (patch.align_down(page_size) != (patch + patch_length - 1).align_down(page_size)) {
      throw Immovable("it starts at the very end of a page");
    }
    displace(ByteView(code).subspan(offset), patch, patch_length, patch);
  } catch (const Immovable& reason) {
    if (process.is_gone()) throw TargetGone();
    throw TargetError(
        fmt::format("cannot hook {} in {}: {}", function.name, module.path, reason.what()),
        patch_length > 1 ? "try --breakpoints trap" : "");
  }
  return {.name = std::string(function.name),
          .signature = function.signature,
          .entry = entry,
          .patch = patch,
          .code = process.read_bytes(patch, longest_displacement)};
}

}  // namespace

HookSet find_hooks(Target& target, std::size_t patch_length) {
  HookSet set;
  for (const Module* module : target.modules.loaded()) {
    if (!module->image) continue;
    const Definitions defined = definitions_in(*module);
    if (!defined.contains("malloc") || !defined.contains("free")) continue;
    const auto allocator = std::ranges::find_if(
        known_allocators(), [&](const Allocator& known) { return defined.contains(known.marker); });
    if (allocator == known_allocators().end()) {
      set.blind_spots.push_back(
          fmt::format("{} has its own malloc, which was not watched.", module->path));
      continue;
    }
    set.allocator = allocator->name;
    for (const AllocatorFunction& function : standard_functions()) {
      const auto symbol = defined.find(function.name);
      if (symbol == defined.end()) continue;
      const Address entry = module->at(symbol->second.address);
      if (std::ranges::find(set.hooks, entry, &Hook::entry) != set.hooks.end()) continue;
      set.hooks.push_back(
          make_hook(target.process, *module, function, symbol->second, patch_length));
    }
  }
  if (set.hooks.empty()) {
    if (target.process.is_gone()) throw TargetGone();
    throw TargetError(fmt::format("found no known malloc in process {}", raw(target.process.pid())),
                      "heapspy watches programs that use glibc's");
  }
  return set;
}

}  // namespace heapspy
