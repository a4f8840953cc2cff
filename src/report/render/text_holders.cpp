#include <algorithm>
#include <map>

#include "report/holder_phrases.h"
#include "report/phrases.h"
#include "report/render/text_writer.h"

namespace heapspy {
namespace {

constexpr std::size_t widest_name = 120;

}  // namespace

void write_holders(const TextPage& page, const Report::Process& process) {
  if (!process.scan || !process.scan->holders) return;
  const Report::Scan& scan = *process.scan;
  const std::vector<Holder> holders = page.is_verbose() ? *scan.holders : leading_holders(scan);
  if (!holders.empty() && page.report().processes.size() > 1)
    page.line("In {}:", process_text(process));
  std::vector<ReportSummary::Statement> statements;
  statements.reserve(holders.size());
  for (const Holder& holder : holders)
    statements.push_back({holder_headline(holder, scan), holder_details(holder)});
  write_statements(page, statements);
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

}  // namespace heapspy
