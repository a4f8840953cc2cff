#include "analysis/lifetime_description.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "analysis/pairing.h"
#include "analysis/rounding.h"
#include "symbols/demangle.h"

namespace heapspy {
namespace {

std::uint64_t counted(SizeTable::Count amount) {
  return static_cast<std::uint64_t>(std::clamp(std::round(amount), 0.0L, 0x1p64L - 1));
}

Report::Reference describe_object(Address address, const ReferenceLog::Object& object,
                                  const Observations& observed,
                                  const std::function<const Report::Stack&(StackId)>& name) {
  Report::Reference reference{.object = address.value(),
                              .balance = static_cast<std::uint64_t>(object.balance)};
  if (const auto type = observed.type_names.find(object.type);
      type != observed.type_names.end() && !type->second.empty())
    reference.type = type->second;
  if (object.is_older) reference.older_than_attach = true;
  for (const auto* entries : {&object.first, &object.latest}) {
    for (const ReferenceLog::Entry& entry : *entries)
      reference.events.push_back({entry.change, entry.count, name(entry.stack)});
  }
  if (reference.events.size() < object.turns) {
    reference.omitted_events = object.turns - reference.events.size();
    reference.omitted_after = object.first.size();
  }
  return reference;
}

// An object whose creation took a reference without a get shows a balance of 0 while one reference
// is still held. This adds that first reference to its history.
std::optional<ReferenceLog::Object> with_first_reference(Address address,
                                                         ReferenceLog::Object object,
                                                         const Observations& observed) {
  const auto put = std::ranges::find_if(object.totals, [&](const ReferenceLog::Total& total) {
    return total.change < 0 && observed.references->drops_first_reference(total.stack);
  });
  if (put == object.totals.end()) return std::nullopt;
  object.totals.erase(put);
  const auto block = observed.ledger.heap_block_at(address);
  object.first.insert(object.first.begin(),
                      {block ? observed.ledger.sites()[block->site].stack : StackId{}, 1, 0});
  for (auto* entries : {&object.first, &object.latest}) {
    for (ReferenceLog::Entry& entry : *entries) ++entry.count;
  }
  ++object.balance;
  ++object.turns;
  return object;
}

std::map<Address, ReferenceLog::Object> unbalanced_objects(const Observations& observed,
                                                           Seconds min_age) {
  std::map<Address, ReferenceLog::Object> left;
  for (const auto& [address, object] : observed.references->objects()) {
    if (object.balance < 0 ||
        (min_age > Seconds::zero() && observed.watched - object.first_seen < min_age))
      continue;
    if (auto kept = object.balance > 0 ? object : with_first_reference(address, object, observed))
      left[address] = std::move(*kept);
  }
  return left;
}

// A queue or a cache always holds some references. This takes out the objects that look like those
// which have been reclaimed after the same gets: no more than twice as old as any of them became,
// and no more than twice as many as were alive on average. The second keeps one long life from
// hiding a leak.
void drop_merely_held(std::map<Address, ReferenceLog::Object>& objects, const ReferenceLog& log) {
  const auto has_only_gets = [](const ReferenceLog::Object& object, const auto& is_usual) {
    return std::ranges::all_of(object.totals, [&](const ReferenceLog::Total& total) {
      return total.change < 0 || is_usual(total.stack);
    });
  };
  const auto is_young = [&](const ReferenceLog::Object& object) {
    return has_only_gets(object, [&](StackId get) {
      return log.changes() - object.first_change <= 2 * log.reclaimed_after(get).longest_life;
    });
  };
  std::map<StackId, std::uint64_t> young;
  for (const auto& [address, object] : objects) {
    if (!is_young(object)) continue;
    for (const ReferenceLog::Total& total : object.totals) ++young[total.stack];
  }
  std::erase_if(objects, [&](const auto& entry) {
    return is_young(entry.second) && has_only_gets(entry.second, [&](StackId get) {
             return young[get] <= 2 * (log.reclaimed_after(get).total_life / log.changes());
           });
  });
}

// A put that has never matched a get may be the wrong function, be inlined, or take something other
// than the object. Every get would then look unanswered. So this takes out the objects whose gets
// are all by functions that no put has ever answered, and returns how many.
std::size_t withhold_unmatched(std::map<Address, ReferenceLog::Object>& objects,
                               const Observations& observed) {
  const auto function_of = [&](StackId stack) {
    const StackTree::Node& innermost = observed.stacks.nodes.at(raw(stack));
    return std::pair(innermost.module, innermost.offset);
  };
  using Function = decltype(function_of({}));
  std::map<Function, bool> has_matched;
  for (const auto& [stack, matched] : observed.references->puts())
    has_matched[function_of(stack)] |= matched;
  if (!has_matched.empty() &&
      std::ranges::all_of(has_matched, [](const auto& put) { return put.second; }))
    return 0;
  std::set<Function> answered;
  for (const StackId stack : observed.references->answered_gets())
    answered.insert(function_of(stack));
  return std::erase_if(objects, [&](const auto& entry) {
    return std::ranges::none_of(entry.second.totals, [&](const ReferenceLog::Total& total) {
      return answered.contains(function_of(total.stack));
    });
  });
}

}  // namespace

void add_frees(const Observations& observed, std::uint32_t index, FrameNamer& namer,
               Report::Site& site) {
  if (observed.config.wants_free_stacks) site.freed_at.emplace();
  const auto endings = observed.lifetimes.endings_by_site().find(index);
  if (endings == observed.lifetimes.endings_by_site().end()) return;
  // Without --free-stacks, the few frees that have a stack stand for all.
  double seen = 0;
  for (const auto& [stack, ending] : endings->second) seen += stack ? ending.blocks : 0;
  const Ledger::Site& facts = observed.ledger.sites()[index];
  const bool has_all = observed.config.wants_free_stacks;
  if (!has_all && seen == 0) return;
  const double scale = has_all ? 1 : (facts.allocated.blocks - facts.live.blocks) / seen;
  std::vector<Report::FreedAt>& places = site.freed_at.emplace();
  for (const auto& [stack, ending] : endings->second) {
    if (!stack && !has_all) continue;
    places.push_back({whole(ending.blocks * scale),
                      rounded(ending.total_seconds / ending.blocks, 1e6),
                      stack ? namer.name(*stack) : Report::Stack()});
  }
  std::ranges::stable_sort(places, std::greater(), &Report::FreedAt::blocks);
}

void add_errors(const Observations& observed, FrameNamer& namer, Report& report) {
  auto& errors = report.errors.emplace();
  if (observed.missed_events() > 0 && !observed.lifetimes.misuses().empty()) {
    report.notices.push_back({NoticeKind::double_frees_unchecked});
    return;
  }
  for (const auto& [misuse, times] : observed.lifetimes.misuses()) {
    errors.push_back({misuse.is_resize ? ErrorKind::realloc_after_free : ErrorKind::double_free,
                      raw(observed.config.pid), times, namer.name(misuse.allocated_at),
                      namer.name(misuse.freed_at), namer.name(misuse.stack)});
  }
}

Report::Stats describe_stats(const Observations& observed) {
  const SizeTable& table = observed.lifetimes.sizes();
  Report::Stats stats{.estimated = observed.missed_events() > 0};
  std::map<SizeTable::Sizes, SizeTable::Count> live;
  observed.ledger.for_each_block([&](Address /*address*/, const Block& block) {
    if (!observed.ledger.sites()[block.site].is_mapping)
      live[table.row_for(block.size)] += static_cast<SizeTable::Count>(block.size) * block.weight;
  });
  for (const Ledger::Site& site : observed.ledger.sites())
    stats.estimated |= site.allocated.blocks != static_cast<double>(site.allocated.samples);

  SizeTable::Calls total;
  SizeTable::Count zeroed = 0;
  for (const auto& [sizes, functions] : table.rows()) {
    Report::SizeRow row{.size = sizes.first, .live_bytes = counted(live[sizes])};
    if (sizes.second != sizes.first) row.largest_size = sizes.second;
    for (const auto& [function, calls] : functions) {
      const std::string name = demangle(observed.functions.at(raw(function)).name);
      if (calls.failed > 0)
        stats.failures.push_back({row.size, row.largest_size, name, counted(calls.failed)});
      if (calls.allocated + calls.freed > 0)
        row.functions.push_back({name, counted(calls.allocated), counted(calls.freed)});
      if (name.find("calloc") != std::string::npos || name.find("zalloc") != std::string::npos)
        zeroed += calls.allocated_bytes;
      row.allocated += counted(calls.allocated);
      row.freed += counted(calls.freed);
      total.allocated_bytes += calls.allocated_bytes;
      total.freed_bytes += calls.freed_bytes;
      total.failed += calls.failed;
    }
    stats.live_bytes += row.live_bytes;
    if (!row.functions.empty()) stats.sizes.push_back(std::move(row));
  }
  stats.allocated_bytes = counted(total.allocated_bytes);
  stats.zeroed_bytes = counted(zeroed);
  stats.freed_bytes = counted(total.freed_bytes);
  stats.failed_allocations = counted(total.failed);
  return stats;
}

void add_references(const Observations& observed, Seconds min_age, FrameNamer& namer,
                    Report& report) {
  const ReferenceLog& log = *observed.references;
  std::map<StackId, Report::Stack> names;
  std::map<Address, ReferenceLog::Object> left = unbalanced_objects(observed, min_age);
  if (const std::size_t count = withhold_unmatched(left, observed); count > 0)
    report.notices.push_back({.kind = NoticeKind::puts_unmatched, .count = count});
  drop_merely_held(left, log);
  const auto name = [&](StackId stack) -> const Report::Stack& {
    return names.contains(stack) ? names[stack] : names[stack] = namer.name(stack);
  };

  // Every frame has to be in the report before they are numbered.
  for (const auto& [address, object] : left) {
    for (const ReferenceLog::Total& total : object.totals) name(total.stack);
  }

  struct UnansweredGet {
    Report::ReferenceGroup group;
    double objects = 0;
    double missing_puts = 0;
    bool is_proven = false;
    std::vector<Report::Reference> members;
  };
  const FrameIds ids(report);
  std::map<std::pair<std::uint32_t, Address>, UnansweredGet> suspects;
  for (const auto& [address, object] : left) {
    std::vector<ReferenceTotal> totals;
    totals.reserve(object.totals.size());
    for (const ReferenceLog::Total& total : object.totals) {
      totals.push_back({name(total.stack), total.change > 0, total.is_birth, total.times,
                        total.last_turn, log.reclaimed_after(total.stack).objects > 0});
    }
    const ReferenceTotal& get = totals.at(find_unanswered_get(report, ids, totals).value_or(0));
    const std::size_t blamed = first_own_frame(report, get.stack);
    UnansweredGet& suspect = suspects[{ids.place[get.stack.at(blamed)], object.type}];
    const Report::Reference& member =
        suspect.members.emplace_back(describe_object(address, object, observed, name));
    if (suspect.members.size() == 1)
      suspect.group = {.type = member.type, .blamed_frame = blamed, .stack = get.stack};
    suspect.group.older_objects += object.is_older ? 1 : 0;
    suspect.group.estimated |= object.weight != 1;
    suspect.objects += object.weight;
    suspect.missing_puts += static_cast<double>(object.balance) * object.weight;
    suspect.is_proven = get.is_proven;
  }

  // References that are merely held at the moment are few, or come from gets that are usually
  // answered.
  std::multimap<double, UnansweredGet*, std::greater<>> worst_first;
  for (auto& [key, suspect] : suspects)
    worst_first.emplace(suspect.missing_puts * (suspect.is_proven ? 1 : 4), &suspect);
  auto& groups = report.reference_groups.emplace();
  auto& references = report.references.emplace();
  for (const auto& [weight, suspect] : worst_first) {
    for (Report::Reference& member : suspect->members) {
      member.pid = raw(observed.config.pid);
      member.group = groups.size();
      references.push_back(std::move(member));
    }
    suspect->group.objects = whole(suspect->objects);
    suspect->group.missing_puts = whole(suspect->missing_puts);
    groups.push_back(std::move(suspect->group));
  }
  report.notices.push_back({NoticeKind::references_inexact});
  if (!log.has_all()) report.notices.push_back({NoticeKind::references_sampled});
}

}  // namespace heapspy
