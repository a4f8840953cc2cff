#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "report/frames.h"
#include "report/phrases.h"
#include "report/render/formats.h"

namespace heapspy {
namespace {

// The allocation functions at the root, and their callers as children.
class CallerTree {
 public:
  CallerTree(const Report& report, std::uint64_t (*bytes_of)(const Report::Site&))
      : report_(report) {
    const FrameIds ids(report);
    for (const Report::Site& site : report.sites) {
      const std::uint64_t bytes = bytes_of(site);
      if (bytes == 0) continue;
      std::size_t node = 0;
      nodes_[node].bytes += bytes;
      for (const std::uint32_t frame :
           std::span(site.stack).subspan(site.stack.size() > 1 ? 1 : 0)) {
        node = nodes_[node].children.try_emplace(ids.place[frame], nodes_.size()).first->second;
        if (node == nodes_.size()) nodes_.push_back({frame});
        nodes_[node].bytes += bytes;
      }
    }
  }

  std::uint64_t total() const { return nodes_.front().bytes; }

  void write_to(const Writer& write) const {
    std::vector<std::pair<std::size_t, std::size_t>> waiting = {{0, 0}};
    while (!waiting.empty()) {
      const auto [index, depth] = waiting.back();
      waiting.pop_back();
      const Node& node = nodes_[index];
      write(fmt::format("{:{}}n{}: {} {}\n", "", depth, node.children.size(), node.bytes,
                        index == 0
                            ? "(heap allocation functions) malloc/new/new[], --alloc-fns, etc."
                            : label_of(report_.frames[node.frame])));
      for (const auto& [place, child] : node.children) waiting.emplace_back(child, depth + 1);
      std::ranges::sort(std::span(waiting).last(node.children.size()), {},
                        [&](const auto& entry) { return nodes_[entry.first].bytes; });
    }
  }

 private:
  struct Node {
    std::uint32_t frame = 0;
    std::uint64_t bytes = 0;
    std::map<std::uint32_t, std::size_t> children;
  };

  // ms_print takes a # anywhere for the start of a comment.
  static std::string label_of(const Report::Frame& frame) {
    const std::string place =
        frame.file ? fmt::format("{}:{}", base_name(*frame.file), frame.line.value_or(0))
                   : "in " + frame.module.value_or("generated code");
    std::string label = printable(
        fmt::format("{:#X}: {} ({})", frame.offset, frame.function.value_or("???"), place));
    label[1] = 'x';
    std::ranges::replace(label, '#', '_');
    return label;
  }

  const Report& report_;
  std::vector<Node> nodes_{1};
};

std::uint64_t milliseconds(double seconds) {
  return static_cast<std::uint64_t>(std::clamp(seconds * 1000, 0.0, 0x1p62));
}

// The sum of the sites' histories, by the millisecond.
std::map<std::uint64_t, std::uint64_t> heap_over_time(const Report& report) {
  constexpr int steps = 50;
  std::array<double, steps> bytes{};
  for (const Report::Site& site : report.sites) {
    if (!site.history || site.history->empty()) continue;
    auto point = site.history->begin();
    for (int step = 1; step < steps; ++step) {
      while (point + 1 != site.history->end() && point[1][0] <= report.watch.seconds * step / steps)
        ++point;
      bytes.at(step) += (*point)[1];
    }
  }
  std::map<std::uint64_t, std::uint64_t> heap;
  for (int step = 0; step < steps; ++step) {
    heap.emplace(milliseconds(report.watch.seconds * step / steps),
                 std::clamp(bytes.at(step), 0.0, 0x1p62));
  }
  return heap;
}

}  // namespace

void write_massif(const Report& report, const Writer& write) {
  const std::vector<std::string> command =
      report.processes.empty() ? std::vector<std::string>() : report.processes.front().command;
  write(fmt::format("desc: heapspy\ncmd: {}\ntime_unit: ms\n",
                    printable(fmt::to_string(fmt::join(command, " ")))));
  std::size_t number = 0;
  const auto snapshot = [&](std::uint64_t time, std::uint64_t bytes, std::string_view tree) {
    write(
        fmt::format("#-----------\nsnapshot={}\n#-----------\ntime={}\nmem_heap_B={}\nmem_heap_"
                    "extra_B=0\nmem_stacks_B=0\nheap_tree={}\n",
                    number++, time, bytes, tree));
  };
  std::map<std::uint64_t, std::uint64_t> heap = heap_over_time(report);
  const std::uint64_t end = std::max(milliseconds(report.watch.seconds), heap.rbegin()->first + 1);
  const CallerTree at_end(report, [](const Report::Site& site) { return site.live_bytes; });
  const CallerTree at_peak(report,
                           [](const Report::Site& site) { return site.peak_bytes.value_or(0); });
  const auto most = std::ranges::max_element(report.processes, {}, [](const Report::Process& each) {
    return each.peak ? each.peak->live_bytes : 0;
  });
  // A process that still grows has its peak at the end, give or take the work in hand.
  std::optional<std::uint64_t> peak_time;
  if (most != report.processes.end() && most->peak &&
      at_peak.total() > at_end.total() + at_end.total() / 10) {
    peak_time = std::min(milliseconds(most->peak->at_seconds), end - 1);
    heap[*peak_time] = at_peak.total();
  }
  // Nothing may stand above a known peak. The histories count untouched pages too.
  const std::uint64_t ceiling = peak_time             ? at_peak.total()
                                : at_peak.total() > 0 ? at_end.total()
                                                      : UINT64_MAX;
  std::uint64_t highest = 0;
  for (const auto& [time, bytes] : heap) {
    snapshot(time, std::min(bytes, ceiling), time == peak_time ? "peak" : "empty");
    if (time == peak_time) at_peak.write_to(write);
    highest = std::max(highest, std::min(bytes, ceiling));
  }
  snapshot(end, at_end.total(), at_end.total() >= highest ? "peak" : "detailed");
  at_end.write_to(write);
}

}  // namespace heapspy
