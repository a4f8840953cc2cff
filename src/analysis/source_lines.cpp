#include "analysis/source_lines.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/file_id.h"
#include "base/public_file.h"
#include "base/text.h"
#include "report/frames.h"
#include "report/peak_phrases.h"
#include "report/phrases.h"
#include "symbols/mapped_file.h"

namespace heapspy {
namespace {

// The target chooses the path, and heapspy may be root: it must not quote just any file.
bool is_source(const Descriptor& file) {
  constexpr std::array endings = {".c",   ".cc", ".cpp", ".cxx", ".h",  ".hh",
                                  ".hpp", ".rs", ".lua", ".py",  ".zig"};
  std::error_code unknown;
  const auto path =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.get()), unknown);
  return std::ranges::find(endings, path.extension()) != endings.end();
}

// A file that has changed since the program was built, or the script started, has other lines.
std::optional<std::time_t> latest_true_change(const Report::Frame& frame, const WatchConfig& config,
                                              const DebugFiles& files) {
  if (frame.language) return config.started_at;
  const auto program = frame.module ? status_of(files.open_in_target(*frame.module)) : std::nullopt;
  return program ? std::optional(program->st_mtime) : std::nullopt;
}

}  // namespace

std::optional<std::string> source_line_of(const Report::Frame& frame, const WatchConfig& config,
                                          const DebugFiles& files) {
  if (!frame.file || !frame.line) return std::nullopt;
  const Descriptor file =
      open_public_file(files.target_root(),
                       std::filesystem::path(frame.language ? config.directory : "") / *frame.file);
  const auto source = status_of(file);
  const auto latest = latest_true_change(frame, config, files);
  if (!source || !latest || source->st_mtime > *latest || !is_source(file)) return std::nullopt;
  const auto mapped = MappedFile::map(file);
  if (!mapped) return std::nullopt;
  constexpr std::size_t largest = 16 << 20;
  std::string_view rest(reinterpret_cast<const char*>(mapped->bytes().data()),
                        std::min(mapped->bytes().size(), largest));
  for (int line = 1; line < *frame.line && !rest.empty(); ++line) take_until(rest, '\n');
  std::string text(trim(take_until(rest, '\n')));
  std::ranges::replace(text, '\t', ' ');
  constexpr std::size_t longest = 4096;  // finish_quotations cuts it to fit a page.
  return text.empty() ? std::nullopt : std::optional(shortened(text, longest));
}

void add_source_lines(Report& report, const WatchConfig& config, const DebugFiles& files) {
  const auto quote_blamed_line = [&](const Report::Site& site) {
    Report::Frame& frame = report.frames[site.stack[blamed_frame(report, site)]];
    frame.source = source_line_of(frame, config, files);
  };
  if (const Report::Site* const site = largest_site_at_peak(report, report.processes.front()))
    quote_blamed_line(*site);
  constexpr std::size_t most = 100;
  for (const Report::Finding& finding :
       std::span(report.findings).first(std::min(most, report.findings.size()))) {
    const Report::Site& site = report.sites[finding.sites.front()];
    if (site.stack.empty()) continue;
    quote_blamed_line(site);
    if (!finding.dropped || finding.dropped->stack.empty()) continue;
    Report::Frame& drop = report.frames[finding.dropped->stack.front()];
    drop.source = source_line_of(drop, config, files);
  }
}

}  // namespace heapspy
