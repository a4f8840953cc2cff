#include "watch/observations.h"

#include "attach/procfs.h"
#include "attach/residency.h"
#include "probe/gobject_types.h"

namespace heapspy {
namespace {

// Under the budget, heapspy's own memory is bounded too.
std::size_t most_stacks(const WatchOptions& options) {
  return options.sampling.interval ? 2'000'000 : 20'000;
}

}  // namespace

Observations::Observations(const WatchOptions& options, DebugFiles::Progress progress)
    : target(options.pid),
      command(read_command(options.pid)),
      debug_files(options.debug_search, std::move(progress)),
      stacks(target.modules, most_stacks(options)),
      inner_pid(TaskStatus::read(leader_of(options.pid)).value_or(TaskStatus("")).inner_id()) {
  debug_files.add_root(target.process.open_root());
  const bool sees_every_block =
      options.sampling.interval.value_or(options.breakpoints == Breakpoints::trap ? 0 : 1) == 0;
  if (options.sampling.wants_free_stacks || options.sampling.wants_failures)
    lifetimes.emplace(ledger, sees_every_block);
  if (!options.counts_references()) return;
  references.emplace(ledger, ReferenceLog::Terms{sees_every_block, !options.is_from_start,
                                                 [types = GObjectTypes(target)](Address type) {
                                                   return types.name_of_class(type);
                                                 }});
}

void Observations::accept(Seconds time, const Event& event) {
  if (lifetimes) lifetimes->accept(time, event);
  if (references) references->accept(time, event);
  ledger.accept(time, event);
}

std::vector<MappingUsage> Observations::measure_memory() {
  std::vector<MappingUsage> usage = read_mapping_usage(target.process.pid());
  const auto group_limit = read_memory_limit(target.process.pid());
  if (usage.empty() || target.process.is_gone()) return usage;
  split = split_resident(usage);
  limit = group_limit;
  return usage;
}

void Observations::measure_residency() {
  if (ledger.mappings().size() == 0) return;
  const Residency residency(target.process.pid());
  struct Sizes {
    double mapped = 0;
    double resident = 0;
  };
  std::map<StackId, Sizes> sites;
  ledger.mappings().for_each([&](Address address, const Block& block) {
    // A few hundred are enough to tell a site's share.
    constexpr double enough = 256;
    const Ledger::Site& site = ledger.sites()[block.site];
    const double chance = enough / static_cast<double>(site.live.samples);
    if (static_cast<double>(absl::HashOf(address)) > chance * 0x1p64) return;
    if (const auto share = residency.share_of({address, address + block.size})) {
      const double bytes = static_cast<double>(block.size) * block.weight;
      sites[site.stack].mapped += bytes;
      sites[site.stack].resident += bytes * *share;
    }
  });
  if (target.process.is_gone()) return;
  for (const auto& [stack, bytes] : sites) resident_shares[stack] = bytes.resident / bytes.mapped;
}

}  // namespace heapspy
