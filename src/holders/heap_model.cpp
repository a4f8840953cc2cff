#include "holders/heap_model.h"

#include <algorithm>

#include "base/runtime_kind.h"
#include "holders/inference.h"
#include "holders/python_sources.h"
#include "holders/python_walk.h"
#include "holders/untyped.h"
#include "holders/variables.h"

namespace heapspy {

HeapModel::HeapModel(ProcessImage& image, const Heap& its_heap, const ScanRequest& request,
                     const ProgramFiles& program, const ScanProgress& progress)
    : heap(its_heap),
      types(program.modules, program.debug_files, program.hints,
            [&progress](double share) { progress("reading debug information", share); }),
      graph(heap.index),
      ownership(
          find_ownership(fill_graph(image, request, program, progress), heap.index, progress)),
      tree(graph, heap.index, ownership, heap.sharing, progress) {}

HeapGraph& HeapModel::fill_graph(ProcessImage& image, const ScanRequest& request,
                                 const ProgramFiles& program, const ScanProgress& progress) {
  if (heap.python) {
    // Its C types would only say PyObject. A program that merely has it linked in has its own.
    for (const Module* const module : program.modules) {
      if (module->range == image.python->module->range && is_stock_python(module->path))
        types.pass_over(*module);
    }
    learn_python_names(image, heap, program, request.wants_contents, progress);
    PythonWalk(image, heap, graph, progress).run();
  }
  TypedWalk walk(image, heap.index, types, graph, progress);
  const std::uint32_t next_rank = add_variables(image, heap, program, types, walk, progress);
  Inference inference(image, heap, types, graph, walk, progress);
  inference.follow_declared();
  walk.add_objects_with_vtables();
  const bool has_types = std::ranges::any_of(program.modules,
                                             [&](const Module* module) {
                                               return module->image &&
                                                      module->image->is_program() &&
                                                      types.open(*module);
                                             }) ||
                         walk.open_pointers.size() > 1;
  const std::vector<SampledCell> samples = find_samples(image, heap, request, graph);
  inference.vote();
  if (has_types) inference.vote_on_lost(samples);
  for (const TypeHint& hint : program.hints) {
    if (std::string flaw = types.find_flaw(hint); !flaw.empty())
      notices.push_back({NoticeKind::type_hint_unused, hint.text(), std::move(flaw)});
  }
  GuessedRoots roots(types, walk.variables, graph, heap.index, next_rank);
  add_guesses(image, heap, roots, graph, progress);
  global_modules = std::move(roots).finish();
  if (has_types) inference.vote_past_untyped(samples, request.site_stacks);
  return graph;
}

}  // namespace heapspy
