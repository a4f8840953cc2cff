#include "report/render/text_holders.h"

#include <algorithm>
#include <map>

#include "report/holder_phrases.h"
#include "report/phrases.h"
#include "report/render/text_writer.h"

namespace heapspy {
namespace {

constexpr std::size_t widest_name = 120;
constexpr std::size_t table_width = 80;

std::size_t holders_wanted(const TextPage& page, const HolderTable& table) {
  if (page.is_verbose()) return SIZE_MAX;
  const bool wants_few = page.top_count() < TextOptions().top;
  return wants_few ? page.top_count() : std::max(page.top_count(), table.large_holders());
}

// Of the widths that the paths have, the narrowest with which the most rows fit on one line.
std::size_t path_column_width(std::span<const HolderTable::Row> rows, std::size_t room) {
  std::size_t best = 0;
  std::ptrdiff_t most = 0;
  for (std::size_t width = 1; width + 2 < room; ++width) {
    const std::ptrdiff_t fitting = std::ranges::count_if(rows, [&](const HolderTable::Row& row) {
      return !row.what.empty() && row.name.size() <= width && width + 2 + row.what.size() <= room;
    });
    if (fitting > most) std::tie(best, most) = std::pair(width, fitting);
  }
  return best;
}

// Types say more, and a holder that is known says where to look.
void write_labels(const TextPage& page, const Report::Process& process, const Report::Scan& scan) {
  std::vector<TypeCount> labels = scan.labels.value_or(std::vector<TypeCount>());
  if (!page.is_verbose()) {
    std::erase_if(labels,
                  [&](const TypeCount& label) { return label.bytes < scan.in_use_bytes / 100; });
    if (scan.typed_bytes > scan.in_use_bytes / 2 &&
        HolderTable({&process, 1}, false).unknown_bytes() < scan.in_use_bytes / 10)
      return;
  }
  if (page.top(labels).empty()) return;
  page.line("Blocks without a type, by a name that they point to");
  for (const TypeCount& label : page.top(labels))
    page.line("  {:>9}  {:>17}  \"{}\"", format_bytes(label.bytes),
              format_count(label.blocks, "block"), label.name);
  page.rest("  ", labels.size() - page.top(labels).size(), "name");
  page.line("");
}

}  // namespace

// A path is never broken, so that it can be copied. What does not fit beside it goes below it.
void write_holder_table(const TextPage& page, const HolderTable& table, std::string_view heading) {
  const std::vector<HolderTable::Row> rows = table.rows(holders_wanted(page, table));
  if (rows.empty()) return;
  if (!heading.empty()) page.line("{}", heading);
  constexpr std::size_t lead_width = 18;
  constexpr std::size_t room = table_width - lead_width;
  const std::string below(lead_width + 2, ' ');
  const std::size_t width = path_column_width(rows, room);
  for (const HolderTable::Row& row : rows) {
    const std::string lead = fmt::format("{:>10}  {:>3}%  ", format_bytes(row.bytes), row.percent);
    if (!row.what.empty() && std::max(width, row.name.size()) + 2 + row.what.size() <= room) {
      page.line("{}{:<{}}  {}", lead, row.name, width, row.what);
    } else {
      page.line("{}{}", lead, row.name);
      page.paragraph(below, row.what);
    }
    for (const std::string& remark : row.remarks) page.paragraph(below, remark);
  }
  page.line("");
}

void write_holders(const TextPage& page, const Report::Process& process) {
  write_holder_table(page, HolderTable({&process, 1}, page.is_verbose()),
                     page.report().processes.size() > 1
                         ? "What holds the heap of " + process_text(process)
                         : "What holds the heap");
}

void write_census(const TextPage& page, const Report::Process& process) {
  if (!process.scan || !process.scan->types) return;
  const Report::Scan& scan = *process.scan;
  std::multimap<std::uint64_t, std::pair<std::uint64_t, std::string>, std::greater<>> by_bytes;
  for (const TypeCount& count : *scan.types) {
    const char* const mark = count.inferred.value_or(false) ? ", inferred" : "";
    by_bytes.insert({count.bytes, {count.blocks, shortened(count.name, widest_name) + mark}});
  }
  for (const UntypedCount& count : scan.untyped.value_or(std::vector<UntypedCount>()))
    by_bytes.insert({count.bytes, {count.blocks, untyped_text(count)}});
  const std::vector<decltype(by_bytes)::value_type> rows(by_bytes.begin(), by_bytes.end());
  if (page.top(rows).empty()) return;
  page.line("What is in the heap{}: {}, of which {} has a type",
            page.report().processes.size() > 1 ? fmt::format(" of {}", process.pid) : "",
            format_bytes(scan.in_use_bytes),
            scan.typed_bytes > 0U ? share_of(*scan.typed_bytes, scan.in_use_bytes) : "none");
  for (const auto& [bytes, row] : page.top(rows))
    page.line("  {:>9}  {:>17}  {}", format_bytes(bytes), format_count(row.first, "block"),
              row.second);
  page.rest("  ", rows.size() - page.top(rows).size(), "kind");
  for (const OpaqueField& opaque : scan.opaque_fields.value_or(std::vector<OpaqueField>())) {
    page.paragraph(
        "  ", fmt::format("Types end at {} ({}), with {} behind it. If you know what it "
                          "holds, give --type-hint {}=TYPE.",
                          opaque.field, opaque.type, format_bytes(opaque.bytes), opaque.field));
  }
  page.line("");
  write_labels(page, process, scan);
}

}  // namespace heapspy
