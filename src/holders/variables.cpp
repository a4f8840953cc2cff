#include "holders/variables.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "holders/untyped.h"
#include "scan/paused_stack.h"
#include "unwind/unwinder.h"

namespace heapspy {
namespace {

struct Local {
  Variable variable;
  const ProcessImage::Thread* thread;
  std::size_t height;  // Frames between its own and the outermost.
};

std::vector<Local> find_locals(const ProcessImage& image, const ProgramFiles& program,
                               ProgramTypes& types, const ScanProgress& progress) {
  std::vector<Local> locals;
  Unwinder unwinder(program.pid, program.code);
  for (const ProcessImage::Thread& thread : image.threads) {
    progress("reading the stacks", 0);
    const PausedStack memory(thread, image);
    StackMemory stack(memory);
    const std::vector<FrameState> frames = unwinder.unwind_with_registers(thread.general, stack);
    for (std::size_t index = frames.size(); index-- > 0;) {
      const Address end = index + 1 < frames.size() ? frames[index + 1].registers.sp() : Address();
      for (Variable& variable : types.locals(frames[index], end, memory))
        locals.push_back({std::move(variable), &thread, frames.size() - index});
    }
  }
  // A standard library's own variables say the least, and the first thread's the most.
  std::ranges::stable_sort(locals, {}, [&](const Local& local) {
    return std::tuple(local.variable.is_standard, local.thread->tid != leader_of(program.pid),
                      local.height, local.thread->tid);
  });
  return locals;
}

}  // namespace

std::uint32_t add_variables(ProcessImage& image, const Heap& heap, const ProgramFiles& program,
                            ProgramTypes& types, TypedWalk& walk, const ScanProgress& progress) {
  // All are opened before any type is read, since one may define what another only declares.
  std::vector<const Module*> modules = find_holding_modules(image, heap, types);
  for (const Module* const module : program.modules) {
    if (module->image && module->image->is_program() && std::ranges::count(modules, module) == 0)
      modules.push_back(module);
  }
  std::erase_if(modules, [&](const Module* module) { return !types.open(*module); });
  std::ranges::stable_partition(modules,
                                [](const Module* each) { return each->image->is_program(); });

  const std::vector<Local> locals = find_locals(image, program, types, progress);
  // That may have taken a while.
  if (image.is_running) image.refresh();

  std::uint32_t rank = 0;
  std::set<std::string> names;
  for (const Module* const module : modules) {
    for (Variable& variable : types.globals(*module, image)) {
      if (!names.insert(variable.name).second)
        variable.name = fmt::format("{}: {}", base_name(module->path), variable.name);
      walk.add_variable(variable, RootKind::global, rank, image);
    }
  }
  ++rank;
  for (const Module* const module : modules) {
    for (const ProcessImage::Thread& thread : image.threads) {
      for (const Variable& variable : types.thread_locals(*module, thread.thread_pointer, image))
        walk.add_variable(variable, RootKind::thread_local_data, rank, image);
    }
  }
  // An argument that is passed by value is described by the caller and the callee.
  std::set<std::pair<Address, std::uint64_t>> seen;
  for (const auto& [variable, thread, height] : locals) {
    const Address address = variable.location.address;
    if (!address || seen.insert({address, variable.type->size}).second)
      walk.add_variable(variable, RootKind::stack, ++rank, PausedStack(*thread, image));
  }
  return rank + 1;
}

}  // namespace heapspy
