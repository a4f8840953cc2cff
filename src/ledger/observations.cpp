#include "ledger/observations.h"

namespace heapspy {

namespace {

bool sees_every_block(const WatchConfig& config) {
  return config.interval.value_or(config.uses_traps ? 0 : 1) == 0;
}

}  // namespace

Observations::Observations(WatchConfig its_config)
    : config(std::move(its_config)),
      ledger(config.page_bytes),
      lifetimes(ledger, {.follows_every_free = config.wants_free_stacks || config.wants_stats,
                         .finds_misuse = config.wants_free_stacks && sees_every_block(config)}) {
  if (config.counts_references)
    references.emplace(ledger,
                       ReferenceLog::Config{sees_every_block(config), !config.is_from_start});
}

void Observations::accept(Seconds time, const Event& event) {
  ++event_count;
  if (const auto* const size = std::get_if<SizeChanged>(&event)) memory.read(time, size->usage);
  lifetimes.accept(time, event);
  if (references) references->accept(time, event);
  ledger.accept(time, event);
}

}  // namespace heapspy
