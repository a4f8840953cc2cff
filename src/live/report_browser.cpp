#include "live/report_browser.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/text.h"
#include "report/blame.h"
#include "report/headline.h"
#include "report/phrases.h"
#include "report/render/text_page.h"
#include "report/words.h"

namespace heapspy {
namespace {

constexpr std::size_t trend_width = 12;

Style style_of(Verdict verdict) {
  constexpr std::array styles = {Style::lost, Style::growing, Style::plain, Style::steady,
                                 Style::quiet};
  return styles.at(raw(verdict));
}

Style style_of(Diagnosis diagnosis) {
  constexpr std::array styles = {Style::lost,    Style::growing, Style::growing,
                                 Style::growing, Style::steady,  Style::strong};
  return styles.at(raw(diagnosis));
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
  const Report::Process& process =
      *std::ranges::min_element(report_->processes, {}, &Report::Process::diagnosis);
  const std::size_t others = report_->processes.size() - 1;
  std::vector<Line> lines = {{{{title_text(*report_, process) +
                                (others > 0 ? fmt::format(", with {} more", others) : "")}}}};
  add_wrapped(lines, "", diagnosis_text(*report_, process), style_of(process.diagnosis), size);
  for (const std::string& sentence : memory_sentences(process))
    add_wrapped(lines, "", sentence, Style::plain, size);
  add_wrapped(lines, "", cost_text(*report_), Style::quiet, size);
  lines.resize(std::min(lines.size(), size.rows / 2));
  lines.emplace_back();
  lines.push_back({{{fmt::format("{:<9} {:>11} {:>9}  {:<{}}  {:<{}}", "VERDICT", "RATE",
                                 order_ == Order::allocated ? "ALLOCATED" : "LIVE", "TREND",
                                 trend_width, "WHERE", size.columns),
                     Style::heading}}});
  return lines;
}

void ReportBrowser::add_row(const Row& row, const ScreenSize& size,
                            std::vector<Line>& lines) const {
  const Report::Site& site = *row.site;
  lines.push_back(
      {{{fmt::format("{:<9}", word_for(site.verdict)), style_of(site.verdict)},
        {fmt::format(
            " {:>11} {:>9}  ", site.verdict == Verdict::transient ? "" : rate_text(row.rate),
            format_bytes(order_ == Order::allocated ? row.allocated_bytes : row.live_bytes))},
        {sparkline(site.history, size.has_unicode), style_of(site.verdict)},
        {"  " + culprit_text(*report_, site)}},
       &row == &rows_[selected_]});
  if (!open_.contains(row.key)) return;
  if (row.stacks > 1)
    lines.push_back({{{fmt::format("    The worst of {} stacks:", row.stacks), Style::quiet}}});
  for (const std::string& sentence : site_sentences(*report_, site))
    add_wrapped(lines, "    ", sentence, Style::quiet, size);
  const Writer add_line = [&](std::string_view text) {
    lines.push_back({{{std::string(text.substr(0, text.size() - 1))}}});
  };
  TextPage(*report_, {}, add_line).stack("    ", site.stack, blamed_frame(*report_, site));
}

std::vector<Line> ReportBrowser::lay_out(const ScreenSize& size, std::string_view status) {
  std::vector<Line> screen = header(size);
  constexpr std::size_t footer_rows = 2;
  const std::size_t room =
      std::max(size.rows, screen.size() + footer_rows + 1) - screen.size() - footer_rows;
  std::vector<Line> body;
  for (std::size_t index = 0;
       index < rows_.size() && (index <= selected_ || body.size() < first_line_ + room); ++index) {
    const std::size_t start = body.size();
    add_row(rows_[index], size, body);
    if (index == selected_)
      first_line_ = std::min(start, std::max(first_line_, std::max(body.size(), room) - room));
  }
  body.resize(first_line_ + room);
  std::move(body.end() - static_cast<std::ptrdiff_t>(room), body.end(), std::back_inserter(screen));

  constexpr std::array orders = {"worst", "rate", "live", "allocated"};
  screen.push_back({{{std::string(status), Style::strong}}});
  Line& keys = screen.emplace_back();
  const auto add_key = [&](const char* key, const std::string& meaning) {
    keys.spans.push_back({key, Style::strong});
    keys.spans.push_back({fmt::format(" {}  ", meaning), Style::quiet});
  };
  add_key("q", "quit");
  add_key(size.has_unicode ? "↑↓" : "up/down", "select");
  add_key(size.has_unicode ? "→←" : "right/left", "stack");
  add_key("s", "scan");
  add_key("w", "save");
  add_key("o", fmt::format("sort: {}", orders.at(raw(order_))));
  return screen;
}

}  // namespace heapspy
