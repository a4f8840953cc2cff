#include "watch/live_process.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <unistd.h>
#include "attach/memory_limit.h"
#include "attach/procfs.h"
#include "attach/remote_calls.h"
#include "attach/residency.h"
#include "base/secrets.h"
#include "watch/recognition.h"

namespace heapspy {
namespace {

// Under the budget, heapspy's own memory is bounded too.
std::size_t most_stacks(const WatchOptions& options) {
  return options.sampling.interval ? 2'000'000 : options.table_size(20'000);
}

WatchConfig config_of(const WatchOptions& options) {
  // It is masked here, so that neither a recording nor a message has the credentials.
  const std::vector<std::string> command = read_command(options.pid);
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return {.pid = options.pid,
          .command = options.scan.show_contents ? command : mask_command(command),
          .uses_traps = options.breakpoints == Breakpoints::trap,
          .interval = options.sampling.interval,
          .seed = options.sampling.seed,
          .min_age = options.min_age,
          .is_from_start = options.is_from_start(),
          .follows_children = options.follow_children,
          .has_own_pool =
              !std::ranges::all_of(options.hooks.private_functions, &Signature::counts_references,
                                   &AllocatorFunction::signature),
          .wants_free_stacks = options.sampling.wants_free_stacks,
          .wants_stats = options.sampling.wants_failures,
          .counts_references = options.counts_references(),
          .page_bytes = static_cast<std::uint32_t>(getpagesize()),
          .word_bytes = sizeof(void*),
          .is_followed = options.is_from_start(),
          .is_forked = options.is_forked,
          .directory = read_directory(options.pid),
          .started_at = static_cast<std::uint32_t>(read_start_time(options.pid).count() + 0.1),
          .instance = read_instance(options.pid),
          .attached_at_ms = static_cast<std::uint64_t>(now / std::chrono::milliseconds(1))};
}

}  // namespace

ResidentSplit split_resident(std::span<const MappingUsage> usage) {
  ResidentSplit split;
  for (const MappingUsage& entry : usage) {
    if (entry.mapping.path == RemoteCalls::memory_file_path) continue;
    split.proportional += entry.proportional;
    if (entry.is_shared_memory) {
      split.shared += entry.resident + entry.anonymous;
      continue;
    }
    (entry.is_stack ? split.stacks : split.anonymous) += entry.anonymous;
    split.files += entry.resident - std::min(entry.resident, entry.anonymous);
  }
  return split;
}

void add_module(const Module& module, const HookOptions& options,
                std::vector<KnownModule>& modules) {
  KnownModule known{.path = module.path, .bias = module.bias, .is_loaded = true};
  if (module.image) {
    known.build_id = module.image->build_id();
    for (const Segment& segment : module.image->segments())
      known.segments.push_back(module.range_of(segment));
    // A file is a module for each mapping of its code, and node has four.
    const auto same = std::ranges::find_if(modules, [&](const KnownModule& other) {
      return other.path == known.path && other.build_id == known.build_id;
    });
    known.runtime = same != modules.end() ? same->runtime : recognise_runtime(module, options);
  }
  modules.push_back(std::move(known));
}

LiveProcess::LiveProcess(const WatchOptions& options, DebugFiles::Progress progress)
    : observed(config_of(options)),
      target(options.pid, options.follower),
      debug_files(options.debug_search, std::move(progress)),
      stack_table(observed.stacks, target.modules, most_stacks(options)),
      hook_options_(options.hooks),
      inner_pid_(TaskStatus::read(leader_of(options.pid)).value_or(TaskStatus("")).inner_id()) {
  debug_files.add_root(target.process.open_root());
}

void LiveProcess::accept(Seconds time, const Event& event) {
  if (const auto* const changed = std::get_if<ReferenceChanged>(&event);
      changed != nullptr && changed->type && !observed.type_names.contains(changed->type)) {
    if (!gobject_types_) gobject_types_.emplace(target);
    observed.type_names[changed->type] = gobject_types_->name_of_class(changed->type);
  }
  if (const auto* const sample = std::get_if<Allocated>(&event)) {
    pages.note(*sample);
    pools.note(*sample);
  }
  // A recording has whole microseconds, and is to give the same report.
  time = std::chrono::microseconds(std::llrint(time.count() * 1e6));
  observed.accept(time, event);
  unread_rise_.note_blocks(time, observed.ledger.peak_log().small_blocks());
  if (listener == nullptr) return;
  describe_code();
  listener->accept(time, event);
}

void LiveProcess::describe_code() {
  while (observed.modules.size() < target.modules.count()) {
    const ModuleId next{static_cast<std::uint32_t>(observed.modules.size() + 1)};
    add_module(*target.modules.module(next), hook_options_, observed.modules);
  }
  while (hooks && observed.functions.size() < hooks->all().size()) {
    const Hook& hook = hooks->all()[observed.functions.size()];
    observed.functions.push_back(
        {hook.name, hook.module, target.modules.module(hook.module)->file_address(hook.entry)});
  }
}

const Observations& LiveProcess::up_to_date() {
  describe_code();
  for (std::uint32_t index = 0; index < observed.modules.size(); ++index)
    observed.modules[index].is_loaded = target.modules.is_loaded(ModuleId{index + 1});
  observed.longest_pause = target.longest_pause;
  observed.has_shortened_stacks = stack_table.shortened() > 0;
  // A blind spot can go again, as when a Lua VM is loaded later.
  std::erase_if(observed.notices, [](const Notice& notice) { return is_blind_spot(notice.kind); });
  if (hooks) std::ranges::move(hooks->blind_spots(), std::back_inserter(observed.notices));
  return observed;
}

NameSources LiveProcess::name_sources() {
  return {debug_files, [this](ModuleId id) { return target.modules.module(id)->image; }, inner_pid_,
          &known_frames};
}

void LiveProcess::measure_size(Seconds now) {
  auto usage = target.process.memory_usage();
  if (!usage) return;
  if (const auto time = target.process.processor_time()) {
    if (!first_processor_time_) first_processor_time_ = time;
    observed.processor_time = *time - *first_processor_time_;
  }
  // The stub's queue is shared memory too, and only smaps can tell the two apart.
  const auto without_stub = [&](std::uint64_t bytes) {
    return bytes - std::min(bytes, usage->shared) + own_shared_bytes_;
  };
  usage->resident = without_stub(usage->resident);
  usage->high_water = std::max(without_stub(usage->high_water), observed.memory.last.high_water);
  usage->shared = own_shared_bytes_;
  note_size(now, *usage);
}

void LiveProcess::infer_last_size(Seconds now) {
  MemoryUsage usage = observed.memory.last;
  std::uint64_t rise = unread_rise_.bytes();
  if (const auto& limit = observed.limit)
    rise = std::min(rise, limit->limit - std::min(limit->limit, usage.own()));
  usage.resident += rise;
  usage.anonymous += rise;
  usage.data += rise;
  usage.high_water = std::max(usage.high_water, usage.resident);
  note_size(now, usage);
}

void LiveProcess::note_size(Seconds now, const MemoryUsage& usage) {
  unread_rise_.note_reading(now);
  // The parts are measured more rarely, and have to add up even if the process is killed next.
  if (observed.split) {
    const auto follow = [](std::uint64_t& part, std::uint64_t before, std::uint64_t after) {
      part = part + after - std::min(part + after, before);
    };
    follow(observed.split->anonymous, size_in_split_.anonymous, usage.anonymous);
    follow(observed.split->files, size_in_split_.files, usage.files);
    size_in_split_ = usage;
  }
  if (!observed.memory.first || usage != observed.memory.last) accept(now, SizeChanged{usage});
}

void LiveProcess::measure_memory(Seconds now) {
  const auto before = target.process.memory_usage();
  const std::vector<MappingUsage> usage = Residency(target.process.pid()).read_usage();
  const auto total = target.process.memory_usage();
  const auto group_limit = read_memory_limit(target.process.pid());
  if (usage.empty() || !before || !total) return;
  observed.split = split_resident(usage);
  size_in_split_ = *total;
  // The process may have changed its size while its mappings were read.
  const auto [least, most] = std::minmax(before->anonymous, total->anonymous);
  size_in_split_.anonymous =
      std::clamp(observed.split->anonymous + observed.split->stacks, least, most);
  observed.limit = group_limit;
  if (!observed.is_only_scanned) copies.measure(now, usage);
  own_shared_bytes_ = total->shared;
  for (const MappingUsage& entry : usage) {
    if (entry.mapping.path == RemoteCalls::memory_file_path)
      own_shared_bytes_ -= std::min(own_shared_bytes_, entry.resident);
  }
}

}  // namespace heapspy
