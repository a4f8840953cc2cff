#include <algorithm>
#include <map>

#include "report/holder_phrases.h"
#include "report/phrases.h"
#include "report/render/text_writer.h"

namespace heapspy {
namespace {

constexpr std::size_t widest_name = 120;

void write_changes(const TextPage& page, std::string_view heading, std::string_view noun,
                   const std::optional<std::vector<Report::SizeChange>>& changes) {
  std::vector<Report::SizeChange> grown = changes.value_or(std::vector<Report::SizeChange>());
  const double most = grown.empty() ? 0 : grown.front().growth();
  std::erase_if(grown,
                [&](const auto& change) { return change.growth() <= std::max(most / 100, 0.0); });
  if (page.top(grown).empty()) return;
  page.line("{}", heading);
  for (const Report::SizeChange& change : page.top(grown)) {
    page.line("  {:>10}  {}", signed_bytes_text(change.growth()),
              shortened(change.name, widest_name));
    page.line("              from {} to {}, in {}", format_bytes(change.bytes_before),
              format_bytes(change.bytes), format_count(change.blocks, "block"));
  }
  page.rest("  ", grown.size() - page.top(grown).size(), noun);
  page.line("");
}

}  // namespace

void write_holders(const TextPage& page, const Report::Process& process) {
  if (!process.scan || !process.scan->holders) return;
  const Report::Scan& scan = *process.scan;
  const std::vector<Holder> holders = page.is_verbose() ? *scan.holders : leading_holders(scan);
  if (!holders.empty() && page.report().processes.size() > 1)
    page.line("In {}:", process_text(process));
  for (const Holder& holder : page.top(holders)) {
    page.line("{}", holder_headline(holder, scan));
    for (const std::string& detail : holder_details(holder)) page.line("    {}", detail);
  }
  page.rest("", holders.size() - page.top(holders).size(), "holder");
  if (!page.top(holders).empty()) page.line("");
}

void write_census(const TextPage& page, const Report::Process& process) {
  if (!process.scan || !process.scan->types) return;
  const Report::Scan& scan = *process.scan;
  std::multimap<std::uint64_t, std::pair<std::uint64_t, std::string>, std::greater<>> by_bytes;
  for (const TypeCount& count : *scan.types)
    by_bytes.insert({count.bytes, {count.blocks, shortened(count.name, widest_name)}});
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
}

void write_growth_of_holders(const TextPage& page, const Report::Comparison& comparison) {
  write_changes(page, "Holders that grew", "holder", comparison.holders);
  write_changes(page, "Types that grew", "type", comparison.types);
}

}  // namespace heapspy
