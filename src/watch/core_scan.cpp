#include "watch/core_scan.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/report_builder.h"
#include "base/error.h"
#include "base/secrets.h"
#include "control/signals.h"
#include "holders/holdings.h"
#include "snapshot/core_image.h"
#include "snapshot/module_data.h"
#include "watch/scanner.h"

namespace heapspy {
namespace {

class CoreScan {
 public:
  CoreScan(const CorePaths& paths, const WatchOptions& options, Console& console)
      : options_(options),
        console_(console),
        limits_(options, true),
        debug_files_(options.debug_search,
                     [](const std::string& /*message*/) { return !finish_is_requested(); }),
        core_(paths.core.value_or(""), progress_),
        modules_(core_, debug_files_, paths.program, progress_),
        image_(core_, modules_, progress_),
        observed_({.pid = core_.notes().pid,
                   .command = options.scan.show_contents ? image_.command()
                                                         : mask_command(image_.command()),
                   .page_bytes = static_cast<std::uint32_t>(page_size),
                   .word_bytes = word_size}) {}

  Report run(const Browse& browse) {
    describe_process();
    scan();
    Report report = build_report(
        observed_, {debug_files_, [this](ModuleId id) { return modules_.module(id).image; }});
    describe_core(report);
    has_ended_ = true;
    console_.clear_progress();
    require_answers(inquiry_.conclude(report, browse));
    return report;
  }

 private:
  // Otherwise a pointer may be missing, or a stack or the allocator's state be misread.
  bool is_complete() const { return core_.missing_bytes() == 0 && modules_.notices().empty(); }

  void describe_process() {
    observed_.is_only_scanned = true;
    observed_.allocator = name_allocator(modules_.loaded(), image_, debug_files_);
    for (const Module* module : modules_.loaded())
      add_module(*module, options_.hooks, observed_.modules);
    const ResidentSplit split = observed_.split.emplace(split_resident(image_.usage()));
    const std::uint64_t own = split.anonymous + split.stacks;
    observed_.accept(
        Seconds::zero(),
        SizeChanged{{.resident = own + split.shared, .shared = split.shared, .anonymous = own}});
  }

  void scan() {
    ScanResult result;
    if (options_.hooks.python) image_.python = find_python(modules_.loaded());
    try {
      const ScanRequest request{
          .on_census = [this](const HeapCensus& census) { status_.note(census); },
          .wants_contents = options_.scan.show_contents};
      ScannedHeap& scanned = scanned_.emplace(scan_heap(image_, request, progress_));
      result = std::move(scanned.result);
      if (!options_.scan.skips_holders) {
        observed_.holdings =
            find_holdings(image_, scanned.heap, request,
                          {core_.notes().pid, modules_.loaded(), modules_, debug_files_,
                           options_.scan.type_hints},
                          progress_, inquiry_.receiver(image_, progress_, is_complete()));
      }
      if (!options_.scan.questions.browses) scanned_.reset();
    } catch (const ScanAbandoned& reason) {
      if (core_.missing_bytes() == 0 || reason.kind != ScanObstacle::other) throw;
      observed_.scan_obstacle = reason.what();
      return;
    }
    result.is_complete &= core_.missing_bytes() == 0;
    if (!is_complete()) {
      result.unchecked_bytes += std::exchange(result.lost_bytes, 0);
      result.unchecked_blocks += std::exchange(result.lost_blocks, 0);
      result.indirectly_lost_bytes = 0;
      result.lost_groups.clear();
      observed_.holdings.cycles.clear();
    }
    keep_scan(observed_, std::move(result));
  }

  void describe_core(Report& report) const {
    Report::Process& process = report.processes.front();
    process.core = {core_.path(), is_complete()};
    process.restored.reset();
    if (!is_complete()) process.diagnosis = Diagnosis::undecided;

    std::vector<Notice> notices = modules_.notices();
    if (core_.missing_bytes() > 0) {
      notices.insert(notices.begin(), {.kind = NoticeKind::core_truncated,
                                       .subject = core_.path(),
                                       .bytes = core_.missing_bytes()});
    }
    // That one would blame a process that kept changing.
    std::ranges::copy_if(report.notices, std::back_inserter(notices), [](const Notice& notice) {
      return notice.kind != NoticeKind::unchecked_blocks;
    });
    if (process.scan && process.scan->lost_blocks > 0)
      notices.push_back({.kind = NoticeKind::core_lacks_roots, .bytes = image_.omitted_bytes()});
    report.notices = std::move(notices);
  }

  const WatchOptions& options_;
  Console& console_;
  ScanLimits limits_;
  ScanStatus status_;
  bool has_ended_ = false;  // The browser may still read debug information.
  const ScanProgress progress_ = [this](const char* stage, double share) {
    if (has_ended_) return;
    limits_.check();
    status_.note(stage, share);
    status_.show(console_, 0);
  };
  DebugFiles debug_files_;
  CoreFile core_;
  CoreModules modules_;
  CoreImage image_;
  ScanThreads threads_{*image_.crew, options_, image_.occupied.bytes_in(everywhere), nullptr};
  Observations observed_;
  std::optional<ScannedHeap> scanned_;  // Kept only for the inquiry, whose model refers to it.
  Inquiry inquiry_{options_.scan};
};

}  // namespace

Report scan_core(const CorePaths& paths, const WatchOptions& options, Console& console,
                 const Browse& browse) {
  try {
    return CoreScan(paths, options, console).run(browse);
  } catch (const ScanAbandoned& reason) {
    throw TargetError(fmt::format("cannot scan '{}': {}", paths.core.value_or(""), reason.what()),
                      "");
  }
}

bool looks_like_core(const std::string& path) {
  return CoreFile::may_be_one(Descriptor::open_regular(path, O_RDONLY));
}

}  // namespace heapspy
