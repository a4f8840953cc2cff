// The part of TypedWalk that takes a long list's nodes in address order.

#include <algorithm>

#include "holders/typed_walk.h"

namespace heapspy {

static_assert(LongChains::unknown == absent);

bool TypedWalk::continues_chain(const Job& job) const {
  return running_ && (job.task == Task::object || job.task == Task::node) &&
         std::tie(job.type, job.task, job.count, job.claim, job.context) ==
             std::tie(running_->type, running_->task, running_->count, running_->claim,
                      running_->context) &&
         graph_.is_cell(job.node) && graph_.is_cell(running_->node) &&
         !window_.holds(job.address, word_size);
}

// Each node gets the claim that its predecessor would have given it.
bool TypedWalk::put_off_chain(const Job& first) {
  const AddressRange block = index_.contents(first.node, first.address);
  // glibc may give a block 16 bytes more.
  constexpr std::uint64_t slack = 16;
  const LongChains::Link link{block.size() - std::min(block.size(), slack), block.size() + slack,
                              last_pointer_ - running_.value().address};
  if (block.start != first.address || link.offset >= block.size() || link.offset % word_size != 0 ||
      !chains_.knows(link, block.size()))
    return false;
  const auto pattern = static_cast<std::uint32_t>(chain_patterns_.size());
  chain_patterns_.push_back(first);
  chained_.reserve(index_.size());
  const HeapGraph::Facts like = graph_[first.node];
  for (Node node = first.node;;) {
    chained_.emplace_back(node, pattern);
    node = chains_.next(node);
    if (node == absent || !is_block(index_.state(node)) || graph_[node].claim != Claim::none) break;
    HeapGraph::Facts& facts = graph_[node];
    facts.claim = like.claim;
    facts.kind = like.kind;
    facts.is_inferred = like.is_inferred;
    facts.is_rooted |= like.is_rooted;
    ++claimed_;
    if (first.task == Task::node) {
      connect({{}, first.count}, node, Hold::sole);
      ++graph_[first.count].entries;
    }
    tick();
  }
  return true;
}

void TypedWalk::run_chains() {
  constexpr std::size_t ahead = 8;
  auto nodes = std::exchange(chained_, {});
  const std::vector<Job> patterns = std::exchange(chain_patterns_, {});
  std::ranges::sort(nodes, {}, [](const auto& each) { return each.first; });
  for (std::size_t next = 0; next < nodes.size(); ++next) {
    if (const Node soon = chains_.next(nodes[std::min(next + ahead, nodes.size() - 1)].first);
        soon != absent) {
      __builtin_prefetch(&graph_[soon]);
      index_.prefetch_cell(soon);
    }
    Job job = patterns[nodes[next].second];
    job.node = nodes[next].first;
    job.address = index_.contents(job.node).start;
    run(job);
    run_at_hand();
  }
}

}  // namespace heapspy
