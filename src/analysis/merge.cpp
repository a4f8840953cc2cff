#include "analysis/merge.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "analysis/balance.h"
#include "analysis/findings.h"
#include "analysis/rounding.h"
#include "report/json_fields.h"

namespace heapspy {
namespace {

template <typename Value>
void merge_value(Value& total, const Value& part, Merge rule) {
  if constexpr (is_optional<Value>) {
    if (rule == Merge::dropped) total.reset();
    if (rule == Merge::dropped || rule == Merge::first || !part) return;
    if (total) return merge_value(*total, *part, rule);
    total = part;
  } else if constexpr (std::is_scalar_v<Value>) {
    if (rule == Merge::largest) total = std::max(total, part);
    if (rule == Merge::smallest) total = std::min(total, part);
    if constexpr (!std::is_enum_v<Value> && !std::same_as<Value, bool>) {
      if (rule == Merge::sum) total += part;
    }
  } else if constexpr (List<Value>) {
    if (rule == Merge::appended) total.insert(total.end(), part.begin(), part.end());
  }
}

// Each by the rule that json_fields.h declares for it.
template <typename Part>
void merge_fields(Part& total, const Part& part) {
  for_each_field(total, [&](const auto& field) {
    merge_value(total.*field.member, part.*field.member, field.merge);
  });
}

// In order, which is_site_of relies on.
void list_each_process_once(Report::Site& site) {
  std::map<std::uint32_t, double> rates;
  for (std::size_t place = 0; place < site.leaks_in->size(); ++place)
    rates[(*site.leaks_in)[place]] += site.leak_rates.value().at(place);
  site.leaks_in->clear();
  site.leak_rates->clear();
  for (const auto& [process, rate] : rates) {
    site.leaks_in->push_back(process);
    site.leak_rates->push_back(rate);
  }
}

// So that each process keeps its own rate when the site is added to others.
void note_where_it_leaks(Report::Site& site, std::uint32_t own_process,
                         std::uint32_t first_process) {
  if (is_leak(site.verdict) && !site.leaks_in) site.leaks_in = {own_process};
  if (!site.leaks_in) return site.leak_rates.reset();
  std::vector<double> rates;
  rates.reserve(site.leaks_in->size());
  for (const std::uint32_t process : *site.leaks_in)
    rates.push_back(rounded(site.resident_growth() * site.share_in(process), 1000));
  site.leak_rates = std::move(rates);
  for (std::uint32_t& process : *site.leaks_in) process += first_process;
}

void add_site(Report::Site& total, const Report::Site& part) {
  // Independent errors add up as squares.
  const auto margin = [](std::uint64_t one, std::uint64_t other) {
    return static_cast<std::uint64_t>(std::min(std::hypot(one, other), 0x1p62));
  };
  const auto above = [](std::uint64_t high, std::uint64_t low) {
    return high - std::min(high, low);
  };
  const std::uint64_t below_by = margin(above(total.live_bytes, total.live_bytes_low),
                                        above(part.live_bytes, part.live_bytes_low));
  const std::uint64_t above_by = margin(above(total.live_bytes_high, total.live_bytes),
                                        above(part.live_bytes_high, part.live_bytes));
  if (part.verdict < total.verdict) {
    total.pid = part.pid;
    total.process = part.process;
    total.reason = part.reason;
    total.blamed_frame =
        total.stack.size() == part.stack.size() ? part.blamed_frame : total.blamed_frame;
  }
  merge_fields(total, part);
  if (!total.leaks_in && total.process != part.process) total.process.reset();
  total.live_bytes_low = above(total.live_bytes, below_by);
  total.live_bytes_high = total.live_bytes + above_by;
  if (total.leaks_in) list_each_process_once(total);
}

}  // namespace

void Merger::add(Report part) {
  if (parts_++ == 0) {
    whole_.watch = part.watch;
  } else {
    merge_fields(whole_.watch, part.watch);
  }
  watched_ += part.watch.seconds;
  lost_time_ += part.watch.overhead * part.watch.seconds;
  floor_time_ += part.watch.overhead_floor.value_or(0) * part.watch.seconds;
  sampling_time_ += part.watch.sampling_overhead.value_or(0) * part.watch.seconds;
  std::vector<std::optional<std::uint32_t>> adopted(part.frames.size());
  const Adopt adopt = [&](Report::Stack& stack) {
    for (std::uint32_t& frame : stack) {
      if (!adopted[frame]) {
        adopted[frame] = whole_.frames.size();
        whole_.frames.push_back(part.frames[frame]);
      }
      frame = *adopted[frame];
    }
  };
  add_sites(part, adopt);
  add_lifetimes(part, adopt);
  for (const Notice& notice : part.notices) {
    Given& given = notices_[worded(notice).message];
    if (given.notice.kind == NoticeKind::other) {
      given.notice = worded(notice);
    } else if (!given.notice.reported_by.empty()) {
      std::ranges::copy(notice.reported_by, std::back_inserter(given.notice.reported_by));
    }
    if (part.processes.size() == 1) given.pids.push_back(part.processes.front().pid);
  }
  for (const Report::Module& module : part.modules.value_or(std::vector<Report::Module>()))
    modules_.insert({module.path, module.build_id});
  std::ranges::move(part.processes, std::back_inserter(whole_.processes));
}

void Merger::add_lifetimes(Report& part, const Adopt& adopt) {
  if (part.references) {
    for (Report::Reference& object : *part.references)
      object.group += whole_.reference_groups ? whole_.reference_groups->size() : 0;
  }
  const auto append = [&](auto& from, auto& to) {
    if (!from) return;
    for_each_stack(from, adopt);
    std::ranges::move(*from, std::back_inserter(to ? *to : to.emplace()));
  };
  append(part.errors, whole_.errors);
  append(part.reference_groups, whole_.reference_groups);
  append(part.references, whole_.references);
}

void Merger::add_sites(Report& part, const Adopt& adopt) {
  const std::vector<std::size_t> numbers =
      sites_ == Sites::added_up ? matcher_.match(part) : std::vector<std::size_t>();
  std::map<int, std::uint32_t> process_with;
  for (const Report::Process& process : part.processes)
    process_with.emplace(process.pid, &process - part.processes.data());
  const auto first_process = static_cast<std::uint32_t>(whole_.processes.size());
  std::map<std::uint32_t, std::uint32_t> structures;
  std::vector<std::size_t> place_of(part.sites.size());
  // The first part's sites stay where they are, since one program may have 100,000.
  const bool stay = sites_ == Sites::kept_apart && whole_.sites.empty();

  for (std::size_t index = 0; index < part.sites.size(); ++index) {
    Report::Site& site = part.sites[index];
    site.before.reset();
    if (site.structure)
      site.structure =
          structures_ + structures.try_emplace(*site.structure, structures.size()).first->second;
    const std::uint32_t own_process = site.process.value_or(process_with[site.pid]);
    if (site.process) *site.process += first_process;
    if (sites_ == Sites::added_up) {
      note_where_it_leaks(site, own_process, first_process);
      const auto [place, is_new] = site_of_.try_emplace(numbers[index], whole_.sites.size());
      if (!is_new) {
        place_of[index] = place->second;
        for_each_stack(site.freed_at, adopt);
        for_each_stack(site.dropped, adopt);
        add_site(whole_.sites[place->second], site);
        continue;
      }
    }
    for_each_stack(site, adopt);
    place_of[index] = stay ? index : whole_.sites.size();
    if (!stay) whole_.sites.push_back(std::move(site));
  }
  if (stay) whole_.sites = std::move(part.sites);
  for (const Report::Finding& finding : part.findings) {
    Report::Finding& adopted = whole_.findings.emplace_back();
    for (const std::size_t site : finding.sites) adopted.sites.push_back(place_of[site]);
  }
  structures_ += static_cast<std::uint32_t>(structures.size());
}

Report Merger::finish() && {
  for (auto& [message, given] : notices_) {
    auto& [notice, pids] = given;
    const bool is_general = pids.empty() || pids.size() == whole_.processes.size();
    whole_.notices.push_back(is_general ? notice : reported_by(std::move(pids), notice));
  }
  // A test suite is not slowed down as much as the briefest of its thousand programs is.
  const auto is_from_start = [](const Report::Process& each) { return each.start.has_value(); };
  if (parts_ > 1 && watched_ > 0 && std::ranges::all_of(whole_.processes, is_from_start)) {
    whole_.watch.overhead = rounded(lost_time_ / watched_, 1e6);
    if (whole_.watch.overhead_floor)
      whole_.watch.overhead_floor = rounded(floor_time_ / watched_, 1e6);
    if (whole_.watch.sampling_overhead)
      whole_.watch.sampling_overhead = rounded(sampling_time_ / watched_, 1e6);
  }
  if (!modules_.empty()) whole_.modules.emplace();
  for (const auto& [path, build_id] : modules_) whole_.modules->push_back({path, build_id});
  rank(whole_);
  rebalance(whole_);
  return std::move(whole_);
}

}  // namespace heapspy
