#include "report/json_reader.h"

namespace heapspy {
namespace {

// Only this kind decides anything about a saved report.
Notice notice_from(const std::string& warning) {
  constexpr std::string_view lead =
      " has no line numbers. They are in the debug file with build id ";
  const std::size_t place = warning.find(lead);
  if (place == std::string::npos) return {.message = warning};
  const std::string rest = warning.substr(place + lead.size());
  return {.kind = NoticeKind::no_debug_file,
          .build_id = rest.substr(0, rest.find_first_of(".;")),
          .message = warning};
}

Report::HolderPath root_from(const std::string& words) {
  using enum RootKind;
  for (const auto& [start, root] : {std::pair("global data", global),
                                    {"thread-local data of ", thread_local_data},
                                    {"stack of ", stack},
                                    {"registers of ", registers},
                                    {"an epoll ", kernel},
                                    {"other memory ", other}}) {
    if (words.starts_with(start)) return {root};
  }
  return {global, words};
}

}  // namespace

void migrate(Report& report, std::span<const std::string> warnings) {
  report.is_migrated = true;
  for (const std::string& warning : warnings) report.notices.push_back(notice_from(warning));
  for (Report::Site& site : report.sites) {
    if (site.held_by && !site.held_by->empty()) site.holder_path = root_from(site.held_by->front());
  }
  // A scan took no time, and had no seed.
  for (Report::Process& process : report.processes) {
    if (process.seconds.value_or(report.watch.seconds) == 0 &&
        (!report.watch.seed || report.processes.size() > 1))
      process.kind = ProcessKind::scanned;
  }
}

}  // namespace heapspy
