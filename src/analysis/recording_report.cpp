#include "analysis/recording_report.h"

#include <fcntl.h>
#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "analysis/merge.h"
#include "analysis/rounding.h"
#include "analysis/upgrade.h"
#include "base/input_file.h"
#include "report/json_reader.h"

namespace heapspy {
namespace {

bool has_segments_of(const ElfImage& image, const KnownModule& module) {
  return std::ranges::equal(image.segments(), module.segments,
                            [&](const Segment& segment, AddressRange loaded) {
                              return Address(segment.address + module.bias) == loaded.start &&
                                     segment.memory_size == loaded.size();
                            });
}

Report report_on_process(const Observations& observed, DebugFiles& debug_files, Detail detail,
                         const KnownFrames* known_frames) {
  NameSources names = recorded_names(observed, debug_files);
  names.known_frames = known_frames;
  return build_report(observed, names, detail);
}

// From the first attach to the end of the last watch. Older recordings do not say when they began.
Seconds span_of(std::span<const Observations* const> processes) {
  Seconds from = Seconds::max();
  Seconds to{};
  for (const Observations* const observed : processes) {
    if (observed->config.attached_at_ms == 0) return {};
    const Seconds attach(static_cast<double>(observed->config.attached_at_ms) / 1000);
    from = std::min(from, attach);
    to = std::max(to, attach + observed->held + observed->watched);
  }
  return to - from;
}

bool starts_like_json(std::istream& input) {
  constexpr std::string_view first_bytes = "{[\xef\xfe\xff";  // With those of byte-order marks.
  const int first = (input >> std::ws).peek();
  return input.eof() || first_bytes.find(static_cast<char>(first)) != std::string_view::npos;
}

void read_chunks(InputFile& file, Recording& recording) {
  constexpr std::uint64_t longest_damage = 64 << 20;
  const auto add = [&](const Chunk& chunk) { recording.add(chunk); };
  ChunkFinder finder;
  std::array<char, 65536> buffer{};
  try {
    while (finder.bytes_since_chunk() < longest_damage &&
           file.stream().read(buffer.data(), buffer.size()).gcount() > 0)
      finder.feed({buffer.data(), static_cast<std::size_t>(file.stream().gcount())}, add);
    finder.finish(add);
  } catch (const BadEntry& error) {
    file.fail(error.what());
  }
}

}  // namespace

NameSources recorded_names(const Observations& observed, DebugFiles& debug_files) {
  return {debug_files, [&](ModuleId id) {
            const KnownModule& module = *observed.module(id);
            return debug_files.find_copy(module.path, module.build_id, [&](const ElfImage& image) {
              return has_segments_of(image, module);
            });
          }};
}

Report report_on(Recording& recording, DebugFiles& debug_files, Detail detail,
                 const KnownFrames* known_frames) {
  debug_files.add_root(Descriptor::open("/", O_PATH));  // For the text of source lines.
  const std::vector<const Observations*> processes = recording.processes();
  const Observations& first = *processes.front();
  if (processes.size() == 1 && !first.config.follows_children)
    return report_on_process(first, debug_files, detail, known_frames);

  Merger merger(Merger::Sites::kept_apart);
  for (const Observations* const observed : processes) {
    // Two devices may have different builds at one path, so known frames would mislead.
    Report part = report_on_process(*observed, debug_files, detail, nullptr);
    if (!observed->config.follows_children || observed->config.pid == first.config.pid ||
        is_worth_mention(part))
      merger.add(std::move(part));
  }
  Report whole = std::move(merger).finish();
  if (first.config.follows_children && first.config.is_followed)
    whole.watch.seconds = std::max(whole.watch.seconds, rounded(span_of(processes).count(), 1000));
  if (first.config.follows_children && !first.config.is_followed)
    whole.notices.push_back({NoticeKind::late_attach});
  return whole;
}

Report read_saved_file(const std::string& path, DebugFiles& debug_files) {
  InputFile file(path);
  if (starts_like_json(file.stream())) {
    Report report = read_json(file);
    bring_up_to_date(report);
    return report;
  }
  // A login script may have printed something before it.
  Recording recording;
  read_chunks(file, recording);
  if (recording.is_empty())
    file.fail(
        "it is not valid JSON, nor a recording; or it is one that is cut off or damaged at its "
        "start");
  return report_on(recording, debug_files);
}

}  // namespace heapspy
