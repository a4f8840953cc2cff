#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>
#include <memory>
#include <optional>

#include "control/console.h"
#include "control/side_thread.h"
#include "control/signals.h"
#include "drops/drop_search.h"
#include "holders/holder_sizes.h"
#include "scan/scan.h"
#include "snapshot/live_image.h"
#include "watch/inquiry.h"
#include "watch/live_process.h"
#include "watch/scan_limits.h"
#include "watch/scan_status.h"
#include "watch/scan_threads.h"

namespace heapspy {

// Also settles whether the heap that was walked is that of the allocator in use.
void keep_scan(Observations& observed, ScanResult result);

// Runs scans of the heap, and keeps their results in the observations.
class Scanner {
 public:
  // How often `goes_on` should be called, since a scan waits for the main thread to make its
  // pauses.
  static constexpr Seconds period{0.001};

  Scanner(LiveProcess& live, const WatchOptions& options, Console& console)
      : live_(live), options_(options), console_(console) {}

  // Scans then tell it which of its blocks are lost. Null ends that.
  void serve(DropSearch* drops) { drops_ = drops; }

  // Before the breakpoints go in, to compare with afterwards.
  void count_heap_before();

  // Whether that count shows a heap so small that a scan takes a second or two.
  bool is_scan_cheap() const;
  // A scan in the background that only counts the holders, so that later ones can say which grew.
  void start_first_count(Probe* probe);

  // Unless the process is to be stopped for it, the scan goes on in the background. The probe, if
  // there is one, has to stay attached meanwhile, and its events have to be shown to `note`.
  // A peak may be over soon, so a process that is stopped for one stays so until its holders are
  // known.
  void start(Probe* probe, bool is_for_peak = false);
  void note(const Event& event);
  // Lets it get on. False when there is none, or it has ended.
  bool goes_on(Seconds patience = {});
  // Asked until it is true: the scan's thread then holds no lock, until `resume`.
  bool park() { return !job_ || job_->thread.park(); }
  void resume() {
    if (job_) job_->thread.resume();
  }
  void give_up(const std::string& reason, ScanObstacle kind);

  // Of the scan that has ended. Null unless the user has questions.
  Inquiry* inquiry() { return ended_ ? &ended_->inquiry : nullptr; }

  bool is_python_finalising() const;
  void note_killed_thread(const ExitCall& call);
  // It has to be told of each such call.
  bool wants_scan_at(const ExitCall& call);
  void scan_at_exit(Probe& probe, const ExitCall& call);

 private:
  struct Files {
    Files(const Process& process, const DebugSearch& search)
        : modules(process), debug_files(search, [](const std::string& /*message*/) {
            return !finish_is_requested();
          }) {}

    LoadedModules modules;
    DebugFiles debug_files;
  };
  // The thread comes last, so that it ends first.
  struct Job {
    Job(const WatchOptions& options, bool is_at_exit)
        : limits(options, is_at_exit), inquiry(options.scan) {}
    ~Job() { limits.cancel(); }

    void check_in() {
      if (Crew::is_helper_thread()) return;
      thread.park_if_asked();
      limits.check();
      if (threads) threads->adjust();
    }

    ScanLimits limits;
    Probe* probe = nullptr;
    Seconds start{};
    absl::flat_hash_set<Address> freed;
    ScanStatus status;
    bool is_first_count = false;
    bool is_for_peak = false;
    HolderSizes sizes;       // Of that.
    bool has_ended = false;  // The browser may still read debug information.
    const ScanProgress progress = [this](const char* stage, double share) {
      status.note(stage, share);
      if (!has_ended) check_in();
    };
    std::optional<LiveImage> image;
    std::optional<ScanThreads> threads;
    ScanRequest request;
    std::optional<ScannedHeap> scanned;
    Holdings holdings;
    std::unique_ptr<Files> files;  // Kept only for the inquiry, whose model refers to them.
    Inquiry inquiry;
    SideThread thread;
  };

  Job& prepare(Probe* probe, bool is_at_exit);
  void hold_still(const BadPlace& is_bad_place, const LiveImage::WhileStopped& work);
  void scan_stopped(const std::optional<ExitCall>& exiting);
  ScanRequest make_request() const;
  void start_in_background(Job& job);
  void scan_running(Job& job) const;
  void add_holdings(Job& job) const;
  bool has_anything_to_name() const;
  void keep_counted_rates();
  void keep_first_count();
  void note_fullest_holders(const ScanResult& result, const Holdings& holdings);
  void keep(ScanResult result, Holdings holdings);
  // Ends the job, if `step` throws or says that it is done.
  void attempt(const std::function<bool()>& step);

  LiveProcess& live_;
  Observations& observed_ = live_.observed;
  const WatchOptions& options_;
  Console& console_;
  DropSearch* drops_ = nullptr;
  std::optional<ExitCall> first_exit_call_;
  std::optional<HolderSizes> first_sizes_;
  PythonShutdown python_shutdown_;
  std::unique_ptr<Job> job_;
  std::unique_ptr<Job> ended_;
};

}  // namespace heapspy
