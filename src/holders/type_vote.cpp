#include "holders/type_vote.h"

#include <algorithm>
#include <bit>
#include <set>

#include "scan/memory_window.h"
#include "types/relations.h"

namespace heapspy {
namespace {

// How far the winner has to lead. Among all structures of a size, more fit by chance, and the true
// one may belong to a library without debug information.
constexpr double narrow_margin = 1;
constexpr double wide_margin = 2;
// glibc gives a block this much more, rather than leave so little free.
constexpr std::uint64_t spare_bytes = 2 * word_size;

// How far below a block's size the request may have been. Behind a header, sizes go up by two words
// and are no multiple of that. Allocators without headers have four sizes to each doubling.
std::uint64_t slack_of(std::uint64_t room) {
  constexpr std::uint64_t step = 2 * word_size;
  constexpr std::uint64_t smallest_with_header = 3 * word_size;
  if (room % step != 0) return room <= smallest_with_header ? room : step;
  return std::clamp<std::uint64_t>(std::bit_floor(room - 1) / 4, step, std::max(room, step));
}

// Short text is often a number that only looks so, unless nearly all of the blocks have some.
std::size_t set_text_aside(std::vector<TypeFit::Sample>& voters, std::uint64_t offset) {
  for (const auto& [shortest, tenths] : {std::pair<std::size_t, std::size_t>(2, 9), {8, 1}}) {
    const auto is_text = [&, least = shortest](const TypeFit::Sample& voter) {
      return filling_text(voter, offset) >= least;
    };
    const std::size_t count = std::ranges::count_if(voters, is_text);
    if (count == 0 || 10 * count < tenths * voters.size() || shortest * count < 8) continue;
    std::erase_if(voters, is_text);
    return shortest;
  }
  return 0;
}

// Leaves those of the commonest size, and gives that.
std::uint64_t keep_usual_size(std::vector<TypeFit::Sample>& voters) {
  std::map<std::uint64_t, int> counts;
  for (const TypeFit::Sample& voter : voters) ++counts[voter.room];
  const std::uint64_t room =
      std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
  std::erase_if(voters,
                [&](const TypeFit::Sample& voter) { return voter.room - room > spare_bytes; });
  return room;
}

// A template that has nothing but one member or base would tie with that.
bool only_wraps(const Type& outer, const Type& inner) {
  return &outer != &inner && outer.is_generic && outer.size == inner.size &&
         embeds(outer, inner, 0);
}

}  // namespace

std::size_t filling_text(const TypeFit::Sample& block, std::uint64_t offset) {
  const std::size_t length =
      offset < block.bytes.size() ? text_length(block.bytes.subspan(offset)) : 0;
  const bool goes_on = offset + length == TypeFit::most_examined;
  return goes_on || is_made_for(offset + length, block.room) ? length : 0;
}

bool has_room_for(const Type& type, std::uint64_t room) {
  return is_made_for(type.size, room) || flexible_member(type, room) != nullptr;
}

TypeVote::Verdict TypeVote::decide(const OpenPointer& pointer,
                                   std::span<const OpenPointers::Target> targets) {
  if (is_spent()) return {.is_tied = true, .voters = most_voters};
  fit_.forget();
  std::vector<Sample> voters = choose_voters(pointer, targets);
  voters_left_ -= std::ssize(voters);
  Verdict verdict{.voters = voters.size()};
  const Type* const link = pointer.link();
  if (pointer.context != nullptr && pointer.context->is_hint) {
    for (const Type* const type : *pointer.context->arguments) {
      if (voters.front().room - type->size < slack_of(voters.front().room) + spare_bytes &&
          fit_.score(*type, voters, TypeFit::Depth::known) &&
          (link == nullptr || embeds(*type, *link, pointer.offset)) &&
          filling_text(voters.front(), 0) < 2)
        return {.type = type, .voters = voters.size()};
    }
  }
  if (link == nullptr) verdict.shortest_text = set_text_aside(voters, pointer.offset);
  const bool is_to_numbers =
      pointer.target != nullptr && pointer.target->kind != Type::Kind::record;
  if (voters.empty() || is_to_numbers) return verdict;
  const std::uint64_t room = keep_usual_size(voters);
  const std::vector<Candidate> embedding =
      link != nullptr ? embedders(pointer, room) : std::vector<Candidate>();
  const std::vector<Candidate> named = named_candidates(pointer, room);
  const double rival = embedding.empty() && named.empty() ? 0 : score_as_array(pointer, voters);
  elect(named, voters, rival, narrow_margin, verdict);
  if (verdict.type == nullptr && link != nullptr)
    elect(embedding, voters, rival, narrow_margin, verdict);
  if (verdict.type == nullptr && link == nullptr)
    elect(any_candidates(voters), voters, 0, wide_margin, verdict);
  return verdict;
}

// Evenly through the group. A list's head points to one block only, so there its links give more,
// unless its blocks are of several classes.
std::vector<TypeVote::Sample> TypeVote::choose_voters(
    const OpenPointer& pointer, std::span<const OpenPointers::Target> targets) {
  std::vector<Sample> voters;
  std::set<Node> seen;
  const std::size_t count = std::min(targets.size(), most_voters);
  for (std::size_t index = 0; index < count; ++index) {
    const OpenPointers::Target& target = targets[index * targets.size() / count];
    if (seen.insert(target.cell).second)
      voters.push_back(fit_.read(index_.contents(target.cell, target.start())));
  }
  for (std::size_t index = 0; index < voters.size() && !pointer.table; ++index) {
    const Sample voter = voters[index];
    for (std::size_t at = 0; at + word_size <= voter.bytes.size() && voters.size() < most_voters;
         at += word_size) {
      const Address start = Address(MemoryWindow::word_at(voter.bytes, at)) - pointer.offset;
      const auto cell = index_.block_at(start);
      if (!cell || graph_.has_type(*cell) || seen.contains(*cell)) continue;
      const AddressRange contents = index_.contents(*cell, start);
      if (std::max(contents.size(), voter.room) - std::min(contents.size(), voter.room) >
          spare_bytes)
        continue;
      // What a node carries may have its size, but does not go on in the same way.
      const Sample next = fit_.read(contents);
      if (at + word_size > next.bytes.size() ||
          !index_.block_at(Address(MemoryWindow::word_at(next.bytes, at)) - pointer.offset))
        continue;
      seen.insert(*cell);
      voters.push_back(next);
    }
  }
  return voters;
}

std::vector<TypeVote::Candidate> TypeVote::named_candidates(const OpenPointer& pointer,
                                                            std::uint64_t room) {
  std::vector<Candidate> candidates;
  const auto add = [&](const Type* type, double bonus) {
    if (type == nullptr || type->kind != Type::Kind::record || !has_room_for(*type, room) ||
        (pointer.link() != nullptr &&
         (is_same(*type, *pointer.link()) || !embeds(*type, *pointer.link(), pointer.offset))))
      return;
    const bool is_exact = room - type->size < slack_of(room);
    if (is_exact || room - type->size < slack_of(room) + std::max(spare_bytes, type->alignment) ||
        flexible_member(*type, room) != nullptr)
      candidates.push_back({type, bonus + (is_exact ? 1 : 0)});
  };
  if (pointer.link() != nullptr) add(pointer.source_type, 2);
  if (pointer.link() == nullptr) add(pointer.target, 0);
  if (pointer.context != nullptr) {
    for (const Type* const argument : records_in_arguments(*pointer.context)) add(argument, 0);
  }
  if (pointer.choices != nullptr) {
    // The size alone does not choose a union's member.
    for (const Field& member : pointer.choices->fields) {
      if (member.offset == pointer.from_offset && &payload_of(*member.type) != member.type)
        add(&payload_of(*member.type), -0.5);
    }
  }
  return candidates;
}

std::vector<TypeVote::Candidate> TypeVote::embedders(const OpenPointer& pointer,
                                                     std::uint64_t room) {
  std::vector<Candidate> candidates;
  for (const std::vector<const Type*>* const types : {&records_for(room), &records_with_tail()}) {
    for (const Type* const type : *types) {
      if (type->size <= room && !is_same(*type, *pointer.link()) &&
          embeds(*type, *pointer.link(), pointer.offset))
        candidates.push_back({type});
    }
  }
  return candidates;
}

// Where a program has hardly any structure of about this size, many blocks that have just that of
// one are unlikely to be anything else.
std::vector<TypeVote::Candidate> TypeVote::any_candidates(std::span<const Sample> voters) {
  constexpr std::uint64_t rarity = 16;
  constexpr std::uint64_t longest_tail = 8;
  const std::uint64_t room = std::ranges::min(voters, {}, &Sample::room).room;
  const std::uint64_t sizes_near = (2 * room - room / 2) / slack_of(room);
  const bool is_rare = voters.size() == most_voters &&
                       rarity * types_.count_records(room / 2, 2 * room) <= sizes_near &&
                       std::ranges::all_of(voters, [&](const Sample& voter) {
                         return voter.room - room <= spare_bytes;
                       });
  std::vector<Candidate> candidates;
  for (const Type* const type : records_for(room)) candidates.push_back({type, is_rare ? 1.5 : 0});
  for (const Type* const type : records_with_tail()) {
    // Any array of pointers would pass for a small header before more of those.
    if (type->size <= room - slack_of(room) &&
        (!type->fields.back().type->has_pointers || room <= longest_tail * type->size))
      candidates.push_back({type});
  }
  return candidates;
}

const std::vector<const Type*>& TypeVote::records_with_tail() {
  if (!with_tail_) with_tail_ = types_.records_with_tail();
  return *with_tail_;
}

const std::vector<const Type*>& TypeVote::records_for(std::uint64_t room) {
  const auto [known, is_new] = by_room_.try_emplace(room);
  // A structure with a wide alignment may get a few words more.
  const std::uint64_t least = room - slack_of(room) + 1;
  if (!is_new) return known->second;
  records_left_ -= static_cast<std::int64_t>(types_.count_records(least, room));
  if (records_left_ < 0) return known->second;
  known->second = types_.records_of_size(least, room);
  for (const Type* const type :
       types_.records_of_size(least - std::min(least, 2 * spare_bytes), least - 1)) {
    if (type->alignment > 2 * word_size) known->second.push_back(type);
  }
  return known->second;
}

// A block that starts with the declared type may be an array of that, which a structure then has to
// beat. A link is seldom in an array, unless there are pointers to show it.
double TypeVote::score_as_array(const OpenPointer& pointer, std::span<const Sample> voters) {
  constexpr std::uint64_t most_elements = 64;
  const Type* const link = pointer.offset == 0 ? pointer.link() : nullptr;
  const std::uint64_t count = link != nullptr ? voters.front().bytes.size() / link->size : 0;
  if (count < 2) return 0;
  const double array =
      fit_.score(*link, voters, TypeFit::Depth::deep, std::min(count, most_elements)).value_or(0);
  const double one = fit_.score(*link, voters, TypeFit::Depth::deep).value_or(0);
  return array > one + narrow_margin || !links_to_itself(*link) ? array : 0;
}

void TypeVote::elect(std::span<const Candidate> candidates, std::span<const Sample> voters,
                     double rival, double margin, Verdict& verdict) {
  constexpr std::size_t most_finalists = 24;
  constexpr std::size_t most_deep_voters = 12;
  using Ranking = std::multimap<double, Candidate, std::greater<>>;
  Ranking ranking;
  std::set<std::string_view> seen;
  for (const Candidate& candidate : candidates) {
    // A block with a vtable has its type already.
    if (candidate.type->has_vtable || !seen.insert(candidate.type->name).second) continue;
    if (const auto score = fit_.score(*candidate.type, voters, TypeFit::Depth::known))
      ranking.emplace(*score + candidate.bonus, candidate);
  }
  // Those that are not examined in depth keep their scores, and can only be runners-up.
  Ranking finalists;
  for (std::size_t examined = 0; const auto& [first_score, candidate] : ranking) {
    if (++examined > most_finalists ||
        (!finalists.empty() && finalists.begin()->first >= 2 * first_score + margin)) {
      rival = std::max(rival, first_score);
      break;
    }
    if (const auto score =
            fit_.score(*candidate.type, voters.first(std::min(voters.size(), most_deep_voters)),
                       TypeFit::Depth::deep))
      finalists.emplace(*score + candidate.bonus, candidate);
  }
  if (finalists.empty()) return;
  verdict.is_tied = true;
  const double lead = finalists.begin()->first;
  const Type* best = finalists.begin()->second.type;
  for (const auto& [score, candidate] : finalists) {
    if (lead - score >= margin) break;
    if (only_wraps(*best, *candidate.type)) best = candidate.type;
    if (candidate.type != best && !only_wraps(*candidate.type, *best)) return;
  }
  if (lead - rival < margin) return;
  verdict.type = best;
  verdict.is_tied = false;
}

}  // namespace heapspy
