#pragma once

#include "drops/freed_owners.h"
#include "ledger/observations.h"

namespace heapspy {

// Where every block is recorded and every free examined, as under `run --exact`, an owner can
// explain even a single lost block, of a site that nothing had marked as a suspect.
class ExactOwners {
 public:
  explicit ExactOwners(const Observations& observed) : observed_(observed) {}

  void note(const ExaminedBlock& block);
  // Before the ledger has it.
  void note(const Event& event);
  BlockStarts& starts() { return starts_; }
  std::vector<Address> blocks() const { return owners_.blocks(); }

  std::vector<DropEvidence> explain(const ScanResult& scan, Target& target,
                                    const std::set<Address>& frees) const;

 private:
  const Observations& observed_;
  FreedOwners owners_;
  BlockStarts starts_;
};

}  // namespace heapspy
