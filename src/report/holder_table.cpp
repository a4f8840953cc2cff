#include "report/holder_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include "report/holder_identity.h"
#include "report/holder_phrases.h"
#include "report/phrases.h"
#include "report/scan_total.h"

namespace heapspy {
namespace {

// One holder, over all the processes that have it.
struct HolderSum {
  Holder holder;
  std::map<const Report::Process*, std::uint64_t> bytes_in;
  std::uint64_t counted_again = 0;  // Of its bytes, since processes share pages after a fork.
  std::uint64_t most_entries = 0;   // In one process.
};

// The part of a holder that other processes answer for.
std::uint64_t others_part(std::uint64_t bytes, std::optional<std::uint64_t> proportional) {
  return bytes - std::min(bytes, proportional.value_or(bytes));
}

// Processes outside the report may have the rest of a page, so a sum is at least its largest part.
void count_shared_pages_once(HolderSum& sum) {
  Holder& holder = sum.holder;
  const std::uint64_t most = std::ranges::max(sum.bytes_in | std::views::values);
  sum.counted_again = std::min(sum.counted_again, holder.bytes() - std::min(holder.bytes(), most));
  if (sum.counted_again == 0) return;
  const double share =
      1 - static_cast<double>(sum.counted_again) / static_cast<double>(holder.bytes());
  const auto scaled = [share](std::uint64_t amount) {
    return static_cast<std::uint64_t>(std::llround(static_cast<double>(amount) * share));
  };
  // An entry whose page has been copied is still the same entry.
  if (holder.entries) holder.entries = share < 0.9 ? sum.most_entries : scaled(*holder.entries);
  for (HolderUser& user : holder.used_by) user.entries = scaled(user.entries);
  holder.blocks = scaled(holder.blocks);
  holder.retained_bytes = scaled(holder.retained_bytes);
  if (holder.shared_bytes) holder.shared_bytes = scaled(*holder.shared_bytes);
}

using HolderSteps = std::vector<std::string>;

void add_to_sum(HolderSum& sum, const HolderSum& more) {
  const bool is_first = sum.bytes_in.empty();
  for (const auto& [process, bytes] : more.bytes_in) sum.bytes_in[process] += bytes;
  sum.counted_again += more.counted_again;
  sum.most_entries = std::max(sum.most_entries, more.most_entries);
  Holder& total = sum.holder;
  const Holder& part = more.holder;
  if (is_first) {
    total = part;
    return;
  }
  if (total.path != part.path) total.path = without_thread_id(total.path);
  if (part.shared_bytes > total.shared_bytes) total.shared_with = part.shared_with;
  if (part.shared_bytes) total.shared_bytes = total.shared_bytes.value_or(0) + *part.shared_bytes;
  total.blocks += part.blocks;
  total.retained_bytes += part.retained_bytes;
  total.certain &= part.certain;
  // One process may count a container's entries, and another those of the containers in it.
  const bool counts_alike = total.type == part.type && total.element_type == part.element_type;
  total.entries = counts_alike && total.entries && part.entries
                      ? std::optional(*total.entries + *part.entries)
                      : std::nullopt;
  for (const HolderUser& user : part.used_by) {
    const auto same = std::ranges::find(total.used_by, user.path, &HolderUser::path);
    if (same != total.used_by.end()) same->entries += user.entries;
  }
}

// Where one process's holder lies inside another's, the outer one stands for both.
std::vector<HolderSum> add_up_by_steps(const std::multimap<HolderSteps, HolderSum>& parts) {
  std::vector<HolderSum> sums;
  const HolderSteps* outer = nullptr;
  for (const auto& [steps, part] : parts) {
    if (outer == nullptr || std::ranges::mismatch(*outer, steps).in1 != outer->end()) {
      outer = &steps;
      sums.emplace_back();
    }
    add_to_sum(sums.back(), part);
  }
  return sums;
}

// The known holders, or else the others.
std::vector<HolderSum> sum_holders(std::span<const Report::Process> processes, bool known) {
  std::vector<HolderSum> loose;
  std::multimap<HolderSteps, HolderSum> parts;
  std::map<std::string, HolderSteps> steps_by_path;
  for (const Report::Process& process : processes) {
    if (!process.scan || !process.scan->holders) continue;
    const HolderTree tree(*process.scan);
    for (const Holder& holder : *process.scan->holders) {
      if (is_known(holder) != known) continue;
      HolderSum part{holder,
                     {{&process, holder.bytes()}},
                     others_part(holder.bytes(), holder.proportional_bytes),
                     holder.entries.value_or(0)};
      HolderSteps steps;
      for (auto id = tree.branch_of(holder); id && processes.size() > 1; id = tree.parent_of(*id))
        steps.insert(steps.begin(), tree.step_of(*id));
      if (steps.empty()) {
        loose.push_back(std::move(part));
      } else {
        steps_by_path.try_emplace(without_thread_id(holder.path), steps);
        parts.emplace(std::move(steps), std::move(part));
      }
    }
  }
  if (processes.size() > 1) {
    for (HolderSum& part : loose) {
      const std::string path = without_thread_id(part.holder.path);
      parts.emplace(steps_by_path.try_emplace(path, 1, path).first->second, std::move(part));
    }
    loose = add_up_by_steps(parts);
    std::ranges::for_each(loose, count_shared_pages_once);
  }
  std::ranges::stable_sort(loose, std::greater(),
                           [](const HolderSum& sum) { return sum.holder.bytes(); });
  return loose;
}

std::string spread_text(const HolderSum& sum) {
  const auto& [process, most] =
      *std::ranges::max_element(sum.bytes_in, {}, [](const auto& entry) { return entry.second; });
  if (sum.bytes_in.size() == 1) return fmt::format("In pid {}", process->pid);
  if (sum.counted_again > sum.holder.bytes() / 10) {
    return fmt::format(
        "In {} processes, with the pages that they share counted once; pid {} has {}",
        sum.bytes_in.size(), process->pid, format_bytes(most));
  }
  return fmt::format("Added up over {} processes; pid {} has most, {}", sum.bytes_in.size(),
                     process->pid, format_bytes(most));
}

HolderTable::Row known_row(const HolderSum& sum, bool in_full, bool is_of_several) {
  HolderTable::Row row{.bytes = sum.holder.bytes(),
                       .name = holder_name(sum.holder),
                       .what = holder_contents_text(sum.holder, in_full),
                       .remarks = holder_remarks(sum.holder)};
  if (is_of_several) row.remarks.push_back(spread_text(sum));
  return row;
}

HolderTable::Row unknown_row(std::span<const HolderSum> sums, bool in_full) {
  constexpr std::size_t most_named = 3;
  HolderTable::Row row{.name = std::string(unknown_holder)};
  for (const HolderSum& sum : sums) row.bytes += sum.holder.bytes();
  std::vector<std::string> paths;
  std::set<std::string_view> seen;
  const auto add = [&](const std::string& path) {
    if ((in_full || paths.size() < most_named) && seen.insert(path).second) paths.push_back(path);
  };
  for (const HolderSum& sum : sums) {
    if (!in_full && sum.holder.bytes() < row.bytes / 10 && !paths.empty()) break;
    add(sum.holder.path);
    if (sum.holder.shared_with) add(*sum.holder.shared_with);
    std::ranges::copy(sum.holder.contents, std::back_inserter(row.remarks));
  }
  row.remarks.insert(row.remarks.begin(), fmt::format("It may be {}", fmt::join(paths, ", or ")));
  return row;
}

// Each is rounded down, and the points that are left go to those that lost the most by that.
void share_out(std::span<HolderTable::Row> rows) {
  double total = 0;
  for (const HolderTable::Row& row : rows) total += static_cast<double>(row.bytes);
  std::multimap<double, HolderTable::Row*, std::greater<>> by_loss;
  int left = 100;
  for (HolderTable::Row& row : rows) {
    const double exact = 100 * static_cast<double>(row.bytes) / total;
    row.percent = static_cast<int>(exact);
    left -= row.percent;
    by_loss.emplace(exact - row.percent, &row);
  }
  for (const auto& [loss, row] : by_loss) row->percent += left-- > 0 ? 1 : 0;
}

}  // namespace

HolderTable::HolderTable(std::span<const Report::Process> processes, bool in_full) {
  const Report::Scan total = ScanTotal(processes).scan();
  total_bytes_ = total.in_use_bytes;
  lost_ = {
      .bytes = total.lost_bytes, .name = "lost", .what = format_count(total.lost_blocks, "block")};

  const std::vector<HolderSum> known = sum_holders(processes, true);
  for (const HolderSum& sum : known)
    holders_.push_back(known_row(sum, in_full, processes.size() > 1));
  Row unknown = unknown_row(sum_holders(processes, false), in_full);
  unknown_bytes_ = unknown.bytes;
  const bool is_first_known = !known.empty() && largest_bytes() >= unknown_bytes_;
  holders_.push_back(std::move(unknown));
  std::ranges::stable_sort(holders_, std::greater(), &Row::bytes);
  std::erase_if(holders_, [](const Row& row) { return row.bytes == 0; });
  worth_a_row_ = std::ranges::count_if(
      holders_, [&](const Row& row) { return in_full || row.bytes >= total_bytes_ / 100; });
  if (worth_a_row_ > 0) {
    headline_ =
        is_first_known ? held_by_text(known.front().holder) : unknown_holder_text(unknown_bytes_);
  }
}

std::size_t HolderTable::large_holders() const {
  return std::ranges::count_if(holders_,
                               [&](const Row& row) { return row.bytes >= total_bytes_ / 50; });
}

std::vector<HolderTable::Row> HolderTable::rows(std::size_t most) const {
  const std::span shown = std::span(holders_).first(std::min(most, worth_a_row_));
  if (shown.empty()) return {};
  const auto bytes_of = [](std::span<const Row> rows) {
    return std::transform_reduce(rows.begin(), rows.end(), std::uint64_t{0}, std::plus(),
                                 std::mem_fn(&Row::bytes));
  };
  std::vector rows(shown.begin(), shown.end());
  const std::uint64_t counted = bytes_of(shown) + lost_.bytes;
  if (counted < total_bytes_) {
    const std::uint64_t rest = total_bytes_ - counted;
    const std::span others = std::span(holders_).subspan(shown.size());
    // A report lists only so many holders, so their number is given only if they are all of it.
    const bool is_listed = bytes_of(others) >= rest - rest / 100;
    rows.push_back(
        {.bytes = rest, .name = is_listed ? format_count(others.size(), "other") : "the rest"});
  }
  if (lost_.bytes > 0) rows.push_back(lost_);
  share_out(rows);
  return rows;
}

}  // namespace heapspy
