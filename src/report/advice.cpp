#include "report/advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "report/copy_phrases.h"
#include "report/drop_phrases.h"
#include "report/frames.h"
#include "report/holder_phrases.h"
#include "report/peak_phrases.h"
#include "report/phrases.h"
#include "report/pool_phrases.h"
#include "report/process_order.h"
#include "report/runtime_phrases.h"

namespace heapspy {
namespace {

bool creates_thread(const Report& report, const Report::Site& site) {
  return std::ranges::any_of(
      std::span(site.stack).first(blamed_frame(report, site)), [&](std::uint32_t index) {
        return report.frames[index].function.value_or("").starts_with("pthread_create");
      });
}

bool is_in_rust(const Report& report, const Report::Site& site) {
  return !site.stack.empty() &&
         report.frames[site.stack[blamed_frame(report, site)]].file.value_or("").ends_with(".rs");
}

std::string prune_text(const std::string& holder) {
  return fmt::format("See what should take entries out of {}, or put a limit on it.", holder);
}

std::string step_for_runtimes_own(const Report& report, const Report::Site& site) {
  const Report::Process* const process = process_of(report, site);
  if (!site.runtimes_own || process == nullptr || opaque_runtime_of(*process) == nullptr) return "";
  return runtime_advice(opaque_runtime_of(*process)->how_to_see_own_blocks, *process);
}

std::string step_under_python(const Report& report, const Report::Site& site) {
  if (!has_python_frames(report, site)) return "";
  if (site.uncollected)
    return "Python's collector is off, or is not keeping up. Break the cycle that these objects "
           "are "
           "in, or call gc.collect() now and then.";
  if (site.verdict != Verdict::lost) return "";
  const Report::Frame& blamed = report.frames[site.stack[blamed_frame(report, site)]];
  if (!blamed.language) {
    return fmt::format("Follow what {} makes to the path that lacks its Py_DECREF or its free.",
                       frame_text(blamed));
  }
  return fmt::format(
      "Python code cannot lose memory, so look for a missing Py_DECREF or free in {}, or try a "
      "newer version of it.",
      library_call_of(report, site).value_or("an extension that these objects are given to"));
}

std::string step_for_finding(const Report& report, const Report::Finding& finding) {
  const Report::Site& site = report.sites[finding.sites.front()];
  const std::string place = culprit_text(report, site);
  if (const std::string step = step_for_drop(report, finding); !step.empty()) return step;
  if (creates_thread(report, site))
    return fmt::format(
        "Join or detach the threads that are started by {}: until then each keeps its stack.",
        place);
  if (const std::string step = step_for_runtimes_own(report, site); !step.empty()) return step;
  if (const std::string step = step_under_python(report, site); !step.empty()) return step;
  if (finding.cycle && is_in_rust(report, site))
    return fmt::format("Break the cycle through {}: make {} a Weak.", cycle_text(*finding.cycle),
                       finding.cycle->size() > 1 ? "one of those fields" : "one of its links");
  if (finding.cycle) {
    return fmt::format(
        "Break the cycle through {}: make one of its pointers weak, or clear it when "
        "its owner is done.",
        cycle_text(*finding.cycle));
  }
  if (site.older_address && !site.held_by)
    return "Start the program with heapspy run, or watch until that memory is full, to see which "
           "line takes it.";
  if (const std::string step = step_for_count(report, finding); !step.empty()) return step;
  if (const auto call = library_call_of(report, site); call && !site.resident_bytes) {
    return fmt::format(
        "Look up what has to be closed or freed after {}, and see that the caller does so on every "
        "path. If it does, try a newer version of that library.",
        *call);
  }
  if (site.resident_bytes && !site.filling && !site.older_address)
    return fmt::format("See why what {} maps is never given back.", place);
  if (finding.verdict == Verdict::lost)
    return fmt::format("Follow what {} allocates to the path that drops it without freeing it.",
                       place);
  if (finding.holder)
    return prune_text(*finding.holder) + " If it has one, watch until it is reached.";
  if (site.older_address) return "See what should empty that block, or put a limit on it.";
  if (site.filling)
    return fmt::format("See what should empty the buffer or pool in {}, or put a limit on it.",
                       place);
  if (site.held_by && !site.held_by->empty()) {
    return fmt::format(
        "See what should take out again what {} keeps, or put a limit on it. If it has one, watch "
        "until it is reached.",
        place);
  }
  return fmt::format(
      "See what should free what {} allocates. If it is a cache, watch until it is full.", place);
}

std::string remedy_for_free_memory(std::string_view allocator) {
  if (allocator == "jemalloc") {
    return "Start the program with MALLOC_CONF=background_thread:true,dirty_decay_ms:1000, which "
           "gives free pages back even while it is idle; or try narenas:2 there.";
  }
  if (allocator == "tcmalloc") {
    return "Have the program call MallocExtension_ReleaseFreeMemory(), which gives free pages "
           "back; or start it with TCMALLOC_RELEASE_RATE=10 or TCMALLOC_AGGRESSIVE_DECOMMIT=1.";
  }
  if (allocator == "mimalloc") {
    return "Have the program call mi_collect(true), which gives free pages back; or start it with "
           "MIMALLOC_PURGE_DELAY=0 (before release 2.1, MIMALLOC_DECOMMIT_DELAY=0).";
  }
  if (allocator == "musl") {
    return "Allocate long-lived blocks apart from short-lived ones, or try another allocator: musl "
           "has no setting for this, and gives a group of blocks back only when all are free.";
  }
  return "Have the program call malloc_trim(0), which gives the holes back; or try "
         "MALLOC_ARENA_MAX=2, or another allocator.";
}

std::string step_for_holders(const Report::Process& process, const Report::Scan& scan) {
  constexpr std::uint64_t much_held = 1 << 20;
  for (const Holder& holder : scan.holders.value_or(std::vector<Holder>())) {
    if (is_known(holder) && holder.named && holder.entries &&
        holder.retained_bytes > std::max(scan.in_use_bytes / 2, much_held)) {
      return fmt::format(
          "{} If it should be that large, scan again later: heapspy diff shows what grew.",
          prune_text(holder.path));
    }
  }
  // A scan has no frames to tell the language by.
  if (process.diagnosis != Diagnosis::leak || !scan.lost_cycles || scan.lost_cycles->empty() ||
      process.runtime == RuntimeKind::python)
    return "";
  return fmt::format(
      "Break the cycle through {}: make one of its pointers a weak_ptr, or in Rust a Weak.",
      cycle_text(scan.lost_cycles->front().fields));
}

std::string step_for_process(const Report& report, const Report::Process& process) {
  const OpaqueRuntime* const runtime = opaque_runtime_of(process);
  if (runtime != nullptr && process.runtime_heap && process.diagnosis >= Diagnosis::unexplained)
    return runtime_advice(runtime->how_to_see_heap, process);
  if (process.diagnosis == Diagnosis::fragmentation)
    return remedy_for_free_memory(process.allocator);
  if (process.kind == ProcessKind::scanned) {
    if (const std::string step = process.scan ? step_for_holders(process, *process.scan) : "";
        !step.empty())
      return step;
    if (process.core && process.diagnosis != Diagnosis::leak) return "";
    if (process.core)
      return "Run heapspy --pid on the program at work, to see which line loses such blocks.";
    return fmt::format("Run heapspy --pid {} while it works, to see {}.", process.pid,
                       process.diagnosis == Diagnosis::leak
                           ? "which line loses such blocks"
                           : "whether anything that is held keeps growing");
  }
  if (process.is_finished() && process.diagnosis != Diagnosis::unexplained)
    return process.diagnosis == Diagnosis::leak ? "Run it with --exact, to see the line." : "";
  if (process.diagnosis == Diagnosis::leak)
    return "Watch under the load that loses such blocks, or start the program with heapspy run.";
  if (process.diagnosis == Diagnosis::unexplained)
    return "The program may have an allocator of its own: name it with --alloc and --free.";
  if (process.diagnosis == Diagnosis::steady)
    return "If it grows only under some load, or very slowly, watch under that load, or for "
           "longer.";
  if (process.end != WatchEnd::detached) return "";
  if (report.watch.in_progress) return "Keep watching.";
  if (report.sites.empty() && runtime == nullptr) return "Watch while the process is at work.";
  return fmt::format("Watch again with --duration {:.0f}s.", process.wait_seconds.value_or(60));
}

// It grew until its end, and a finding knows what held that or where it was dropped.
bool is_told_by_finding(const Report& report, const Report::Process& process) {
  return process.peak && process.peak->shape == Peak::Shape::last && !report.findings.empty() &&
         (report.findings.front().holder || report.findings.front().dropped);
}

std::string step_for_memory(const Report& report) {
  if (const Report::Process* const process = find_peak_to_show(report);
      process != nullptr && process->balance.peak_comes_first &&
      !is_told_by_finding(report, *process))
    return step_for_peak(report, *process);
  if (!report.processes.empty() && !report.comparison) {
    const Report::Process& worst = *worst_first(report).front();
    if (worst.balance.headline == Headline::copied_pages) return step_for_copying(worst);
  }
  // The findings are then not what matters most.
  const bool has_other_cause = report.processes.size() == 1 && !report.comparison &&
                               report.processes.front().diagnosis > Diagnosis::growth;
  if (!report.findings.empty() && !has_other_cause)
    return step_for_finding(report, report.findings.front());
  if (report.processes.empty() || report.comparison) return "";
  const Report::Process& worst = *worst_first(report).front();
  const bool is_all_suppressed =
      report.findings.empty() && std::ranges::any_of(report.sites, is_leak, &Report::Site::verdict);
  return is_all_suppressed ? "" : step_for_process(report, worst);
}

// Where another notice says that, the usual advice would be wrong.
std::string why_not_read(const Report& report, const std::string& module) {
  const auto found = std::ranges::find_if(report.notices, [&](const Notice& notice) {
    return is_about_debug_info(notice.kind) && notice.subject == module;
  });
  return found != report.notices.end() ? found->cause : "";
}

}  // namespace

std::vector<Notice> all_notices(const Report& report) {
  std::vector<Notice> notices = report.notices;
  std::set<std::string_view> allocators;
  for (const Report::Process& process : report.processes) allocators.insert(process.allocator);
  const bool wants_types =
      report.is_only_a_scan() || std::ranges::any_of(report.findings, [&](const auto& finding) {
        return finding.verdict == Verdict::growing &&
               !report.sites[finding.sites.front()].holder_type;
      });
  std::set<std::string_view> untyped;
  std::set<RuntimeKind> runtimes;
  for (const Report::Process& process : report.processes) {
    // Its program is the runtime, or a launcher, which nobody would build again for its types.
    if (const OpaqueRuntime* const runtime = opaque_runtime_of(process)) {
      if (runtimes.insert(runtime->kind).second)
        notices.push_back({.kind = NoticeKind::runtime_heap_unseen, .runtime = runtime->kind});
      continue;
    }
    if (process.runtime == RuntimeKind::python) continue;
    const auto* const module =
        process.scan && process.scan->untyped_module ? &*process.scan->untyped_module : nullptr;
    if (wants_types && module != nullptr && untyped.insert(module->path).second)
      notices.push_back({.kind = NoticeKind::no_types,
                         .subject = module->path,
                         .cause = why_not_read(report, module->path),
                         .build_id = module->build_id});
  }
  if (report.is_only_a_scan()) {
    notices.push_back({NoticeKind::scan_has_no_stacks});
  } else if (!report.is_finished_run()) {
    notices.push_back({NoticeKind::only_new_blocks, fmt::to_string(fmt::join(allocators, ", "))});
  }
  const Report::Watch& watch = report.watch;
  if (const auto rate = watch.smallest_leak_bytes_per_second;
      rate && watch.smallest_leak_blocks && !report.is_finished_run()) {
    // With a fixed interval, a quiet code path is sampled no better than a busy one.
    notices.push_back(
        {.kind = NoticeKind::detection_limit,
         .count = watch.sample_interval && *rate != 0 ? 0 : *watch.smallest_leak_blocks,
         .bytes_per_second = *rate});
  }
  for (Notice& notice : notices) notice = worded(std::move(notice));
  return notices;
}

NextStep next_step(const Report& report) {
  if (report.errors && !report.errors->empty())
    return {"Fix the error above first: it can corrupt the heap."};
  if (report.reference_groups && !report.reference_groups->empty())
    return {"See what should give back the first reference above. -v shows each object's history."};
  if (const Report::Site* const site = find_leading_pool(report))
    return {step_for_pool(site->pool.value()), pool_command(report, *site)};
  return {step_for_memory(report)};
}

}  // namespace heapspy
