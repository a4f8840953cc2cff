#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "live/screen.h"
#include "report/summary.h"

namespace heapspy {

// A report as a screen of lines, with a selection that follows its row from one report to the next.
class ReportBrowser {
 public:
  void show(Report report);
  void press(Key key);

  std::vector<Line> lay_out(const ScreenSize& size, std::string_view status);

 private:
  enum class Order : std::uint8_t { suspicion, rate, live, allocated };

  struct Row {
    const Report::Site* site;
    double rate;
    std::uint64_t live_bytes;
    std::uint64_t allocated_bytes;
    std::size_t stacks;
    std::string key;
    const ReportSummary::Finding* finding = nullptr;
  };

  void make_rows();
  std::vector<Line> header(const ScreenSize& size) const;
  Line column_names(const ScreenSize& size) const;
  void add_row(const Row& row, const ScreenSize& size, std::vector<Line>& lines) const;

  std::optional<Report> report_;
  ReportSummary summary_;
  std::vector<Row> rows_;
  Order order_ = Order::suspicion;
  std::size_t selected_ = 0;
  bool has_moved_ = false;
  std::size_t first_line_ = 0;
  std::set<std::string> open_;
};

}  // namespace heapspy
