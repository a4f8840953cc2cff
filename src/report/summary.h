#pragma once

#include <string>
#include <vector>

#include "report/drop_phrases.h"
#include "report/holder_table.h"
#include "report/process_order.h"
#include "report/report.h"

namespace heapspy {

// What a report says first, in words. The text, the page and the live view only lay it out, so they
// cannot disagree. Text from the target passes through as it is.
struct ReportSummary {
  enum class Tone : std::uint8_t { plain, lost, growing, steady };

  struct Statement {
    std::string text;
    bool has_path = false;  // It then stays on one line, so that the path can be copied.
  };

  struct Table {
    struct Column {
      std::string name;
      bool is_number = false;
    };
    struct Row {
      std::vector<std::string> cells;
      Tone tone = Tone::plain;
    };
    std::string heading;  // Empty if the headline is enough.
    std::vector<Column> columns;
    std::vector<Row> rows;
    std::string note;
    std::size_t essential_rows = 0;  // Which are shown even where room is short.
  };

  // In the order of the report's findings.
  struct Finding {
    std::string verdict;
    std::string amount;
    std::string where;
    std::vector<FindingPlace> places;
    std::vector<std::string> notes;
  };

  std::vector<std::string> deaths;
  std::string title;  // Empty for a comparison.
  Statement headline;
  Tone tone = Tone::plain;
  std::vector<std::string> sentences;
  std::vector<Table> tables;
  HolderTable holders;  // Of a scan.
  std::vector<Finding> findings;
  Processes processes;  // Worst first.
};

constexpr auto words_for(ReportSummary::Tone /*type*/) {
  return std::to_array<std::string_view>({"plain", "lost", "growing", "steady"});
}

// It points into the report.
ReportSummary summarise(const Report& report, bool in_full = false);

// The site's culprit and, among several processes, whose it is.
std::string where_text(const Report& report, const Report::Site& site, bool in_full = false);

}  // namespace heapspy
