#include "probe/trap/trap_sites.h"

#include "attach/procfs.h"

namespace heapspy {

TrapSites::TrapSites(Target& target) : target_(target), journal_(target.process.pid()) {
  for (const CodeCave& cave : find_code_caves(target.modules)) caves_.push_back({cave.range, {}});
}

bool TrapSites::acquire(Address address) {
  const auto known = sites_.find(address);
  if (known != sites_.end() && known->second.needs > 0) {
    ++known->second.needs;
    return true;
  }
  // Code can be replaced while it holds no trap. Traps nearby are not part of it.
  Bytes code = target_.process.read_bytes(address, longest_displacement);
  if (code.empty() || code.front() == trap_instruction) return false;
  for (auto near = sites_.upper_bound(address);
       near != sites_.end() && near->first - address < code.size(); ++near) {
    if (near->second.needs > 0) code[near->first - address] = near->second.code.front();
  }
  if (known == sites_.end() || known->second.code != code) {
    if (!journal_.record(address, code.front())) return false;
    sites_[address] = {.code = std::move(code), .needs = 0, .copy = {}};
  }
  if (!target_.process.try_write(address, bytes_of(trap_instruction))) return false;
  sites_[address].needs = 1;
  return true;
}

void TrapSites::release(Address address) {
  Site& site = sites_.at(address);
  if (site.needs > 0 && --site.needs == 0) {
    target_.process.try_write(address, bytes_of(site.code.front()));
  }
}

std::optional<Address> TrapSites::way_past(Address address) {
  Site& site = sites_.at(address);
  if (site.needs == 0) return address;
  if (!site.copy) site.copy = make_copy(address, site);
  return site.copy;
}

bool TrapSites::occupy(Cave& cave, ByteView bytes) {
  if (bytes.size() > cave.range.end - cave.next()) return false;
  const Bytes covered = target_.process.read_bytes(cave.next(), bytes.size());
  if (covered.size() != bytes.size() || !target_.process.try_write(cave.next(), bytes))
    return false;
  cave.covered.insert(cave.covered.end(), covered.begin(), covered.end());
  return true;
}

std::optional<Address> TrapSites::make_copy(Address address, const Site& site) {
  for (Cave& cave : caves_) {
    const Address place = cave.next();
    try {
      const DisplacedCode copy = displace(site.code, address, 1, place);
      if (!occupy(cave, copy.code)) continue;
      for (const auto& pair : copy.equivalents) originals_[pair.copy] = pair.original;
      return place;
    } catch (const Immovable&) {
      continue;  // Another cave may be near enough.
    }
  }
  return std::nullopt;
}

std::optional<Address> TrapSites::original_of(Address pc) const {
  const auto found = originals_.find(pc);
  return found != originals_.end() ? std::optional(found->second) : std::nullopt;
}

bool TrapSites::shares_memory(const Process& task) {
  // kcmp would answer this, but many kernels and containers lack it.
  const std::uint64_t fresh = ++markers_written_;
  for (auto cave = caves_.begin(); !marker_ && cave != caves_.end(); ++cave) {
    const Address place = cave->next();
    if (occupy(*cave, bytes_of(fresh))) marker_ = place;
  }
  return marker_ && target_.process.try_write(*marker_, bytes_of(fresh)) &&
         task.read<std::uint64_t>(*marker_) == fresh;
}

bool TrapSites::lift_all() {
  bool lifted = true;
  for (auto& [address, site] : sites_) {
    if (std::exchange(site.needs, 0) == 0) continue;
    lifted &= target_.process.try_write(address, bytes_of(site.code.front()));
  }
  return lifted;
}

bool TrapSites::restore_everything_in(const Process& process) const {
  const auto task = find_live_thread(process.pid());
  if (!task || process.is_gone()) return true;
  bool restored = journal_.lift_all_in(*task);
  for (const Cave& cave : caves_) {
    // A cave goes away with its module.
    if (cave.covered.empty() || !process.read<char>(cave.range.start)) continue;
    process.try_write(cave.range.start, cave.covered);
    restored &= process.read_bytes(cave.range.start, cave.covered.size()) == cave.covered;
  }
  return restored;
}

}  // namespace heapspy
