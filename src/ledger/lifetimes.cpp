#include "ledger/lifetimes.h"

#include <algorithm>
#include <utility>

namespace heapspy {

void Lifetimes::accept(Seconds time, const Event& event) {
  if (!config_.follows_every_free) {
    const auto* const freed = std::get_if<Freed>(&event);
    if (freed == nullptr || !freed->call.stack) return;
  }
  if (const auto* const made = std::get_if<Allocated>(&event);
      made != nullptr && !made->is_mapping) {
    SizeTable::Calls& calls = sizes_.calls(made->size, made->function);
    calls.allocated += 1 / made->probability;
    calls.allocated_bytes += static_cast<SizeTable::Count>(made->size) / made->probability;
    forget_grave(made->address);
  } else if (const auto* const failed = std::get_if<AllocationFailed>(&event)) {
    sizes_.calls(failed->size, failed->function).failed += 1 / failed->probability;
  } else if (const auto* const freed = std::get_if<Freed>(&event);
             freed != nullptr && freed->length == 0) {
    if (const auto block = begin_release(freed->address, freed->call, false))
      end_life(time, *block, freed->call);
  } else if (const auto* const began = std::get_if<ResizeBegan>(&event);
             began != nullptr && began->length == 0) {
    if (const auto block = begin_release(began->address, began->call, true))
      resizing_[{began->address, began->thread}] = {*block, began->call};
  } else if (const auto* const ended = std::get_if<ResizeEnded>(&event)) {
    const auto entry = resizing_.extract(std::pair(ended->address, ended->thread));
    if (entry && ended->released) end_life(time, entry.mapped().first, entry.mapped().second);
    if (entry && !ended->released) forget_grave(ended->address);
  } else if (std::holds_alternative<FreesMissed>(event)) {
    resizing_.clear();
    graves_ = {};
  }
}

void Lifetimes::forget_grave(Address address) {
  for (auto& graves : graves_) graves.erase(address);
}

std::optional<Block> Lifetimes::begin_release(Address address, const FreeingCall& call,
                                              bool is_resize) {
  constexpr std::size_t most_graves = 1 << 19;
  constexpr std::size_t most_misuses = 1000;
  const auto block = ledger_.heap_block_at(address);
  if (!config_.finds_misuse || !call.stack) return block;
  if (block) {
    if (graves_[0].size() >= most_graves) graves_[1] = std::exchange(graves_[0], {});
    graves_[0][address] = {ledger_.sites()[block->site].stack, *call.stack};
    return block;
  }
  for (const auto& graves : graves_) {
    const auto grave = graves.find(address);
    if (grave != graves.end() && misuses_.size() < most_misuses)
      ++misuses_[{is_resize, grave->second.allocated_at, grave->second.freed_at, *call.stack}];
  }
  return std::nullopt;
}

void Lifetimes::end_life(Seconds time, const Block& block, const FreeingCall& call) {
  constexpr std::size_t most_stacks = 32;
  SizeTable::Calls& calls = sizes_.calls(block.size, call.function);
  calls.freed += block.weight;
  calls.freed_bytes += static_cast<SizeTable::Count>(block.size) * block.weight;
  Endings& endings = endings_[block.site];
  Ending& ending =
      endings[endings.size() < most_stacks || endings.contains(call.stack) ? call.stack
                                                                           : std::nullopt];
  ending.blocks += block.weight;
  ending.total_seconds += std::max(0.0, (time - block.birth).count()) * block.weight;
}

}  // namespace heapspy
