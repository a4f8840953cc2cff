// The text report's part on lost blocks that only a scan has seen.

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "base/text.h"
#include "base/units.h"
#include "report/render/process_shares.h"
#include "report/render/text_writer.h"

namespace heapspy {
namespace {

std::string text_in(std::string_view hex) {
  std::string text;
  for (; hex.size() >= 2; hex.remove_prefix(2)) {
    const int byte = parse_integer<int>(hex.substr(0, 2), 16).value_or(0);
    text += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
  }
  return text;
}

}  // namespace

void write_lost_groups(const TextPage& page, const Report::Scan& scan) {
  if (!scan.lost_groups) return;
  const std::span shown = page.top(*scan.lost_groups);
  for (const Report::LostGroup& group : shown) {
    page.line("  {:>9}  {} of {}{}{}", format_bytes(group.size * group.blocks),
              format_count(group.blocks, "block"), format_bytes(group.size),
              group.type ? ", " + *group.type : "",
              group.indirect_blocks > group.blocks / 2 ? ", held by other lost blocks" : "");
    if (group.contents)
      page.line("             {}  \"{}\"", *group.contents, text_in(*group.contents));
  }
  page.rest("  ", scan.lost_groups->size() - shown.size(), "group");
}

void write_lost_blocks(const TextPage& page, const Report::Process& process, bool fails_gate) {
  if (!process.scan) return;
  const Report::Scan& scan = *process.scan;
  if (!fails_gate && (!scan.lost_groups || page.top(*scan.lost_groups).empty())) return;
  page.paragraph(
      "", fmt::format("Lost in the whole heap{}: {} in {}. {}",
                      page.report().processes.size() > 1 ? fmt::format(" of {}", process.pid) : "",
                      format_bytes(scan.lost_bytes), format_count(scan.lost_blocks, "block"),
                      process.kind == ProcessKind::scanned ? "These blocks have no stacks."
                      : process.is_finished() ? "Those that were not sampled have no stacks."
                                              : "Those from before the watch have no stacks."));
  if (fails_gate && !is_named_by_title(page.report()))
    page.line("  Fails the gate in {}", whole_process_text(process));
  write_lost_groups(page, scan);
  page.line("");
}

}  // namespace heapspy
