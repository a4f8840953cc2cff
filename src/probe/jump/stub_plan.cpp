#include "probe/jump/stub_plan.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "probe/jump/fast_path.h"
#include "probe/jump/placement.h"
#include "probe/jump/stub_blob.h"

namespace heapspy {
namespace {

// On x86-64 the slow path takes 27 KiB of an island, and a hook of the user's up to 700 bytes.
constexpr std::size_t hooks_per_island = 36;
static_assert(hooks_per_island <= stub::Header{}.patches.size());

using IslandPlacer = std::function<std::optional<Address>(AddressRange near)>;

void append_aligned(Bytes& image, ByteView piece) {
  image.insert(image.end(), piece.begin(), piece.end());
  const ByteView trap = trap_instruction(Address());
  while (image.size() % stub::cache_line != 0) image.push_back(trap[image.size() % trap.size()]);
}

stub::Swaps swaps_in(const Module& module) {
  stub::Swaps swaps{.code_start = module.range.start.value(), .code_end = module.range.end.value()};
  for (const Segment& segment : module.image->segments()) {
    if (!segment.writable) continue;
    if (swaps.data_start == 0) swaps.data_start = module.range_of(segment).start.value();
    swaps.data_end = module.range_of(segment).end.value();
  }
  return swaps;
}

void add_island(StubPlan& plan, Address address, std::span<const Hook> hooks,
                const LoadedModules& modules) {
  const bool has_swaps = hooks.front().swap.has_value();
  struct {
    stub::Header header;
    stub::Swaps swaps;
  } start{};
  auto& [header, swaps] = start;
  header.magic = has_swaps ? stub::Header::swap_island_magic : stub::Header::island_magic;
  header.size = stub::island_size;
  if (has_swaps) swaps = swaps_in(*modules.module(hooks.front().module));
  Bytes image;
  append_aligned(image, bytes_of(start));
  const StubAddresses addresses{plan.region, address, address + image.size()};
  append_aligned(image, stub_blob());

  for (const Hook& hook : hooks) {
    const Address entry = address + image.size();
    const auto index = static_cast<std::uint8_t>(plan.first_hook + plan.hook_count());
    HookCode code = generate_hook_code(hook, index, addresses, entry);
    append_aligned(image, code.code);
    if (hook.swap) {
      plan.swaps.push_back({hook.swap->slot.value(), hook.swap->outer_slot.value(),
                            hook.swap->original.value(), entry.value()});
      swaps.swaps.at(swaps.count++) = plan.swaps.back();
      continue;
    }
    const Bytes original(hook.code.begin(), hook.code.begin() + jump_length);
    plan.patches.push_back({original, jump_instruction(hook.patch, entry), code.prologue});

    stub::Header::Patch& record = header.patches.at(header.patch_count++);
    record.address = hook.patch.value();
    record.length = jump_length;
    std::ranges::copy(original, record.original.begin());
  }
  if (image.size() > stub::island_size) throw std::logic_error("an island has outgrown its space");
  std::ranges::copy(bytes_of(start), image.begin());
  plan.islands.push_back({address, std::move(image)});
}

// Hooks that follow each other and lie close together share an island.
std::optional<StubPlan> lay_out(const Target& target, Address region, std::span<const Hook> hooks,
                                const IslandPlacer& place, std::size_t first_hook = 0) {
  using stub::neighbourhood;
  StubPlan plan;
  plan.region = region;
  plan.first_hook = first_hook;
  while (!hooks.empty()) {
    const Address first = hooks.front().patch;
    // The displaced code has to reach what it did before.
    const AddressRange near{first - std::min(first.value(), neighbourhood), first + neighbourhood};
    std::size_t count = 1;
    while (count < std::min(hooks.size(), hooks_per_island) && near.contains(hooks[count].patch)) {
      ++count;
    }
    const auto address = place(near);
    if (!address) return std::nullopt;
    try {
      add_island(plan, *address, hooks.first(count), target.modules);
    } catch (const Immovable&) {
      return std::nullopt;
    }
    hooks = hooks.subspan(count);
  }
  return plan;
}

std::optional<StubPlan> plan_reuse(const Target& target, std::span<const Hook> hooks,
                                   std::span<const StubPiece> leftovers) {
  const auto region = std::ranges::find(leftovers, true, &StubPiece::is_region);
  if (region == leftovers.end() || region->range.size() != stub::region_size) return {};
  std::size_t next_hook = 0;
  auto plan =
      lay_out(target, region->range.start, hooks, [&](AddressRange) -> std::optional<Address> {
        for (const StubPiece& piece : leftovers) {
          if (piece.patches.empty() || piece.patches.front().address != hooks[next_hook].patch)
            continue;
          next_hook = std::min(next_hook + piece.patches.size(), hooks.size() - 1);
          return piece.range.start;
        }
        return std::nullopt;
      });
  const auto is_there = [&](const StubPlan::Island& island) {
    return target.process.read_bytes(island.address, island.image.size()) == island.image;
  };
  if (!plan || !std::ranges::all_of(plan->islands, is_there)) return {};
  plan->replaces_leftovers = true;
  return plan;
}

StubPlan plan_afresh(Target& target, std::span<const Hook> hooks, std::optional<Address> region,
                     std::size_t first_hook) {
  Placement placement(target.modules.memory_map());
  if (!region) region = placement.take(stub::region_size);
  const auto place = [&](AddressRange near) { return placement.take(stub::island_size, near); };
  if (auto plan = region ? lay_out(target, *region, hooks, place, first_hook) : std::nullopt)
    return *plan;
  throw TargetError("the process has no free address space near its allocator",
                    "use --breakpoints trap");
}

}  // namespace

StubPlan plan_stub(Target& target, std::span<const Hook> hooks,
                   std::span<const StubPiece> leftovers) {
  auto plan = plan_reuse(target, hooks, leftovers);
  return plan ? *plan : plan_afresh(target, hooks, std::nullopt, 0);
}

StubPlan plan_extension(Target& target, std::span<const Hook> hooks, Address region,
                        std::size_t first_hook) {
  return plan_afresh(target, hooks, region, first_hook);
}

}  // namespace heapspy
