#include "analysis/drop_description.h"

#include <algorithm>
#include <deque>
#include <map>

#include "analysis/exit_statement.h"
#include "analysis/frame_roles.h"
#include "analysis/rounding.h"
#include "analysis/source_lines.h"
#include "analysis/unanswered_reference.h"
#include "report/frames.h"
#include "types/members.h"

namespace heapspy {
namespace {

class DropDescriber {
 public:
  DropDescriber(const Observations& observed, const NameSources& names, FrameNamer& namer,
                Report& report)
      : observed_(observed), names_(names), namer_(namer), report_(report) {}

  void describe(std::size_t index) {
    Report::Site& site = report_.sites[index];
    const std::vector<CodeLocation> stack =
        observed_.stacks.stack(observed_.ledger.sites()[index].stack).frames;
    for (const DropEvidence& evidence : observed_.drops) {
      const std::vector<CodeLocation>& calls = evidence.calls;
      if (stack.size() <= calls.size() ||
          !std::equal(calls.begin(), calls.end(), stack.begin() + 1) || evidence.kept == 0 ||
          (evidence.basis == DropEvidence::Basis::held && site.verdict == Verdict::lost))
        continue;
      const auto [place, is_new] = described_.try_emplace({&evidence, site.verdict});
      if (is_new) place->second = {drop_from(evidence, site), attempt_from(evidence, site)};
      const auto& [drop, attempt] = place->second;
      // A block that was handed to a structure which is itself lost was not dropped by that.
      const bool is_handed_over =
          drop && drop->how == Drop::How::exit && evidence.exit && evidence.exit->passes_block_on &&
          site.indirectly_lost_bytes.value_or(0) > site.lost_bytes.value_or(0) / 2;
      if (drop && !is_handed_over && (!site.dropped || drop->blocks > site.dropped->blocks))
        site.dropped = drop;
      if (!site.drop_search || attempt.kept_blocks > site.drop_search->kept_blocks)
        site.drop_search = attempt;
    }
  }

 private:
  // The frames that are new here have no roles yet.
  Report::Stack name(std::span<const CodeLocation> locations) {
    const std::size_t known = report_.frames.size();
    Report::Stack stack = namer_.name(locations);
    for (std::size_t index = known; index < report_.frames.size(); ++index)
      report_.frames[index].role = role_of(report_.frames[index]);
    return stack;
  }

  Address address_of(CodeLocation location) const {
    const KnownModule* const module = observed_.module(location.module);
    return Address(location.offset + (module != nullptr ? module->bias : 0));
  }

  // Only the modules that are asked about are read.
  ProgramTypes& types() {
    if (types_) return *types_;
    std::vector<const Module*> loaded;
    for (std::uint32_t index = 0; index < observed_.modules.size(); ++index) {
      const KnownModule& known = observed_.modules[index];
      const ModuleId id{index + 1};
      if (known.is_loaded && is_in_evidence(id))
        loaded.push_back(
            &modules_.emplace_back(Module{id, known.path, {}, known.bias, names_.image_of(id)}));
    }
    return types_.emplace(loaded, names_.debug_files, std::span<const TypeHint>(),
                          [](double /*share*/) {});
  }

  bool is_in_evidence(ModuleId id) const {
    return std::ranges::any_of(observed_.drops, [&](const DropEvidence& each) {
      return std::ranges::count(each.calls, id, &CodeLocation::module) > 0 ||
             (each.owner && std::ranges::count(each.owner->stack, id, &CodeLocation::module) > 0);
    });
  }

  bool can_be_blamed(std::uint32_t frame) const {
    const FrameRole role = report_.frames[frame].role;
    return role >= FrameRole::library || role == FrameRole::allocator;
  }

  std::optional<Drop> drop_at(Report::Stack stack, std::size_t depth, Drop drop,
                              const DropEvidence::Support& support) const {
    if (depth >= stack.size()) return std::nullopt;
    stack.erase(stack.begin(), stack.begin() + static_cast<std::ptrdiff_t>(depth));
    const Report::Frame& frame = report_.frames[stack.front()];
    std::tie(drop.function, drop.file, drop.line) =
        std::tie(frame.function, frame.file, frame.line);
    drop.share = rounded(std::clamp(support.share, 0.0, 1.0), 100);
    drop.blocks = support.kept;
    drop.healthy_blocks = support.freed;
    drop.stack = std::move(stack);
    return drop;
  }

  // The lines of a path's instructions in the branch's own function.
  std::set<int> lines_on(std::span<const CodeLocation> path, std::uint32_t branch,
                         std::size_t callers) {
    std::set<int> lines;
    for (const CodeLocation& location : path) {
      const Report::Stack frames = name({&location, 1});
      if (frames.size() <= callers) continue;
      const Report::Frame& frame = report_.frames[frames[frames.size() - 1 - callers]];
      if (frame.line && frame.file == report_.frames[branch].file &&
          frame.function == report_.frames[branch].function)
        lines.insert(*frame.line);
    }
    return lines;
  }

  std::uint32_t statement_after(std::uint32_t branch, std::size_t callers,
                                const DropEvidence::Exit& exit) {
    const BranchLines lines{report_.frames[branch].line.value_or(0),
                            lines_on(exit.path, branch, callers),
                            lines_on(exit.other_path, branch, callers)};
    Report::Frame statement = report_.frames[branch];
    statement.line = find_exit_statement(lines, [&](int line) {
      statement.line = line;
      return source_line_of(statement, observed_.config, names_.debug_files).value_or("");
    });
    if (!statement.line) return branch;
    report_.frames.push_back(std::move(statement));
    return static_cast<std::uint32_t>(report_.frames.size() - 1);
  }

  std::optional<Drop> from_exit(const DropEvidence::Exit& exit) {
    if (exit.stack.empty() || exit.kind > DropEvidence::Exit::Kind::last_use) return std::nullopt;
    const Report::Stack own = name(std::span(exit.stack).first(1));
    const auto blamed =
        std::ranges::find_if(own, [&](std::uint32_t frame) { return can_be_blamed(frame); });
    if (blamed == own.end()) return std::nullopt;
    Report::Stack stack = name(exit.stack);
    const auto depth = static_cast<std::size_t>(blamed - own.begin());
    stack[depth] = statement_after(*blamed, own.size() - 1 - depth, exit);
    return drop_at(std::move(stack), depth, {.by = Drop::Exit{raw(exit.kind)}}, exit.support);
  }

  // For each frame of the stack that `name` gives.
  std::vector<FreedVariables> variables_on(const DropEvidence::Owner& owner) {
    std::vector<FreedVariables> all;
    for (std::size_t index = 0; index < owner.stack.size(); ++index) {
      std::vector<Dwarf_Die> functions = types().functions_at(address_of(owner.stack[index]));
      std::ranges::reverse(functions);
      const std::size_t levels = name({&owner.stack[index], 1}).size();
      for (std::size_t level = 0; level < levels; ++level) {
        FreedVariables& found = all.emplace_back(
            level < functions.size()
                ? find_freed_member(types(), functions[level], owner.offset, owner.size)
                : FreedVariables{.has_debug_information = false, .has_structure = true});
        // A guess from a vtable may be a base class's destructor.
        found.has_structure &= index >= owner.guessed_frames || found.member;
      }
    }
    return all;
  }

  // The blame is on the innermost function that knows what it frees. A wrapper of free may have a
  // structure too, such as the allocator's own, so the next one is taken if only its type fits.
  std::optional<Drop> from_owner(const DropEvidence::Owner& owner, bool has_healthy_blocks) {
    const Report::Stack stack = name(owner.stack);
    const std::vector<FreedVariables> variables = variables_on(owner);
    Drop drop{.how = Drop::How::owner_freed, .offset = owner.offset};
    std::optional<std::size_t> blamed;
    bool is_typed = false;
    for (std::size_t depth = 0; depth < std::min(stack.size(), variables.size()); ++depth) {
      const FreedVariables& found = variables[depth];
      if (found.member && !is_typed) drop.field = found.member->path;
      is_typed |= found.member || found.has_nameless_member || (found.is_in_tail && !blamed);
      if (!found.has_structure || report_.frames[stack[depth]].role < FrameRole::library) continue;
      const bool is_last = is_typed || blamed;
      if (is_typed || !blamed) blamed = depth;
      if (is_last) break;
    }
    // Without a size or a type, the pointer may have been in the freed block's neighbour.
    if (!blamed || (owner.size == 0 && !drop.field)) return std::nullopt;
    // Where there are no types, leftovers would at least have pointed to healthy blocks too.
    if (owner.may_be_leftover && !is_typed &&
        (variables[*blamed].has_debug_information || !has_healthy_blocks))
      return std::nullopt;
    return drop_at(stack, *blamed, std::move(drop), owner.support);
  }

  std::optional<Drop> from_counts(const DropEvidence& evidence) {
    if (!evidence.has_enough_histories()) return std::nullopt;
    const auto found = find_unanswered_reference(report_, evidence.histories,
                                                 [this](auto stack) { return name(stack); });
    if (!found) return std::nullopt;
    return drop_at(found->stack, 0, {.how = Drop::How::reference, .field = evidence.count_field},
                   found->support);
  }

  std::optional<Drop> drop_from(const DropEvidence& evidence, const Report::Site& site) {
    // Where something still holds the blocks, the owner that was freed was not their last.
    const bool may_be_lost = site.verdict == Verdict::lost || !site.lost_bytes;
    std::optional<Drop> drop = evidence.owner && may_be_lost
                                   ? from_owner(*evidence.owner, evidence.freed >= evidence.kept)
                                   : std::nullopt;
    if (!drop && evidence.exit) drop = from_exit(*evidence.exit);
    return drop ? drop : from_counts(evidence);
  }

  std::vector<SharedValue> shared_values(const DropEvidence& evidence, const Report::Site& site) {
    constexpr std::size_t most = 3;
    std::vector<SharedValue> shared;
    if (evidence.values.empty()) return shared;
    std::vector<Address> calls;
    calls.reserve(evidence.calls.size());
    for (const CodeLocation& call : evidence.calls) calls.push_back(address_of(call));
    const Type* const record = find_block_type(
        types(), calls, site.live_bytes / std::max<std::uint64_t>(site.live_blocks, 1) + word_size);
    for (const DropEvidence::Value& value : evidence.values) {
      const std::vector<Member> members =
          record != nullptr ? members_at(*record, value.offset) : std::vector<Member>();
      if (members.size() != 1 || shared.size() == most) continue;
      const Member& member = members.front();
      const bool is_flag_or_enum =
          member.type->largest || (member.type->kind == Type::Kind::number && value.freed_value &&
                                   value.value + *value.freed_value == 1);
      if (member.offset != value.offset || member.type->size > value.width ||
          (!value.is_count && !is_flag_or_enum))
        continue;
      shared.push_back({member.name.field, value.value, value.blocks});
      if (value.is_count) shared.back().refcount = member.name.text();
    }
    return shared;
  }

  DropAttempt attempt_from(const DropEvidence& evidence, const Report::Site& site) {
    DropAttempt attempt{evidence.kept, evidence.freed, evidence.branches,
                        evidence.has_examined_frees};
    for (const DropEvidence::History& history : evidence.histories)
      attempt.counts = attempt.counts.value_or(0) + history.kept + history.freed;
    if (!observed_.exit_obstacle.empty()) attempt.no_exits = observed_.exit_obstacle;
    if (!observed_.count_obstacle.empty()) attempt.no_counts = observed_.count_obstacle;
    attempt.shared = shared_values(evidence, site);
    return attempt;
  }

  const Observations& observed_;
  const NameSources& names_;
  FrameNamer& namer_;
  Report& report_;
  std::deque<Module> modules_;
  std::optional<ProgramTypes> types_;
  std::map<std::pair<const DropEvidence*, Verdict>, std::pair<std::optional<Drop>, DropAttempt>>
      described_;
};

}  // namespace

void add_drops(const Observations& observed, const NameSources& names, FrameNamer& namer,
               Report& report) {
  DropDescriber describer(observed, names, namer, report);
  for (std::size_t index = 0; index < observed.ledger.sites().size() && !observed.drops.empty();
       ++index) {
    if (is_leak(report.sites[index].verdict)) describer.describe(index);
  }
}

}  // namespace heapspy
