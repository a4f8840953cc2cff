#include <algorithm>
#include <cctype>

#include "report/headline.h"
#include "report/memory_phrases.h"
#include "report/phrases.h"
#include "report/render/text_holders.h"
#include "report/render/text_writer.h"

namespace heapspy {
namespace {

void write_table(const TextPage& page, const ReportSummary::Table& table) {
  const std::size_t rows =
      std::max(page.top(table.rows).size(), page.top(table.rows, table.essential_rows).size());
  if (rows == 0) return;
  if (!table.heading.empty()) page.line("{}", table.heading);
  for (const std::string& line : table_lines(table, rows)) page.line("  {}", line);
  if (rows < table.rows.size()) page.line("  ... and {} more", table.rows.size() - rows);
  if (!table.note.empty()) page.paragraph("  ", table.note);
  page.line("");
}

}  // namespace

std::vector<std::string> table_lines(const ReportSummary::Table& table, std::size_t rows) {
  constexpr std::size_t widest_cell = 200;
  std::vector<std::string> lines(rows + 1);
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    std::vector cells = {table.columns[column].name};
    for (char& letter : cells.front()) letter = static_cast<char>(std::toupper(letter));
    for (std::size_t row = 0; row < rows; ++row)
      cells.push_back(shortened(table.rows.at(row).cells.at(column), widest_cell));
    const bool is_last = column + 1 == table.columns.size();
    const std::size_t width = std::ranges::max(cells, {}, &std::string::size).size();
    for (std::size_t row = 0; row <= rows; ++row) {
      lines[row] += is_last                           ? cells[row]
                    : table.columns[column].is_number ? fmt::format("{:>{}}  ", cells[row], width)
                                                      : fmt::format("{:<{}}  ", cells[row], width);
    }
  }
  return lines;
}

void write_summary(const TextPage& page, const ReportSummary& summary) {
  const auto deaths = page.top(summary.deaths, 8);
  for (const std::string& death : deaths) page.paragraph("", death);
  page.rest("", summary.deaths.size() - deaths.size(), "death");
  if (!deaths.empty()) page.line("");
  if (!summary.title.empty()) page.line("{}", summary.title);
  if (summary.headline.has_path) {
    page.line("{}", summary.headline.text);
  } else {
    page.paragraph("", summary.headline.text);
  }
  for (const std::string& sentence : summary.sentences) page.paragraph("", sentence);
  page.line("");
  for (const ReportSummary::Table& table : summary.tables) write_table(page, table);
  write_holder_table(page, summary.holders, summary.tables.empty() ? "" : "What holds their heaps");
}

void write_process(const TextPage& page, const Report::Process& process) {
  page.line("{}", title_text(page.report(), process));
  page.paragraph("", diagnosis_text(page.report(), process));
  for (const std::string& sentence : memory_sentences(process)) page.paragraph("", sentence);
  page.line("");
}

}  // namespace heapspy
