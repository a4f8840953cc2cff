#include "holders/holdings.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "holders/census.h"
#include "holders/copied_contents.h"
#include "holders/cycles.h"
#include "holders/heap_model.h"
#include "holders/owners.h"
#include "holders/site_holders.h"

namespace heapspy {
namespace {

// The program's own, or else that of the library whose globals hold the most without a type.
const Module* find_untyped_module(HeapModel& model, const ProgramFiles& program,
                                  const Holdings& result) {
  std::uint64_t untyped = 0;
  for (const UntypedCount& count : result.untyped) untyped += count.bytes;
  if (untyped < result.typed_bytes / 10) return nullptr;
  std::map<const Module*, std::uint64_t> worth;
  for (const Module* const module : program.modules) {
    if (module->image && module->image->is_program()) worth[module] = UINT64_MAX;
  }
  for (const Holder& holder : result.holders) {
    const auto found = model.global_modules.find(holder.path);
    if (found != model.global_modules.end()) worth.try_emplace(found->second, holder.bytes());
  }
  std::erase_if(worth, [&](const auto& entry) { return !model.types.lacks_types(*entry.first); });
  const auto most =
      std::ranges::max_element(worth, {}, [](const auto& entry) { return entry.second; });
  return most != worth.end() && most->second >= untyped / 4 ? most->first : nullptr;
}

void name_missing_types(HeapModel& model, const ProgramFiles& program, Holdings& result) {
  const Module* const untyped = find_untyped_module(model, program, result);
  std::ranges::move(model.types.obstacles(untyped), std::back_inserter(result.notices));
  if (untyped == nullptr) return;
  result.untyped_module = untyped->path;
  result.untyped_build_id = untyped->image->build_id();
}

Holdings describe_heap(ProcessImage& image, const Heap& heap, const ScanRequest& request,
                       const ProgramFiles& program, const ScanProgress& progress,
                       const ModelReceiver& receiver, const HolderSizes* earlier) {
  auto owned = std::make_unique<HeapModel>(image, heap, request, program, progress);
  HeapModel& model = *owned;
  const std::vector<SampledCell> samples = find_samples(image, heap, request, model.graph);
  Owners owners(model, earlier);
  Holdings result{
      .holders = model.summary.holders(request.wants_contents ? &image : nullptr, progress),
      .tree = model.summary.pruned_tree(),
      .opaque_fields = model.summary.opaque_fields(),
      .cycles = find_lost_cycles(model.graph, heap.index),
      .sites = find_site_holders(model, owners, request, samples),
      .grown = owners.most_grown(),
      .notices = model.notices,
      .has_holders = true};
  for (Holder& holder : result.holders) {
    const auto branch = std::ranges::find(result.tree, holder.path, &HolderBranch::path);
    if (branch != result.tree.end()) holder.branch = branch - result.tree.begin();
  }
  take_type_census(image, heap.index, model.graph, samples, result);
  for (const Address address : request.places_to_explain) {
    const auto place = heap.index.find(address);
    const PathTree::Id branch = place ? model.tree.branch_of(place->cell) : absent;
    result.places.push_back(branch != absent ? owners.describe(branch) : SiteHolder());
  }
  if (!request.copied_pages.ranges().empty())
    result.copied = find_copied_contents(model, owners, request.copied_pages);
  name_missing_types(model, program, result);
  if (receiver) receiver(std::move(owned), result);
  return result;
}

}  // namespace

Holdings find_holdings(ProcessImage& image, const Heap& heap, const ScanRequest& request,
                       const ProgramFiles& program, const ScanProgress& progress,
                       const ModelReceiver& receiver, const HolderSizes* earlier) {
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
  if (auto all = attempt([&] {
        return describe_heap(image, heap, request, program, progress, receiver, earlier);
      }))
    return std::move(*all);
  Holdings census;
  if (notice.obstacle == ScanObstacle::low_memory)
    census = attempt([&] { return take_plain_census(image, heap, progress); }).value_or(Holdings());
  census.notices.push_back(std::move(notice));
  return census;
}

HolderSizes count_holders(ProcessImage& image, const Heap& heap, const ScanRequest& request,
                          const ProgramFiles& program, const ScanProgress& progress) {
  const HeapModel model(image, heap, request, program, progress);
  return Owners(model, nullptr).sizes();
}

}  // namespace heapspy
