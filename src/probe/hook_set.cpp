#include "probe/hook_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <string_view>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "probe/indirect_puts.h"
#include "probe_arch/displaced_code.h"
#include "symbols/demangle.h"

namespace heapspy {
namespace {

using Kind = Signature::Kind;

// A library exports its allocator. A program need not, and nobody exports a private function.
std::vector<std::shared_ptr<ElfImage>> symbol_sources(const Module& module, DebugFiles* debug_files,
                                                      const HookOptions& options) {
  std::vector sources = {module.image};
  const bool is_library = base_name(module.path).find(".so") != std::string_view::npos;
  if (debug_files != nullptr && module.path.starts_with('/') &&
      (!is_library || !options.private_functions.empty()) && !module.image->section(".symtab")) {
    if (auto separate = debug_files->find(module)) sources.push_back(std::move(separate));
  }
  return sources;
}

// A C library's allocator is always there, so another one is there for a reason, unless it has not
// been used. What cannot be read, because the process has ended, stays as it was last seen.
std::string likeliest_of(std::span<AllocatorCopy> copies, const MemoryReader& memory) {
  constexpr std::uint64_t most_read = 64 << 10;
  for (AllocatorCopy& copy : copies) {
    const std::optional<AddressRange> range = copy.usage_variable;
    if (range &&
        std::ranges::any_of(memory.read_bytes(range->start, std::min(range->size(), most_read)),
                            std::identity()))
      copy.usage_variable.reset();
  }
  const auto rank = [](const AllocatorCopy& copy) {
    return std::tuple(copy.usage_variable.has_value(), copy.allocator->is_c_library,
                      copy.allocator == &custom_allocator());
  };
  return copies.empty() ? "custom"
                        : std::string(std::ranges::min(copies, {}, rank).allocator->name);
}

// Being nested keeps what it takes from malloc or mmap from being counted too.
Hook hook_for(const RuntimeAllocator& function, const Module& module) {
  const bool nests = function.size_argument != 0 && (!function.swap || function.swap->original);
  return {.name = function.name,
          .signature = {.size = function.size_argument,
                        .count = function.count_argument,
                        .pointer = function.block_argument,
                        .nests = nests},
          .module = module.id,
          .entry = function.code.start,
          .patch = function.swap ? function.swap->slot : function.code.start,
          .swap = function.swap};
}

// Throws Immovable.
void prepare(Hook& hook, std::uint64_t size, const Process& process, std::size_t patch_length) {
  const Bytes code = process.read_bytes(hook.entry, size + longest_displacement);
  const std::size_t offset = patch_offset(code);
  hook.patch = hook.patch + offset;
  hook.landing.assign(code.begin(), code.begin() + static_cast<std::ptrdiff_t>(offset));
  const Address place = instruction_at(hook.patch);
  check_patchable(code, size, patch_length);
  // heapspy's death could tear such a write in two.
  if (place.align_down(page_size) != (place + patch_length - 1).align_down(page_size)) {
    throw Immovable("it starts at the very end of a page");
  }
  hook.code = process.read_bytes(place, longest_displacement);
  if (displace(hook.code, hook.patch, patch_length, hook.patch).imitates_call &&
      process.has_shadow_stack()) {
    throw Immovable("it starts with a call, which cannot be moved under a shadow stack");
  }
}

// A module with two allocators does not say which of them a function belongs to.
stub::BlockReading block_reading_for(const Hook& hook, std::span<const AllocatorCopy> allocators) {
  using enum stub::BlockReading;
  const auto is_custom = [](const AllocatorCopy& copy) {
    return copy.allocator == &custom_allocator();
  };
  if (hook.is_private || allocators.empty() || std::ranges::any_of(allocators, is_custom))
    return by_kernel;
  return allocators.size() == 1 && allocators.front().allocator->has_size_headers ? by_header
                                                                                  : within_page;
}

}  // namespace

HookSet::HookSet(Target& target, DebugFiles& debug_files, HookOptions options,
                 std::size_t patch_length, ScriptFrames& script_frames)
    : target_(target),
      debug_files_(debug_files),
      options_(std::move(options)),
      patch_length_(patch_length),
      runtimes_({target.modules, target.unwinder, script_frames, options_.shows_contents},
                {options_.lua, options_.python}) {
  hooks_.reserve(most_hooks);
  target.unwinder.look_for_debug_files(
      [&debug_files](const Module& module) { return debug_files.find(module); });
  for (const Module* module : target.modules.loaded()) examine(*module, true);
  if (target.process.is_gone()) throw TargetGone();
  refuse_if_incomplete();
}

std::span<const Hook> HookSet::discover() {
  const std::size_t before = hooks_.size();
  target_.modules.refresh();
  for (const Module* module : target_.modules.loaded()) examine(*module, false);
  return all().subspan(before);
}

void HookSet::examine(const Module& module, bool may_refuse) {
  if (!module.image || !examined_.insert(module.id).second) return;
  ModuleHooks found = find_module_hooks(
      module, symbol_sources(module, may_refuse ? &debug_files_ : nullptr, options_), options_);
  mark_indirect_puts(module, debug_files_, found.candidates);
  std::ranges::copy(found.allocators, std::back_inserter(allocators_));
  for (const AddressRange range : found.allocator_internals)
    inner_code_.push_back({module.id, range, false});
  for (ModuleHooks::Candidate& candidate : found.candidates) {
    candidate.hook.block_reading = block_reading_for(candidate.hook, found.allocators);
    add(module, std::move(candidate), may_refuse);
  }
  if (module.image->is_program() && program_ == nullptr) program_ = &module;
  for (const RuntimeAllocator& own : runtimes_.examine(module, program_, target_.process))
    add(module, {hook_for(own, module), own.code.size()}, false);
}

void HookSet::add_swaps(const std::function<bool(std::span<const Hook>)>& install) {
  const auto offer = runtimes_.swaps_on_offer(target_.process);
  if (!offer) return;
  std::vector<Hook> added;
  added.reserve(offer->functions.size());
  for (const RuntimeAllocator& function : offer->functions)
    added.push_back(hook_for(function, *offer->module));
  try {
    if (hooks_.size() + added.size() > most_hooks)
      throw TargetError(fmt::format("the limit is {} functions", most_hooks), "");
    if (!install(added)) return;
    std::ranges::move(added, std::back_inserter(hooks_));
    runtimes_.settle_swaps(std::nullopt);
  } catch (const TargetError& error) {
    runtimes_.settle_swaps(error.what());
  }
}

std::vector<Notice> HookSet::blind_spots() const {
  std::vector<Notice> all = blind_spots_;
  std::ranges::move(runtimes_.blind_spots(), std::back_inserter(all));
  return all;
}

void HookSet::note_end_of(const Backtrace& callers) {
  if (missing_table_advice.empty() || callers.complete || callers.depth == 0) return;
  const Address end = callers.frames().back();
  const Module* const module = target_.modules.module_at(end);
  if (module != nullptr && target_.unwinder.lacks_table(end) &&
      lacking_tables_.insert(module->id).second) {
    add_blind_spot({.kind = NoticeKind::no_unwind_table,
                    .subject = module->path,
                    .cause = std::string(missing_table_advice)});
  }
}

void HookSet::add(const Module& module, ModuleHooks::Candidate candidate, bool may_refuse) {
  constexpr std::uint64_t longest_function = 1 << 20;
  const std::uint64_t size = std::min(candidate.size, longest_function);
  Hook& hook = candidate.hook;
  try {
    if (hooks_.size() == most_hooks)
      throw Immovable(fmt::format("the limit is {} functions", most_hooks));
    if (candidate.lacks_stand_in)
      throw Immovable("it can throw, and has no nothrow form beside it");
    prepare(hook, size, target_.process, patch_length_);
  } catch (const Immovable& reason) {
    if (target_.process.is_gone() || hook.signature.is_only_for_stub() || candidate.only_passes_on)
      return;
    const std::string problem =
        fmt::format("cannot hook {} in {}: {}", demangle(hook.name), module.path, reason.what());
    // Without a function that frees, every block would look leaked.
    if (may_refuse && !candidate.lacks_stand_in && hook.signature.kind != Kind::loader &&
        hook.signature.kind != Kind::exit) {
      throw TargetError(problem, hook.signature.kind == Kind::mapping ? "use --no-mmap"
                                 : patch_length_ > trap_length        ? "try --breakpoints trap"
                                                                      : "");
    }
    add_blind_spot(
        {.kind = NoticeKind::function_not_watched, .subject = hook.name, .cause = problem});
    return;
  }
  if (hook.signature.kind == Kind::heap) {
    inner_code_.push_back({module.id, {hook.entry, hook.entry + size}, hook.signature.allocates()});
  }
  hook.serves_scripts = options_.lua;
  hooks_.push_back(std::move(hook));
}

void HookSet::refuse_if_incomplete() const {
  const int pid = raw(target_.process.pid());
  for (const AllocatorFunction& function : options_.private_functions) {
    const auto is_it = [&](const Hook& hook) {
      return hook.name == function.name ||
             demangle(hook.name).find(function.name + "(") != std::string::npos;
    };
    if (std::ranges::any_of(hooks_, is_it)) continue;
    throw TargetError(fmt::format("process {} has no function named {}", pid, function.name),
                      "it may be inlined, or stripped: --debug-dir can supply its symbols");
  }
  if (std::ranges::any_of(hooks_,
                          [](const Hook& hook) { return hook.signature.kind == Kind::heap; }))
    return;
  throw TargetError(
      fmt::format("found no malloc in process {}: it is a stripped static program, or manages its "
                  "own memory, as Go does",
                  pid),
      "give its symbols with --debug-dir, or name its allocator with --alloc and --free");
}

std::string HookSet::allocator() {
  return likeliest_of(allocators_, target_.process);
}

std::string name_allocator(std::span<const Module* const> modules, const MemoryReader& memory,
                           DebugFiles& debug_files) {
  std::vector<AllocatorCopy> allocators;
  for (const Module* module : modules) {
    if (!module->image) continue;
    std::ranges::copy(
        find_module_hooks(*module, symbol_sources(*module, &debug_files, {}), {}).allocators,
        std::back_inserter(allocators));
  }
  return likeliest_of(allocators, memory);
}

bool HookSet::is_allocators_own_free(const Hook& hook, Address caller) const {
  // The rest of the allocator has no symbols, and lies around its entry points.
  constexpr std::uint64_t nearby = 16 << 10;
  if (!hook.is_private && std::max(caller, hook.entry) - std::min(caller, hook.entry) < nearby)
    return true;
  return std::ranges::any_of(inner_code_,
                             [&](const InnerCode& code) { return code.range.contains(caller); });
}

bool HookSet::is_allocators_own(const Hook& hook, StackId stack, const Backtrace& callers) {
  const auto [verdict, is_new] = judged_.try_emplace(stack, false);
  // What a signal handler allocates is its own, whatever it interrupted.
  if (!is_new || callers.crosses_signal) return verdict->second;
  verdict->second = std::ranges::any_of(inner_code_, [&](const InnerCode& code) {
    return (code.owns_blocks || hook.signature.kind == Kind::mapping) &&
           std::ranges::any_of(callers.frames(),
                               [&](Address frame) { return code.range.contains(frame); }) &&
           target_.modules.is_loaded(code.module);
  });
  return verdict->second;
}

}  // namespace heapspy
