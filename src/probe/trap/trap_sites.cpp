#include "probe/trap/trap_sites.h"

#include <algorithm>
#include <set>

namespace heapspy {
namespace {

ByteView covered_by_trap(Address address, ByteView code) {
  return code.first(trap_instruction(address).size());
}

}  // namespace

TrapSites::TrapSites(Target& target) : target_(target), journal_(target.process.pid()) {
  for (const CodeCave& cave : find_code_caves(target.modules))
    caves_.push_back({cave.module->id, cave.range});
}

// After an exec, the thread's id may stand for a thread of the new program.
bool TrapSites::write(const StoppedThread& thread, Address address, ByteView bytes) const {
  return !target_.process.is_gone() && thread.try_write_code(address, bytes);
}

bool TrapSites::hook(const StoppedThread& thread, Address address) {
  if (!acquire(thread, address)) return false;
  if (way_past(thread, address)) return true;
  release(address);
  lift_unneeded(thread);
  return false;
}

bool TrapSites::acquire(const StoppedThread& thread, Address address) {
  const auto known = sites_.find(address);
  if (known != sites_.end() && known->second.is_set) {
    ++known->second.needs;
    return true;
  }
  // Code can be replaced while it holds no trap. Traps nearby are not part of it.
  const Address place = instruction_at(address);
  const ByteView trap = trap_instruction(address);
  Bytes code = target_.process.read_bytes(place, longest_displacement);
  if (code.size() < trap.size() || std::ranges::equal(covered_by_trap(address, code), trap))
    return false;
  for (auto near = sites_.upper_bound(address); near != sites_.end(); ++near) {
    const std::uint64_t offset = instruction_at(near->first) - place;
    const ByteView original = covered_by_trap(near->first, near->second.code);
    if (offset + original.size() > code.size()) break;
    if (near->second.is_set) std::ranges::copy(original, &code[offset]);
  }
  if (known == sites_.end() || known->second.code != code) {
    if (!journal_.record_trap(address, covered_by_trap(address, code))) return false;
    const Module* const module = target_.modules.module_at(address);
    sites_[address] = {.module = module != nullptr ? module->id : ModuleId::none,
                       .code = std::move(code),
                       .copy = {}};
  }
  if (!write(thread, place, trap)) return false;
  sites_[address].needs = 1;
  return sites_[address].is_set = true;
}

void TrapSites::release(Address address) {
  const auto site = sites_.find(address);
  if (site == sites_.end() || site->second.needs == 0) return;
  if (--site->second.needs == 0) unneeded_.push_back(address);
}

void TrapSites::release_all() {
  for (auto& [address, site] : sites_) {
    if (std::exchange(site.needs, 0) != 0) unneeded_.push_back(address);
  }
}

// What cannot be lifted, as through a thread that has been killed, is left for the next.
void TrapSites::lift_unneeded(const StoppedThread& thread) {
  std::erase_if(unneeded_, [&](Address address) {
    const auto found = sites_.find(address);
    if (found == sites_.end() || found->second.needs != 0 || !found->second.is_set) return true;
    Site& site = found->second;
    site.is_set = !write(thread, instruction_at(address), covered_by_trap(address, site.code));
    return !site.is_set;
  });
}

std::optional<Address> TrapSites::way_past(const StoppedThread& thread, Address address) {
  lift_unneeded(thread);
  const auto found = sites_.find(address);
  if (found == sites_.end() || found->second.needs == 0) return address;
  Site& site = found->second;
  if (!site.copy) site.copy = make_copy(thread, address, site);
  return site.copy;
}

bool TrapSites::occupy(const StoppedThread& thread, Cave& cave, const DisplacedCode& copy) {
  const Address place = cave.free.start;
  if (copy.code.size() > cave.free.size()) return false;
  const Bytes covered = target_.process.read_bytes(place, copy.code.size());
  if (covered.size() != copy.code.size() || !journal_.record_copy(place, covered, copy.equivalents))
    return false;
  cave.free.start = place + copy.code.size();
  return write(thread, place, copy.code);
}

std::optional<Address> TrapSites::make_copy(const StoppedThread& thread, Address address,
                                            const Site& site) {
  for (Cave& cave : caves_) {
    try {
      const DisplacedCode copy = displace(site.code, address, trap_length, cave.free.start);
      if (copy.imitates_call && has_shadow_stack_) break;
      if (occupy(thread, cave, copy)) return copy.entry();
    } catch (const Immovable&) {
      continue;  // Another cave may be near enough.
    }
  }
  return std::nullopt;
}

bool TrapSites::shares_memory(const StoppedThread& task) {
  // kcmp would answer this, but many kernels and containers lack it.
  const std::uint64_t fresh = ++last_marker_;
  for (auto cave = caves_.begin(); !marker_ && cave != caves_.end(); ++cave) {
    const Address place = cave->free.start;
    if (occupy(task, *cave, {{}, Bytes(sizeof fresh), {}})) marker_ = place;
  }
  return marker_ && write(task, *marker_, bytes_of(fresh)) &&
         target_.process.read<std::uint64_t>(*marker_) == fresh;
}

void TrapSites::forget_unloaded_code() {
  std::set<ModuleId> gone;
  const auto is_gone = [&](ModuleId module) {
    if (module != ModuleId::none && !target_.modules.is_loaded(module)) gone.insert(module);
    return gone.contains(module);
  };
  std::erase_if(sites_, [&](const auto& entry) { return is_gone(entry.second.module); });
  std::erase_if(caves_, [&](const Cave& cave) { return is_gone(cave.module); });
  for (const ModuleId module : gone) {
    const AddressRange range = target_.modules.module(module)->range;
    journal_.strike(range);
    if (marker_ && range.contains(*marker_)) marker_.reset();
    for (auto& [address, site] : sites_) {
      if (site.copy && range.contains(*site.copy)) site.copy.reset();
    }
  }
}

}  // namespace heapspy
