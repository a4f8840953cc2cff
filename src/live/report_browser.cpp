#include "live/report_browser.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/text.h"
#include "report/frames.h"
#include "report/phrases.h"
#include "report/render/text_writer.h"
#include "report/words.h"

namespace heapspy {
namespace {

constexpr std::size_t trend_width = 12;

Style style_of(Verdict verdict) {
  constexpr std::array styles = {Style::lost, Style::growing, Style::plain, Style::steady,
                                 Style::quiet};
  return styles.at(raw(verdict));
}

Style style_of(ReportSummary::Tone tone) {
  constexpr std::array styles = {Style::strong, Style::lost, Style::growing, Style::steady};
  return styles.at(raw(tone));
}

// A narrow terminal needs the room for the line.
bool has_trend(const ScreenSize& size) {
  return size.columns >= 72;
}

std::string more_text(std::string_view arrow, std::size_t rows, std::size_t leaks) {
  if (rows == 0) return "";
  return fmt::format("{} {} more{}", arrow, rows,
                     leaks > 0 ? fmt::format(", {} leaking", leaks) : "");
}

std::string sparkline(const std::optional<Report::Curve>& curve, bool has_unicode) {
  constexpr std::array bars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::array marks = {"_", ".", ",", "-", "=", "+", "*", "#"};
  const double peak =
      curve && !curve->empty()
          ? std::ranges::max(*curve, {}, [](const auto& point) { return point[1]; })[1]
          : 0;
  std::string line;
  if (peak <= 0) return line.append(trend_width, ' ');
  auto point = curve->begin();
  for (std::size_t step = 1; step <= trend_width; ++step) {
    while (point + 1 != curve->end() &&
           point[1][0] <= curve->back()[0] * static_cast<double>(step) / trend_width)
      ++point;
    line += (has_unicode ? bars : marks)
                .at(std::lround(std::max(0.0, (*point)[1]) / peak * (bars.size() - 1)));
  }
  return line;
}

void add_wrapped(std::vector<Line>& lines, std::string_view indent, std::string_view text,
                 Style style, const ScreenSize& size) {
  for (const std::string_view part :
       wrap(text, std::max<std::size_t>(size.columns, 20) - indent.size())) {
    lines.push_back({{{fmt::format("{}{}", indent, part), style}}});
  }
}

}  // namespace

void ReportBrowser::show(Report report) {
  report_ = std::move(report);
  summary_ = summarise(*report_);
  make_rows();
}

void ReportBrowser::make_rows() {
  const std::string selected = has_moved_ && selected_ < rows_.size() ? rows_[selected_].key : "";
  rows_.clear();
  if (!report_) return;
  const auto add = [&](const Report::Site& site) -> Row& {
    std::string key = std::to_string(site.pid);
    for (const std::uint32_t frame : site.stack)
      key += fmt::format(" {:x}", report_->frames[frame].offset);
    return rows_.emplace_back(
        Row{&site, site.resident_growth(), site.live_bytes, site.allocated_bytes, 1, key});
  };
  for (const Report::Finding& finding : report_->findings) {
    Row& row = add(report_->sites[finding.sites.front()]);
    row.rate = finding.resident_growth();
    row.live_bytes = finding.live_bytes;
    row.stacks = finding.sites.size();
    row.finding = &summary_.findings[&finding - report_->findings.data()];
    row.key = culprit_text(*report_, *row.site);
  }
  for (const Report::Site& site : report_->sites) {
    if (!is_leak(site.verdict) && !site.suppressed) add(site);
  }
  std::ranges::stable_sort(rows_, std::greater(), [this](const Row& row) {
    return std::array{0.0, row.rate, static_cast<double>(row.live_bytes),
                      static_cast<double>(row.allocated_bytes)}
        .at(raw(order_));
  });
  const auto same = std::ranges::find(rows_, selected, &Row::key);
  selected_ = same != rows_.end() ? same - rows_.begin()
                                  : std::min(selected_, std::max<std::size_t>(rows_.size(), 1) - 1);
}

void ReportBrowser::press(Key key) {
  constexpr std::size_t page = 10;
  if (key == Key::sort) {
    order_ = order_ == Order::allocated ? Order::suspicion : static_cast<Order>(raw(order_) + 1);
    make_rows();
  }
  if (rows_.empty() || key > Key::toggle) return;
  has_moved_ = true;
  const std::size_t step = key == Key::up || key == Key::down ? 1 : page;
  const std::string& row = rows_[selected_].key;
  if (key == Key::up || key == Key::page_up) selected_ -= std::min(selected_, step);
  if (key == Key::down || key == Key::page_down)
    selected_ = std::min(selected_ + step, rows_.size() - 1);
  if (key == Key::close || (key == Key::toggle && open_.contains(row))) {
    open_.erase(row);
  } else if (key == Key::open || key == Key::toggle) {
    open_.insert(row);
  }
}

std::vector<Line> ReportBrowser::header(const ScreenSize& size) const {
  if (!report_ || report_->processes.empty()) return {{{{"Watching...", Style::strong}}}};
  std::vector<Line> lines;
  add_wrapped(lines, "", summary_.title, Style::plain, size);
  add_wrapped(lines, "", summary_.headline.text, style_of(summary_.tone), size);
  for (const std::string& sentence : summary_.sentences)
    add_wrapped(lines, "", sentence, Style::plain, size);
  for (const ReportSummary::Table& table : summary_.tables) {
    const std::size_t rows = std::min(table.rows.size(), size.rows / 8);
    const std::vector<std::string> texts = table_lines(table, rows);
    for (std::size_t index = 0; index < texts.size() && rows > 0; ++index) {
      const auto tone = index == 0 ? ReportSummary::Tone::plain : table.rows[index - 1].tone;
      lines.push_back({{{"  " + texts[index],
                         tone == ReportSummary::Tone::plain ? Style::plain : style_of(tone)}}});
    }
    if (rows > 0 && rows < table.rows.size())
      lines.back().spans.push_back(
          {fmt::format("  and {} more", table.rows.size() - rows), Style::quiet});
  }
  add_wrapped(lines, "", cost_text(*report_), Style::quiet, size);
  lines.resize(std::min(lines.size(), size.rows / 2));
  return lines;
}

Line ReportBrowser::column_names(const ScreenSize& size) const {
  const std::string trend = has_trend(size) ? fmt::format("{:<{}}  ", "TREND", trend_width) : "";
  return {{{fmt::format("{:<9} {:>11} {:>9}  {}{:<{}}", "VERDICT", "RATE",
                        order_ == Order::allocated ? "ALLOCATED" : "LIVE", trend, "WHERE",
                        size.columns),
            Style::heading}}};
}

void ReportBrowser::add_row(const Row& row, const ScreenSize& size,
                            std::vector<Line>& lines) const {
  const Report::Site& site = *row.site;
  constexpr std::size_t figures_width = 33;
  const std::size_t used = figures_width + (has_trend(size) ? trend_width + 2 : 0);
  const std::size_t room = size.columns - std::min(size.columns, used);
  const std::string where =
      row.finding != nullptr ? row.finding->where : where_text(*report_, site);
  const bool is_cut = where.size() > room;
  lines.push_back(
      {{{fmt::format("{:<9}", word_for(site.verdict)), style_of(site.verdict)},
        {fmt::format(
            " {:>11} {:>9}  ", site.verdict == Verdict::transient ? "" : rate_text(row.rate),
            format_bytes(order_ == Order::allocated ? row.allocated_bytes : row.live_bytes))},
        {has_trend(size) ? sparkline(site.history, size.has_unicode) + "  " : "",
         style_of(site.verdict)},
        {is_cut ? fitted_culprit_text(*report_, site, room) : where}},
       &row == &rows_[selected_]});
  if (!open_.contains(row.key)) return;
  if (is_cut) add_wrapped(lines, "    ", where, Style::plain, size);
  if (row.finding != nullptr) {
    for (const std::string& line :
         place_lines(row.finding->places, size.columns - std::min<std::size_t>(size.columns, 4))) {
      if (line.size() + 4 <= size.columns) {
        lines.push_back({{{"    " + line}}});
      } else {
        add_wrapped(lines, "    ", line, Style::plain, size);
      }
    }
    for (const std::string& note : row.finding->notes)
      add_wrapped(lines, "    ", note, Style::quiet, size);
  }
  if (row.stacks > 1)
    lines.push_back({{{fmt::format("    The worst of {} stacks:", row.stacks), Style::quiet}}});
  for (const std::string& sentence : site_sentences(*report_, site))
    add_wrapped(lines, "    ", sentence, Style::quiet, size);
  const Writer add_line = [&](std::string_view text) {
    text.remove_suffix(1);
    if (text.size() <= size.columns) return lines.push_back({{{std::string(text)}}});
    // The end of a frame is its line number.
    const std::string_view indent =
        text.substr(0, std::min<std::size_t>(text.find_first_not_of(' '), 12));
    add_wrapped(lines, indent, text.substr(indent.size()), Style::plain, size);
  };
  TextPage(*report_, {}, add_line).stack("    ", site.stack, blamed_frame(*report_, site));
}

std::vector<Line> ReportBrowser::lay_out(const ScreenSize& size, std::string_view status) {
  std::vector<Line> screen = header(size);
  // The mark above, the names of the columns, the status with the mark below, and the keys.
  constexpr std::size_t other_rows = 4;
  const std::size_t room =
      std::max(size.rows, screen.size() + other_rows + 1) - screen.size() - other_rows;
  std::vector<Line> body;
  std::vector<std::size_t> starts;
  for (std::size_t index = 0;
       index < rows_.size() && (index <= selected_ || body.size() < first_line_ + room); ++index) {
    starts.push_back(body.size());
    add_row(rows_[index], size, body);
    if (index == selected_)
      first_line_ =
          std::min(starts.back(), std::max(first_line_, std::max(body.size(), room) - room));
  }
  // Nothing hides above while there is room below.
  first_line_ = std::min(first_line_, std::max(body.size(), room) - room);
  const auto rows_before = [&](std::size_t line) {
    return static_cast<std::size_t>(std::ranges::lower_bound(starts, line) - starts.begin());
  };
  const auto mark = [&](std::string_view arrow, std::span<const Row> hidden) {
    const auto leaks =
        std::ranges::count_if(hidden, [](const Row& row) { return row.finding != nullptr; });
    return Span{more_text(arrow, hidden.size(), leaks), leaks > 0 ? Style::lost : Style::quiet};
  };
  screen.push_back(
      {{mark(size.has_unicode ? "↑" : "^", std::span(rows_).first(rows_before(first_line_)))}});
  screen.push_back(report_ ? column_names(size) : Line());
  body.resize(first_line_ + room);
  std::move(body.end() - static_cast<std::ptrdiff_t>(room), body.end(), std::back_inserter(screen));
  const Span below =
      mark(size.has_unicode ? "↓" : "v", std::span(rows_).subspan(rows_before(first_line_ + room)));
  screen.push_back(
      {{below, {fmt::format("{}{}", below.text.empty() ? "" : "  ", status), Style::strong}}});

  constexpr std::array orders = {"worst", "rate", "live", "allocated"};
  Line& keys = screen.emplace_back();
  keys.add_key("q", "quit");
  keys.add_key(size.has_unicode ? "↑↓" : "up/down", "select");
  keys.add_key(size.has_unicode ? "→←" : "right/left", "stack");
  keys.add_key("s", "scan");
  keys.add_key("w", "save");
  keys.add_key("o", fmt::format("sort: {}", orders.at(raw(order_))));
  return screen;
}

}  // namespace heapspy
