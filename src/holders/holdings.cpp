#include "holders/holdings.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/runtime_kind.h"
#include "holders/census.h"
#include "holders/cycles.h"
#include "holders/python_recycling.h"
#include "holders/python_sources.h"
#include "holders/python_walk.h"
#include "holders/summary.h"
#include "holders/untyped.h"
#include "holders/variables.h"
#include "symbols/demangle.h"
#include "types/spelling.h"

namespace heapspy {
namespace {

class HoldingsFinder {
 public:
  HoldingsFinder(ProcessImage& image, const Heap& heap, const ScanRequest& request,
                 const ProgramFiles& program, const ScanProgress& progress)
      : image_(image),
        heap_(heap),
        request_(request),
        program_(program),
        progress_(progress),
        types_(program.modules, program.debug_files, program.hints,
               [&](double share) { progress("reading debug information", share); }) {
    // Its C types would only say PyObject. A program that merely has it linked in has its own.
    if (!heap.python) return;
    for (const Module* const module : program.modules) {
      if (module->range == image.python->module->range && is_stock_python(module->path))
        types_.pass_over(*module);
    }
  }

  Holdings run() && {
    if (heap_.python) {
      learn_python_names(image_, heap_, program_, request_.wants_contents, progress_);
      PythonWalk(image_, heap_, graph_, progress_).run();
    }
    global_modules_ = add_guesses(image_, heap_, types_, graph_, spread_types(), progress_);
    const PathTree tree(graph_, heap_.index, find_ownership(graph_, heap_.index, progress_),
                        progress_);
    const Summary summary(graph_, heap_.index, tree);
    result_.holders = summary.holders(request_.wants_contents ? &image_ : nullptr, progress_);
    result_.tree = summary.pruned_tree();
    result_.opaque_fields = summary.opaque_fields();
    result_.has_holders = true;
    const std::vector<Sample> samples = find_samples();
    take_census(samples);
    explain_sites(samples, tree, summary);
    if (heap_.python) note_recycling(samples);
    for (const Address address : request_.places_to_explain) {
      const auto place = heap_.index.find(address);
      const PathTree::Id branch = place ? tree.branch_of(place->cell) : absent;
      result_.places.push_back(branch != absent ? summary.holder_of(branch) : SiteHolder());
    }
    find_lost_cycles();
    name_missing_types();
    return std::move(result_);
  }

 private:
  struct Sample {
    const TrackedBlock* block;
    Node cell;
  };

  std::uint32_t spread_types() {
    TypedWalk walk(image_, heap_.index, types_, graph_, progress_);
    const std::uint32_t next_rank = add_variables(image_, heap_, program_, types_, walk, progress_);
    walk.finish_variables();
    walk.add_objects_with_vtables();
    for (const TypeHint& hint : program_.hints) {
      if (std::string flaw = types_.find_flaw(hint); !flaw.empty())
        result_.notices.push_back({NoticeKind::type_hint_unused, hint.text(), std::move(flaw)});
    }
    return next_rank;
  }

  // Another block may have the address of one that has been freed. But a growing container's table
  // is soon replaced, and its line is the best there is.
  std::vector<Sample> find_samples() const {
    constexpr std::uint64_t large_table = 4096;
    const std::vector<Address> freed =
        image_.is_running ? request_.freed_since() : std::vector<Address>();
    std::vector<Sample> samples;
    for (const TrackedBlock& block : request_.tracked) {
      const auto place = heap_.index.find(block.address);
      if (!place || !is_block(heap_.index.state(place->cell)) ||
          (heap_.python && (*heap_.python)[place->cell].is_spare))
        continue;
      if (!std::ranges::binary_search(freed, block.address) ||
          (block.size >= large_table && graph_.facts_of(graph_[place->cell].kind).is_part))
        samples.push_back({&block, place->cell});
    }
    return samples;
  }

  void take_census(std::span<const Sample> samples) {
    Census census(graph_);
    heap_.index.for_each([&](Node cell, AddressRange contents) {
      if (is_block(heap_.index.state(cell))) census.count(graph_[cell].kind, contents.size());
    });
    for (const auto [block, cell] : samples) census.note_sample(graph_[cell].kind, *block);
    census.describe(result_);
  }

  void explain_sites(std::span<const Sample> samples, const PathTree& tree,
                     const Summary& summary) {
    constexpr std::size_t most_searches = 4;
    struct Evidence {
      std::map<PathTree::Id, double> bytes_in;
      std::size_t searches = 0;
      long parts_less_wholes = 0;
    };
    std::map<std::uint32_t, Evidence> sites;
    for (const auto [block, cell] : samples) {
      Evidence& evidence = sites[block->site];
      std::vector<std::string>& cycle = result_.sites[block->site].cycle;
      if (tree.branch_of(cell) != absent) {
        evidence.bytes_in[tree.branch_of(cell)] +=
            static_cast<double>(block->size + 1) * block->weight;
        evidence.parts_less_wholes += tree.is_part(cell) ? 1 : -1;
      } else if (is_lost(heap_.index.state(cell)) && cycle.empty() &&
                 evidence.searches++ < most_searches) {
        cycle = find_cycle(graph_, cell);
      }
    }
    for (const auto& [site, evidence] : sites) {
      std::map<PathTree::Id, double> by_holder;
      for (const auto& [branch, bytes] : evidence.bytes_in)
        by_holder[summary.holding_branch(branch)] += bytes;
      const auto most = std::ranges::max_element(evidence.bytes_in, {}, [&](const auto& entry) {
        return std::pair(by_holder[summary.holding_branch(entry.first)], entry.second);
      });
      if (most == evidence.bytes_in.end()) continue;
      SiteHolder holder = summary.as_holder(
          widen(summary.holding_branch(most->first), by_holder, tree), most->first);
      if (holder.is_python && holder.depth > 0 && evidence.parts_less_wholes > 0) ++holder.depth;
      holder.cycle = std::move(result_.sites[site].cycle);
      result_.sites[site] = std::move(holder);
    }
  }

  // A script may make ever more variables, each of which holds a little. Then it is their owner.
  static PathTree::Id widen(PathTree::Id holder, const std::map<PathTree::Id, double>& bytes,
                            const PathTree& tree) {
    const PathTree::Id owner = tree[holder].parent;
    double in_owner = 0;
    for (const auto& [other, its] : bytes) in_owner += tree[other].parent == owner ? its : 0;
    constexpr std::uint32_t many = 4;
    const bool is_one_of_many =
        (tree[holder].step.is_python && bytes.at(holder) < in_owner / many) ||
        (tree[holder].step.is_hidden && tree[holder].nodes > many);
    return is_one_of_many && owner != PathTree::top ? owner : holder;
  }

  void note_recycling(std::span<const Sample> samples) {
    std::map<std::uint32_t, std::map<Recycling, double>> bytes;
    for (const auto [block, cell] : samples) {
      bytes[block->site][find_recycling(*heap_.python, graph_, cell, block->size)] +=
          static_cast<double>(block->size) * block->weight;
    }
    for (auto& [site, of] : bytes) {
      SiteHolder& holder = result_.sites[site];
      holder.is_recycled = of[Recycling::object] + of[Recycling::dict_keys] > of[Recycling::none];
      holder.is_dict_keys = holder.is_recycled && of[Recycling::dict_keys] > of[Recycling::object];
    }
  }

  // A few blocks of each type are enough to come upon each kind of cycle.
  void find_lost_cycles() {
    constexpr int tries_for_each_type = 4;
    constexpr std::size_t most_cycles = 10;
    std::map<BlockKind, int> tries;
    std::set<std::vector<std::string>> seen;
    for (Node cell = 0; cell < heap_.index.size() && seen.size() < most_cycles; ++cell) {
      if (!is_lost(heap_.index.state(cell)) || graph_[cell].strongest != Hold::shared ||
          ++tries[graph_[cell].kind] > tries_for_each_type)
        continue;
      std::vector<std::string> fields = find_cycle(graph_, cell);
      if (!fields.empty() && seen.insert(fields).second)
        result_.cycles.push_back({std::move(fields)});
    }
  }

  // The program's own, or else that of the library whose globals hold the most without a type.
  void name_missing_types() {
    std::uint64_t untyped = 0;
    for (const UntypedCount& count : result_.untyped) untyped += count.bytes;
    if (untyped < result_.typed_bytes / 10) return;
    std::map<const Module*, std::uint64_t> worth;
    for (const Module* const module : program_.modules) {
      if (module->image && module->image->is_program()) worth[module] = UINT64_MAX;
    }
    for (const Holder& holder : result_.holders) {
      const auto found = global_modules_.find(holder.path);
      if (found != global_modules_.end()) worth.try_emplace(found->second, holder.bytes());
    }
    std::erase_if(worth, [&](const auto& entry) { return !types_.lacks_types(*entry.first); });
    const auto most =
        std::ranges::max_element(worth, {}, [](const auto& entry) { return entry.second; });
    if (most == worth.end() || most->second < untyped / 4) return;
    result_.untyped_module = most->first->path;
    result_.untyped_build_id = most->first->image->build_id();
  }

  ProcessImage& image_;
  const Heap& heap_;
  const ScanRequest& request_;
  const ProgramFiles& program_;
  const ScanProgress& progress_;
  ProgramTypes types_;
  HeapGraph graph_{heap_.index};
  GlobalModules global_modules_;
  Holdings result_;
};

// It takes no memory for each block.
Holdings take_plain_census(const ProcessImage& image, const Heap& heap,
                           const ScanProgress& progress) {
  HeapGraph names((BlockIndex()));
  Census census(names);
  MemoryWindow window(image);
  BlockTypes vtables(image);
  std::map<Address, BlockKind> classes;
  heap.index.for_each([&](Node cell, AddressRange contents) {
    if (cell % (1 << 12) == 0)
      progress("counting blocks", static_cast<double>(cell) / heap.index.size());
    if (!is_block(heap.index.state(cell))) return;
    if (const auto object = heap.python ? (*heap.python)[cell] : PythonObjects::Object())
      return census.count(names.kind({names.name(heap.python->class_of(object).name)}),
                          contents.size());
    const KindFacts facts = describe_untyped(window, image, contents);
    const BlockType& type = vtables.of_first_word(
        Address(window.holds(contents.start, word_size) ? window.word(contents.start) : 0));
    if (type.mangled.empty()) return census.count(names.kind(facts), contents.size());
    const auto [known, is_new] = classes.try_emplace(type.vtable);
    if (is_new) known->second = names.kind({names.name(spell_class(class_name(type.mangled, "")))});
    census.count(known->second, contents.size());
  });
  Holdings holdings;
  census.describe(holdings);
  return holdings;
}

}  // namespace

Holdings find_holdings(ProcessImage& image, const Heap& heap, const ScanRequest& request,
                       const ProgramFiles& program, const ScanProgress& progress) {
  Notice notice{NoticeKind::no_holders};
  const auto attempt = [&](const std::function<Holdings()>& work) -> std::optional<Holdings> {
    try {
      return work();
    } catch (const ScanAbandoned& reason) {
      notice.cause = reason.what();
      notice.obstacle = reason.kind;
    } catch (const TargetGone& error) {
      notice.cause = error.what();
      notice.obstacle = ScanObstacle::process_ended;
    } catch (const std::bad_alloc&) {
      notice.cause = "heapspy ran out of memory";
      notice.obstacle = ScanObstacle::low_memory;
    }
    return std::nullopt;
  };
  if (auto all =
          attempt([&] { return HoldingsFinder(image, heap, request, program, progress).run(); }))
    return std::move(*all);
  Holdings census;
  if (notice.obstacle == ScanObstacle::low_memory)
    census = attempt([&] { return take_plain_census(image, heap, progress); }).value_or(Holdings());
  census.notices.push_back(std::move(notice));
  return census;
}

}  // namespace heapspy
