#include "analysis/renaming.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/blame.h"
#include "analysis/findings.h"
#include "analysis/frame_namer.h"
#include "analysis/frame_roles.h"
#include "analysis/global_names.h"
#include "analysis/lines.h"
#include "analysis/peak_description.h"
#include "report/frames.h"
#include "report/json_fields.h"

namespace heapspy {
namespace {

// Of a notice about a module's debug information, now that it has been looked for again.
std::optional<Notice> what_is_left(Notice notice, const std::optional<ModuleNames>& names,
                                   const DebugFiles& debug_files) {
  if (names && (names->obstacle() || names->has_lines())) return names->obstacle();
  Notice missing = missing_debug_file(notice.subject, notice.build_id, debug_files);
  const bool says_more = !missing.cause.empty() && !missing.subject.empty();
  return says_more ? std::move(missing) : std::move(notice);
}

}  // namespace

void add_missing_names(Report& report, DebugFiles& debug_files) {
  std::map<std::string, std::optional<ModuleNames>> names;
  const auto names_of = [&](const Report::Module& module) -> std::optional<ModuleNames>& {
    const auto [entry, is_new] = names.try_emplace(module.build_id);
    if (auto image = is_new ? debug_files.find(module.build_id, {module.path}) : nullptr) {
      entry->second.emplace(Module{.path = module.path, .range = {}, .image = std::move(image)},
                            debug_files);
    }
    return entry->second;
  };
  name_globals(report, [&](const Report::Module& module, std::uint64_t address) {
    std::optional<std::string> name;
    if (module.build_id.empty()) return name;
    const std::optional<ModuleNames>& found = names_of(module);
    if (const Symbol* const symbol = found ? found->symbol_at(address) : nullptr;
        found && symbol != nullptr)
      name = found->symbols().variable_name(*symbol);
    return name;
  });

  std::vector<Report::Frame> frames;
  std::vector<std::vector<std::uint32_t>> replacements;
  for (const Report::Frame& frame : report.frames) {
    std::vector<Report::Frame> better = {frame};
    if (frame.build_id) {
      if (auto& found = names_of({frame.module.value_or(""), *frame.build_id}))
        better = name_frame(frame, *found);
    }
    std::vector<std::uint32_t>& indices = replacements.emplace_back();
    for (Report::Frame& each : better) {
      indices.push_back(static_cast<std::uint32_t>(frames.size()));
      frames.push_back(std::move(each));
    }
  }
  report.frames = std::move(frames);
  for_each_stack(report, [&](Report::Stack& stack) {
    for (const std::uint32_t old : std::exchange(stack, {}))
      stack.insert(stack.end(), replacements[old].begin(), replacements[old].end());
  });
  classify_frames(report);
  std::vector<bool> is_lost;
  is_lost.reserve(report.sites.size());
  for (const Report::Site& site : report.sites) is_lost.push_back(site.verdict == Verdict::lost);
  set_lines(report, is_lost);
  list_peak_parts(report);
  for (Report::Finding& finding : report.findings) blame(report, finding);
  if (report.reference_groups) {
    for (Report::ReferenceGroup& group : *report.reference_groups)
      group.blamed_frame = first_own_frame(report, group.stack);
  }
  for (Notice& notice : std::exchange(report.notices, {})) {
    const auto found = is_about_debug_info(notice.kind) ? names.find(notice.build_id) : names.end();
    if (found == names.end()) {
      report.notices.push_back(std::move(notice));
    } else if (auto left = what_is_left(std::move(notice), found->second, debug_files)) {
      report.notices.push_back(std::move(*left));
    }
  }
  rank(report);
}

}  // namespace heapspy
