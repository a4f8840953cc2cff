#include "report/render/text_page.h"

#include <string>

#include "base/text.h"
#include "report/frames.h"
#include "report/phrases.h"

namespace heapspy {
namespace {

struct Recursion {
  std::size_t length = 0;
  std::size_t repeats = 0;
};

// Whether the frames just before `depth` come again from there, at least twice.
Recursion recursion_at(std::span<const std::uint32_t> frames, std::size_t depth) {
  constexpr std::size_t longest_cycle = 8;
  for (std::size_t length = 1; length <= std::min(depth, longest_cycle); ++length) {
    const auto end =
        std::ranges::mismatch(frames.subspan(depth), frames.subspan(depth - length)).in1;
    const std::size_t repeats = (end - frames.begin() - depth) / length;
    if (repeats >= 2) return {length, repeats};
  }
  return {};
}

std::span<const std::uint32_t> up_to_main(const Report& report,
                                          std::span<const std::uint32_t> frames) {
  const auto main = std::ranges::find(
      frames, "main", [&](std::uint32_t frame) { return report.frames[frame].function; });
  return main != frames.end() ? frames.first(main - frames.begin() + 1) : frames;
}

// However deep a library is, the program's call into it is shown.
std::size_t outermost_call(const Report& report, std::span<const std::uint32_t> frames,
                           std::size_t blamed) {
  if (blamed < frames.size() && report.frames[frames[blamed]].role < FrameRole::launcher) {
    const std::size_t users = first_users_frame(report, frames);
    if (users > blamed) return users;
  }
  std::size_t call = blamed;
  const auto module_at = [&](std::size_t depth) { return report.frames[frames[depth]].module; };
  for (std::size_t depth = frames.size(); depth-- > blamed;) {
    if (is_in_system(report.frames[frames[depth]]) ||
        (call > blamed && module_at(depth) != module_at(call)))
      continue;
    call = depth;
  }
  return call;
}

std::string recursion_text(const Recursion& cycle) {
  return fmt::format("the {} above, {}",
                     cycle.length == 1 ? "frame" : format_count(cycle.length, "frame"),
                     format_count(cycle.repeats, "more time"));
}

// The standard library's layers say nothing about the bug.
bool is_noise(const Report::Frame& frame, std::size_t depth, std::size_t blamed) {
  return depth > 0 && (is_plumbing(frame) || (depth < blamed && frame.inlined));
}

}  // namespace

void TextPage::write_line(std::string_view text) const {
  write_(printable(text) + "\n");
}

void TextPage::rest(std::string_view indent, std::size_t count, std::string_view noun,
                    std::string_view remark) const {
  if (count > 0)
    line("{}... and {}{}", indent, format_count(count, fmt::format("more {}", noun)), remark);
}

void TextPage::paragraph(std::string_view lead, std::string_view text) const {
  constexpr std::size_t line_width = 80;
  std::string indent(lead);
  for (const std::string_view part : wrap(text, line_width - lead.size())) {
    line("{}{}", indent, part);
    indent.assign(lead.size(), ' ');
  }
}

void TextPage::stack(std::string_view indent, std::span<const std::uint32_t> frames,
                     std::size_t blamed) const {
  constexpr std::size_t frames_before_blame = 6;
  constexpr std::size_t frames_past_blame = 8;
  if (!options_.verbose) frames = up_to_main(report_, frames);
  const std::size_t call = outermost_call(report_, frames, blamed);
  const auto skip = [&](std::size_t count) {
    line("{}  ... {}", indent, format_count(count, "more frame"));
    return count - 1;
  };
  std::size_t shown_past_blame = 0;
  std::size_t shown_before_blame = 0;
  for (std::size_t depth = 0; depth < frames.size(); ++depth) {
    const Report::Frame& frame = report_.frames[frames[depth]];
    if (!options_.verbose && depth != blamed) {
      if (is_noise(frame, depth, blamed)) continue;
      if (depth + 3 < blamed && ++shown_before_blame > frames_before_blame) {
        depth += skip(blamed - 1 - depth);
        continue;
      }
      if (depth > blamed && ++shown_past_blame > frames_past_blame && depth != call &&
          depth + 1 != call) {
        depth += skip((depth < call ? call - 1 : frames.size()) - depth);
        continue;
      }
    }
    if (const Recursion cycle = recursion_at(frames, depth); cycle.repeats > 0 && depth > blamed) {
      line("{}  ... {}", indent, recursion_text(cycle));
      depth += cycle.length * cycle.repeats - 1;
      continue;
    }
    line("{}{} {}", indent, depth == blamed ? '>' : ' ',
         options_.frame_text ? options_.frame_text(frame) : frame_text(frame, options_.verbose));
    if (depth == blamed && frame.source) line("{}      | {}", indent, *frame.source);
  }
}

}  // namespace heapspy
