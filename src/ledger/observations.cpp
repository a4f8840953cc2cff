#include "ledger/observations.h"

namespace heapspy {

Observations::Observations(WatchConfig its_config)
    : config(std::move(its_config)), ledger(config.page_bytes) {
  const bool sees_every_block = config.interval.value_or(config.uses_traps ? 0 : 1) == 0;
  if (config.wants_free_stacks || config.wants_stats) lifetimes.emplace(ledger, sees_every_block);
  if (config.counts_references)
    references.emplace(ledger, ReferenceLog::Config{sees_every_block, !config.is_from_start});
}

void Observations::accept(Seconds time, const Event& event) {
  ++event_count;
  if (const auto* const size = std::get_if<SizeChanged>(&event)) memory.read(time, size->usage);
  if (lifetimes) lifetimes->accept(time, event);
  if (references) references->accept(time, event);
  ledger.accept(time, event);
}

}  // namespace heapspy
