#include "drops/exact_owners.h"

#include <cmath>
#include <map>

#include "drops/free_paths.h"

namespace heapspy {

void ExactOwners::note(const ExaminedBlock& block) {
  if (!block.has_callers) return;
  const Ledger& ledger = observed_.ledger;
  const auto owner = block.size == 0 ? ledger.heap_block_at(block.address) : std::nullopt;
  // A block from before a fork has no known end.
  if (!owner && block.size == 0) return;
  owners_.note(block, owner ? owner->size : 0, &starts_, [&](Address word) {
    const Address start = starts_.start_near(word);
    if (start == word) return start;
    const auto found = ledger.heap_block_at(start);
    return found && word - start < found->size ? start : Address();
  });
}

void ExactOwners::note(const Event& event) {
  if (const auto* const made = std::get_if<Allocated>(&event)) {
    if (!made->is_mapping) starts_.add(made->address);
  } else if (const auto* const freed = std::get_if<Freed>(&event)) {
    if (freed->length == 0) starts_.remove(freed->address);
    if (!owners_.knows(freed->address)) return;
    const auto block = observed_.ledger.heap_block_at(freed->address);
    owners_.note_free(freed->address, block ? block->site : 0);
  } else if (const auto* const resized = std::get_if<ResizeBegan>(&event)) {
    owners_.forget(resized->address);
    if (resized->length == 0) starts_.remove(resized->address);
  } else if (const auto* const ended = std::get_if<ResizeEnded>(&event)) {
    if (!ended->released) starts_.add(ended->address);
  } else if (std::holds_alternative<FreesMissed>(event)) {
    owners_ = {};
    starts_.clear();
  }
}

std::vector<DropEvidence> ExactOwners::explain(const ScanResult& scan, Target& target,
                                               const std::set<Address>& frees) const {
  constexpr std::size_t most_sites = 64;
  constexpr std::uint64_t telling_frees = 8;
  std::map<std::uint32_t, std::vector<AddressRange>> lost_by_site;
  for (const Address address : scan.lost_of_asked) {
    if (const auto block = observed_.ledger.heap_block_at(address); block && owners_.knows(address))
      lost_by_site[block->site].push_back({address, address + block->size});
  }
  ProgramCode code(target);
  TailCalls tail_calls(code, frees);
  std::vector<DropEvidence> all;
  for (const auto& [index, lost] : lost_by_site) {
    if (all.size() == most_sites || index >= scan.sites.size()) break;
    const Ledger::Site& site = observed_.ledger.sites()[index];
    const std::uint64_t freed = site.allocated.samples - site.live.samples;
    auto found = owners_.explain(lost, index, freed >= telling_frees, tail_calls, code);
    if (!found) continue;
    FreePaths paths(code, tail_calls);
    if (const auto endings = observed_.lifetimes.endings_by_site().find(index);
        endings != observed_.lifetimes.endings_by_site().end()) {
      for (const auto& [stack, ending] : endings->second) {
        if (stack) paths.add(target.modules.calls_of(observed_.stacks, *stack, Focus::most_calls));
      }
    }
    const double kept = std::max(scan.sites[index].lost_blocks, 1.0);
    found->owner.support.share = std::min(1.0, found->owner.support.kept / kept);
    if (found->owner.support.share < 0.5 || paths.is_put_by(found->stack)) continue;
    std::vector<CodeLocation> calls = observed_.stacks.stack(site.stack).frames;
    calls.erase(calls.begin());
    all.push_back({.calls = std::move(calls),
                   .basis = DropEvidence::Basis::lost,
                   .kept = static_cast<std::uint32_t>(std::lround(kept)),
                   .freed = static_cast<std::uint32_t>(freed),
                   .has_examined_frees = true,
                   .owner = std::move(found->owner)});
  }
  return all;
}

}  // namespace heapspy
