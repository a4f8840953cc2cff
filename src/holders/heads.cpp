#include "holders/heads.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace heapspy {
namespace {

using Evidence = EntryField::Evidence;
using Rivals = std::span<EntryField* const>;

// A list has two ends at most.
bool is_index(const EntryField& field) {
  return field.pointers > 2;
}

// A stale word on a stack often points to the newest block, which is an end. So a guess is a head
// only if no declared pointer is.
void rank_covering(Rivals covering) {
  Evidence best = Evidence::guessed;
  bool has_dedicated_head = false;
  absl::flat_hash_set<BlockKind> with_dedicated;
  for (const EntryField* const field : covering) {
    best = std::max(best, std::min(field->evidence, Evidence::declared));
    if (field->evidence != Evidence::dedicated) continue;
    has_dedicated_head |= !is_index(*field);
    if (field->source != BlockKind::none) with_dedicated.insert(field->source);
  }
  bool has_head = false;
  for (EntryField* const field : covering) {
    // A plain member is a cursor, where the list has a structure for its head. A table is not.
    const bool has_better =
        is_index(*field) ? with_dedicated.contains(field->source) : has_dedicated_head;
    if (field->evidence < best || (has_better && field->evidence != Evidence::dedicated)) continue;
    field->role = is_index(*field) ? Role::index : Role::head;
    has_head |= field->role == Role::head && !field->is_local;
  }
  for (EntryField* const field : covering) {
    if (has_head && field->role == Role::index) field->role = Role::backup;
  }
}

// A ring has no end, and a list that grew while it was read has one beyond its head. Many pointers
// that lead to only a part are never sure to be all there is: the head may be hidden in a number.
void choose_likeliest(Rivals fields) {
  const auto merit = [](const EntryField* field) {
    return std::tuple(field->evidence != Evidence::guessed, field->is_aimed, !is_index(*field),
                      !field->is_local, field->evidence);
  };
  const EntryField* const best = std::ranges::max(fields, {}, merit);
  const bool is_sure = std::ranges::count(fields, merit(best), merit) == 1 && !is_index(*best);
  for (EntryField* const field : fields) {
    if (merit(field) == merit(best)) field->role = is_sure ? Role::index : Role::likely;
  }
}

}  // namespace

void decide_roles(std::span<EntryField> fields) {
  std::vector<EntryField*> sorted;
  sorted.reserve(fields.size());
  for (EntryField& field : fields) sorted.push_back(&field);
  std::ranges::sort(sorted, {}, [](const EntryField* field) {
    return std::pair(field->collection, !field->covers);
  });
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = std::ranges::upper_bound(first, sorted.end(), (*first)->collection, {},
                                              &EntryField::collection);
    if ((*first)->covers) {
      rank_covering({first, std::ranges::partition_point(first, end, &EntryField::covers)});
    } else {
      choose_likeliest({first, end});
    }
    first = end;
  }
}

}  // namespace heapspy
