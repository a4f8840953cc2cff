#include "record/observations.h"

namespace heapspy {

Observations::Observations(WatchTerms its_terms)
    : terms(std::move(its_terms)), ledger(terms.page_bytes) {
  const bool sees_every_block = terms.interval.value_or(terms.uses_traps ? 0 : 1) == 0;
  if (terms.wants_free_stacks || terms.wants_stats) lifetimes.emplace(ledger, sees_every_block);
  if (terms.counts_references)
    references.emplace(ledger, ReferenceLog::Terms{sees_every_block, !terms.is_from_start});
}

void Observations::accept(Seconds time, const Event& event) {
  ++event_count;
  if (const auto* const size = std::get_if<SizeChanged>(&event)) memory.read(time, size->usage);
  if (lifetimes) lifetimes->accept(time, event);
  if (references) references->accept(time, event);
  ledger.accept(time, event);
}

}  // namespace heapspy
