#include "analysis/balance.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <map>

#include "analysis/lost_totals.h"
#include "analysis/rounding.h"

namespace heapspy {
namespace {

constexpr double kibibyte = 1 << 10;
constexpr double mebibyte = 1 << 20;
constexpr double much_free = 8 * mebibyte;
constexpr double slight_rate = 4 * kibibyte;

// Without a watch: the cause of the largest share of the waste.
Diagnosis diagnose_scan(const Report::Process& process) {
  if (!process.scan || !process.memory || !process.memory->resident) return Diagnosis::undecided;
  const std::uint64_t free = process.memory->resident->allocator_free_bytes.value_or(0);
  // These take memory a huge page or a few spans at a time, however little is needed.
  const bool keeps_reserve = process.allocator == "jemalloc" || process.allocator == "tcmalloc" ||
                             process.allocator == "mimalloc";
  if (!process.runtime_heap &&
      static_cast<double>(free) >= (keeps_reserve ? much_free : mebibyte) &&
      free > process.memory->resident->heap_bytes)
    return Diagnosis::fragmentation;
  const Report::Scan& scan = *process.scan;
  return is_small_loss(scan.lost_bytes, scan.lost_blocks, scan) ? Diagnosis::undecided
                                                                : Diagnosis::leak;
}

class Books {
 public:
  Books(const Report& report, const Report::Process& process, Losses losses)
      : watch_(report.watch),
        process_(process),
        seconds_(process.seconds.value_or(report.watch.seconds)),
        losses_(losses) {
    if (!process.memory) return;
    resident_ = static_cast<double>(process.memory->resident_bytes_end);
    growth_ = process.memory->growth.value_or(
        Report::Growth{.unexplained_bytes =
                           resident_ - static_cast<double>(process.memory->resident_bytes_start)});
    // The kernel can take the pages of files back.
    rise_ = growth_.site_bytes + growth_.allocator_free_bytes.value_or(0) + growth_.mapping_bytes +
            growth_.stack_bytes + growth_.shared_bytes.value_or(0) + growth_.unexplained_bytes;
  }

  void add(const Report::Site& site, std::uint32_t process) {
    has_sites_ = true;
    ceiling_ += static_cast<double>(site.tends_to_bytes.value_or(0));
    if (site.verdict == Verdict::undecided) {
      undecided_rate_ += std::max(0.0, site.resident_growth());
      // One or two heavy samples that happened to be live at the end are no reason for doubt.
      undecided_bytes_ += static_cast<double>(site.live_bytes_low) * site.resident_share();
    }
    if (!is_leak(site.verdict)) return;
    const double share = site.share_in(process);
    const double rate = site.resident_growth() * share;
    explained_ += rate * seconds_;
    if (site.suppressed) {
      suppressed_rate_ = suppressed_rate_.value_or(0) + rate;
      suppressed_losses_ += share * static_cast<double>(site.lost_bytes.value_or(0) +
                                                        site.older_lost_bytes.value_or(0));
      return;
    }
    const bool is_lost = site.verdict == Verdict::lost;
    (is_lost ? has_lost_ : has_growing_) = true;
    keeps_losing_ |= is_lost && !has_lost_at_one_moment(site);
    lost_rate_ += is_lost ? rate : 0;
    leaking_rate_ += rate;
    if (!site.runtimes_own) extension_rate_ += rate;
  }
  // A healthy site that a merge has added up does not say whose it is.
  void add_unknown_site() { has_sites_ = true; }

  bool has_suppressed() const { return suppressed_rate_.has_value(); }

  // The first row that applies. If the diagnosis is fixed, the first of its rows, or else their
  // last.
  std::pair<Headline, Diagnosis> choose(std::optional<Diagnosis> fixed) const {
    if (process_.kind == ProcessKind::scanned)
      return {Headline::scanned, fixed.value_or(diagnose_scan(process_))};
    std::pair chosen(Headline::too_early, Diagnosis::undecided);
    for (const Row& row : rows()) {
      if (fixed && row.diagnosis != fixed) continue;
      chosen = {row.headline, row.diagnosis};
      if (row.applies) break;
    }
    return chosen;
  }

  Balance balance(Headline headline) const {
    Balance result{.headline = headline,
                   .rising_bytes_per_second = trend_.rising_bytes_per_second,
                   .has_levelled_off = trend_.has_levelled_off,
                   .was_at_work = trend_.was_at_work,
                   .lost_bytes_per_second = rounded(lost_rate_, 1000),
                   .leaking_bytes_per_second = rounded(leaking_rate_, 1000),
                   .suppressed_bytes_per_second = suppressed_rate_,
                   .explained_bytes = rounded(explained_, 1),
                   .losses = losses_,
                   .has_lost = has_lost_,
                   .has_lost_once = has_lost_once(),
                   .holds_older_losses = losses_.has_any_without_sites() || holds_some_lost()};
    // A test is run for what it loses, and a loss says more of an end than the last size does.
    const bool says_more =
        headline == Headline::lost_at_exit || (headline == Headline::losing && process_.peak &&
                                               process_.peak->shape != Peak::Shape::spike);
    result.peak_comes_first = has_leading_peak() && !says_more;
    if (has_risen()) result.rise_bytes = rise_;
    if (headline == Headline::levelling_off && ceiling_ > 0) result.ceiling_bytes = ceiling_;
    return result;
  }

 private:
  struct Row {
    Headline headline;
    Diagnosis diagnosis;
    bool applies;
  };

  // docs/verdicts.md has this table in words.
  std::array<Row, 21> rows() const {
    using enum Headline;
    const bool is_losing = has_lost_ && !has_lost_once();
    const bool has_findings = (is_losing || has_growing_) && !is_slight();
    const bool is_mostly_lost = is_losing && 2 * lost_rate_ >= leaking_rate_;
    const bool explains_little = has_risen() && explained_ < rise_ / 4;
    const bool heap_grows = process_.runtime_heap && process_.runtime_heap->growth_bytes_per_second;
    const bool is_in_shared = has_risen() && growth_.shared_bytes > rise_ * 0.8;
    // A program with a pool of its own may work without one call, but a runtime's heap can fill
    // without growing.
    const bool was_seen = watch_.samples > 0 || (trend_.was_at_work && !process_.runtime);
    const bool is_quiet = was_seen && watch_.seconds >= 1 && watch_.dropped_events == 0 &&
                          undecided_bytes_ < 64 * kibibyte && !has_growing_ && !has_suppressed() &&
                          trend_.rising_bytes_per_second.value_or(0) * seconds_ < mebibyte / 2 &&
                          !process_.runtime_heap && !holds_some_lost();
    return {{
        {lost_at_exit, Diagnosis::leak, process_.is_finished() && losses_.blocks > 0},
        {!heap_grows && trend_.has_levelled_off && has_risen() ? levelling_off : runtime_heap,
         heap_grows ? Diagnosis::unexplained : Diagnosis::undecided, is_led_by_runtime_heap()},
        {fragmenting, Diagnosis::fragmentation, is_fragmenting()},
        {unexplained, Diagnosis::unexplained, is_mostly_unexplained()},
        {copied_pages, keeps_copying() ? Diagnosis::growth : Diagnosis::undecided,
         is_led_by_copies() && !has_findings && !is_losing && !holds_much_lost()},
        {losing, Diagnosis::leak, has_findings && is_mostly_lost},
        {growing, Diagnosis::growth, has_findings && !(explains_little && !process_.start)},
        {clean_at_exit, Diagnosis::steady, process_.is_finished() && process_.scan},
        {much_lost, Diagnosis::leak, holds_much_lost()},
        {much_free, Diagnosis::fragmentation, holds_much_free()},
        {small_leak, Diagnosis::leak, is_losing},
        {peak, Diagnosis::undecided, has_leading_peak()},
        {shared_memory, Diagnosis::steady,
         is_in_shared && undecided_bytes_ < 64 * kibibyte && leaking_rate_ == 0 &&
             !holds_some_lost()},
        {steady, Diagnosis::steady, is_quiet && !has_risen()},
        {suppressed, Diagnosis::undecided,
         has_suppressed() && !has_growing_ && explained_ >= rise_ * 0.7},
        {few_blocks, Diagnosis::undecided, has_growing_ && !has_risen()},
        {levelling_off, Diagnosis::undecided,
         ceiling_ > 0 ? ceiling_ >= undecided_bytes_ / 2
                      : has_risen() && trend_.has_levelled_off && !has_growing_},
        {risen, Diagnosis::undecided, has_risen()},
        {idle, Diagnosis::undecided, !has_sites_ && rise_ < mebibyte / 2 && !process_.runtime_heap},
        {no_allocations, Diagnosis::undecided, !has_sites_},
        {too_early, Diagnosis::undecided, true},
    }};
  }

  bool keeps_copying() const {
    return process_.memory && process_.memory->copying &&
           process_.memory->copying->bytes_per_second;
  }

  bool is_led_by_copies() const {
    return process_.memory && process_.memory->copying && !process_.is_finished() &&
           growth_.copied_bytes > rise_;
  }

  bool has_leading_peak() const {
    if (!process_.peak) return false;
    const Peak::Shape shape = process_.peak->shape;
    const bool was_killed =
        process_.death && process_.death->signal != SIGTERM && process_.death->signal != SIGINT;
    return shape == Peak::Shape::spike || (shape == Peak::Shape::last && was_killed);
  }

  // Its blocks are all of about one age, and the scan has found none like them from before.
  bool has_lost_at_one_moment(const Report::Site& site) const {
    return site.oldest_age_seconds && site.mean_age_seconds && !site.older_lost_blocks &&
           !site.counted && *site.oldest_age_seconds - *site.mean_age_seconds < seconds_ / 50;
  }

  // The findings come to so little that a pool which is filling would look the same.
  bool is_slight() const {
    return process_.end == WatchEnd::detached && leaking_rate_ < slight_rate &&
           leaking_rate_ * seconds_ < std::min(256 * kibibyte, resident_ / 100);
  }

  // By more than a healthy process of its size wavers.
  bool has_risen() const {
    const double noticeable = std::max(mebibyte, resident_ / 1000);
    return rise_ >= noticeable ||
           (rise_ >= noticeable / 2 && growth_.unexplained_bytes >= noticeable / 2);
  }

  bool is_mostly_unexplained() const {
    return !process_.runtime_heap && has_risen() && growth_.unexplained_bytes > rise_ / 2 &&
           leaking_rate_ + undecided_rate_ < trend_.rising_bytes_per_second.value_or(0) / 4;
  }

  // Free memory that was in use at the start is no growth. A program that frees its data as it ends
  // leaves a heap that is all free, and that says nothing of how it ran.
  bool is_fragmenting() const {
    return !process_.is_finished() && rise_ >= much_free &&
           growth_.allocator_free_bytes > std::max(rise_ / 2, explained_);
  }

  // Garbage fills such a heap too, so a native leak comes first even if it is the slower. But what
  // the runtime allocates itself may only be growing along with its heap.
  bool is_led_by_runtime_heap() const {
    if (!process_.runtime_heap || std::max(lost_rate_, extension_rate_) >= slight_rate)
      return false;
    const auto bytes = static_cast<double>(process_.runtime_heap->bytes);
    return !has_risen() ? bytes >= leaking_rate_ * seconds_
                        : bytes >= std::max(explained_, growth_.allocator_free_bytes.value_or(0));
  }

  // What the watch saw being lost is little, and went at one moment. Under `run`, that is a leak.
  bool has_lost_once() const {
    return has_lost_ && !keeps_losing_ && !process_.start && process_.scan &&
           is_small_loss(losses_.bytes, losses_.blocks, *process_.scan);
  }

  // Whatever the watch saw, a good part of the heap is lost.
  bool holds_some_lost() const {
    if (!process_.scan) return false;
    const double lost = static_cast<double>(process_.scan->lost_bytes) - suppressed_losses_;
    const double share = static_cast<double>(process_.scan->in_use_bytes) / 20;
    return lost >= std::clamp(share, 64 * kibibyte, mebibyte) &&
           (losses_.has_any_without_sites() || has_lost_) && lost > 2 * lost_rate_ * seconds_;
  }

  bool holds_much_lost() const {
    return holds_some_lost() && static_cast<double>(process_.scan.value().lost_bytes) >= mebibyte;
  }

  bool holds_much_free() const {
    if (process_.is_finished() || !process_.memory || !process_.memory->resident) return false;
    const Report::Resident& resident = *process_.memory->resident;
    const auto free = static_cast<double>(resident.allocator_free_bytes.value_or(0));
    return free >= much_free && free > resident_ / 2 &&
           resident.allocator_free_bytes > resident.heap_bytes;
  }

  const Report::Watch& watch_;
  const Report::Process& process_;
  const Balance trend_ = process_.balance;
  double seconds_;
  Losses losses_;
  double resident_ = 0;
  Report::Growth growth_;
  double rise_ = 0;
  // Rates are resident bytes a second, and leave out what is suppressed.
  double lost_rate_ = 0;
  double leaking_rate_ = 0;    // Lost or growing.
  double extension_rate_ = 0;  // Of the findings that a runtime has not made itself.
  double undecided_rate_ = 0;
  std::optional<double> suppressed_rate_;
  double suppressed_losses_ = 0;  // From before the watch too.
  double explained_ = 0;          // Of the rise, by leaking sites, suppressed or not.
  double undecided_bytes_ = 0;
  double ceiling_ = 0;
  bool has_sites_ = false;
  bool has_lost_ = false;
  bool has_growing_ = false;
  bool keeps_losing_ = false;
};

// In one pass, since a test suite has thousands of processes.
std::vector<Books> open_books(const Report& report) {
  const std::vector<Losses> losses = losses_by_process(report);
  std::vector<Books> books;
  std::map<int, std::uint32_t> process_with;
  for (const Report::Process& process : report.processes) {
    process_with.emplace(process.pid, books.size());
    books.emplace_back(report, process, losses[books.size()]);
  }
  bool has_shared_site = false;
  for (const Report::Site& site : report.sites) {
    has_shared_site |= !site.process && !report.is_migrated;
    for (const std::uint32_t index :
         site.leaks_in.value_or(std::vector{site.process.value_or(process_with[site.pid])})) {
      if (index < books.size()) books[index].add(site, index);
    }
  }
  if (has_shared_site) std::ranges::for_each(books, &Books::add_unknown_site);
  return books;
}

void close_books(Report& report, bool keeps_diagnoses) {
  const std::vector<Books> books = open_books(report);
  for (std::size_t index = 0; index < books.size(); ++index) {
    Report::Process& process = report.processes[index];
    const bool is_open = !keeps_diagnoses ||
                         (process.diagnosis <= Diagnosis::growth && books[index].has_suppressed());
    const auto [headline, diagnosis] =
        books[index].choose(is_open ? std::nullopt : std::optional(process.diagnosis));
    process.balance = books[index].balance(headline);
    process.diagnosis = diagnosis;
  }
}

}  // namespace

void diagnose(Report& report) {
  close_books(report, false);
}

void rebalance(Report& report) {
  close_books(report, true);
}

}  // namespace heapspy
