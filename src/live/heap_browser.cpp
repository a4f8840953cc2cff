#include "live/heap_browser.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "control/signals.h"
#include "live/terminal.h"
#include "report/holder_phrases.h"
#include "report/phrases.h"

namespace heapspy {
namespace {

// With dots in place of what does not fit.
std::string cut_to(const std::string& text, std::size_t columns) {
  return text.size() <= columns ? text : columns > 3 ? shortened(text, columns - 3) : "";
}

// At a space where one is near the end of the line. A path or a type may have none.
void add_broken(std::vector<Line>& lines, const std::string& text, Style style, std::size_t columns,
                std::size_t most_lines) {
  std::string rest = printable(text);
  for (std::size_t count = 1; count < most_lines && rest.size() > columns; ++count) {
    std::size_t end = rest.rfind(' ', columns);
    if (end == std::string::npos || end <= columns * 2 / 3) end = columns;
    while (end > 1 && (rest[end] & 0xc0) == 0x80) --end;
    lines.push_back({{{rest.substr(0, end), style}}});
    rest = std::string(trim(rest.substr(end)));
  }
  lines.push_back({{{cut_to(rest, columns), style}}});
}

// The end of a path says more than its middle.
std::string without_middle(const std::string& text, std::size_t width) {
  if (text.size() <= width || width < 12) return text;
  std::size_t tail = text.size() - (width - 3) * 2 / 3;
  while (tail < text.size() && (text[tail] & 0xc0) == 0x80) ++tail;
  return shortened(text, (width - 3) / 3) + text.substr(tail);
}

// The columns of one list on one screen.
class RowLayout {
 public:
  RowLayout(const HeapList& list, const ScreenSize& size) : list_(list), size_(size) {
    for (const HeapRow& row : list.rows) {
      largest_ = std::max(largest_, row.bytes);
      has_blocks_ = has_blocks_ || (row.blocks > 0 && size.columns >= 60);
      name_width_ = std::max(name_width_, printable(row.name).size());
    }
    name_room_ = size.columns - std::min(size.columns, figures("", "", "", "").size());
    name_width_ = std::min(name_width_, name_room_ * 3 / 5);
  }

  Line heading() const {
    const std::string names = list_.whole_bytes > 0 ? figures("SIZE", "", "", "BLOCKS")
                                                    : fmt::format(" {:<9} ", "POINTER");
    return {
        {{fmt::format("{:<{}}", names + (list_.whole_bytes > 0 ? "NAME" : "PATH"), size_.columns),
          Style::heading}}};
  }

  Line line(const HeapRow& row) const {
    const std::string lead =
        list_.whole_bytes == 0
            ? fmt::format(" {:<9} ", row.mark)
            : figures(format_bytes(row.bytes), share_of(row.bytes, list_.whole_bytes),
                      bar(row.bytes), count_text(row.blocks));
    const std::size_t room =
        list_.whole_bytes > 0 ? name_room_ : size_.columns - std::min(size_.columns, lead.size());
    const std::string name =
        fmt::format("{:<{}}  ", without_middle(printable(row.name), room), name_width_);
    return {{{lead},
             {name},
             {cut_to(printable(row.detail), room - std::min(room, name.size())), Style::quiet}}};
  }

 private:
  static constexpr std::size_t bar_width = 8;

  static std::string count_text(std::uint64_t count) {
    const std::string text = format_count(count, "block");
    return count > 0 ? text.substr(0, text.rfind(' ')) : "";
  }

  std::string bar(std::uint64_t bytes) const {
    std::string text;
    for (std::size_t step = 0; step < bar_width; ++step) {
      if (bytes * 2 * bar_width > (2 * step + 1) * largest_) text += size_.has_unicode ? "■" : "#";
    }
    return text;
  }

  std::string figures(std::string_view bytes, std::string_view share, std::string_view graph,
                      std::string_view blocks) const {
    return fmt::format("{:>9} {:>4} {}{} ", bytes, share,
                       size_.columns >= 72 ? fmt::format("{:<{}} ", graph, bar_width) : "",
                       has_blocks_ ? fmt::format("{:>10} ", blocks) : "");
  }

  const HeapList& list_;
  const ScreenSize& size_;
  std::uint64_t largest_ = 0;
  bool has_blocks_ = false;
  std::size_t name_width_ = 0;
  std::size_t name_room_ = 0;
};

}  // namespace

HeapBrowser::HeapBrowser(const HeapInspector& inspector, const Report& report,
                         const HeapQuestions& questions)
    : pages_(inspector, report) {
  open(BranchId::whole_heap);
  try {
    if (questions.holder) open(inspector.find(*questions.holder).front());
  } catch (const NotInHeap& miss) {
    error_ = miss.what();
  }
  if (questions.type) open(TypeLink{*questions.type});
  if (questions.address) open(BlockLink{*questions.address});
}

void HeapBrowser::open(const HeapLink& link) {
  try {
    visits_.push_back({pages_.page_at(link)});
    sort();
  } catch (const NotInHeap& miss) {
    error_ = miss.what();
  }
}

void HeapBrowser::sort() {
  Visit& visit = visits_.back();
  visit.selected = visit.first_row = 0;
  if (visit.shown().whole_bytes == 0) return;
  std::ranges::stable_sort(visit.shown().rows, [this](const HeapRow& one, const HeapRow& other) {
    if (order_ == Order::name) return one.name < other.name;
    if (order_ == Order::blocks && one.blocks != other.blocks) return one.blocks > other.blocks;
    return one.bytes > other.bytes;
  });
}

void HeapBrowser::press(Key key) {
  if (key != Key::other) error_.clear();
  Visit& visit = visits_.back();
  const std::vector<HeapRow>& rows = visit.shown().rows;
  const std::size_t last = std::max<std::size_t>(rows.size(), 1) - 1;
  const std::size_t step = key == Key::up || key == Key::down ? 1 : room_;
  switch (key) {
    case Key::up:
    case Key::page_up:
      visit.selected -= std::min(visit.selected, step);
      break;
    case Key::down:
    case Key::page_down:
      visit.selected = std::min(visit.selected + step, last);
      break;
    case Key::first:
    case Key::last:
      visit.selected = key == Key::first ? 0 : last;
      break;
    case Key::open:
    case Key::toggle:
      if (!rows.empty() && !std::holds_alternative<std::monostate>(rows[visit.selected].link))
        open(rows[visit.selected].link);
      break;
    case Key::close:
      if (visits_.size() > 1) visits_.pop_back();
      break;
    case Key::next_list:
      visit.list = (visit.list + 1) % visit.page.lists.size();
      sort();
      break;
    case Key::sort:
    case Key::scan:  // There is no further scan, and in ncdu this key sorts.
      order_ = order_ == Order::name ? Order::size : static_cast<Order>(raw(order_) + 1);
      sort();
      break;
    default:
      break;
  }
}

Line HeapBrowser::tabs() const {
  const Visit& visit = visits_.back();
  Line line;
  for (const HeapList& list : visit.page.lists) {
    if (list.rows.empty()) continue;
    const bool is_shown = &list == &visit.page.lists[visit.list];
    line.spans.push_back({fmt::format(fmt::runtime(is_shown ? "[{}] " : " {}  "), list.name),
                          is_shown ? Style::strong : Style::quiet});
  }
  if (const std::size_t rows = visit.page.lists[visit.list].rows.size(); rows > room_)
    line.spans.push_back({fmt::format("  {} of {}", visit.selected + 1, rows), Style::quiet});
  return line;
}

Line HeapBrowser::keys(const ScreenSize& size) const {
  constexpr std::array orders = {"size", "blocks", "name"};
  Line line;
  line.add_key("q", "quit");
  line.add_key(size.has_unicode ? "↑↓" : "up/down", "select");
  line.add_key(size.has_unicode ? "→" : "right", "open");
  line.add_key(size.has_unicode ? "←" : "left", "back");
  line.add_key("tab", "next list");
  line.add_key("o", fmt::format("sort: {}", orders.at(raw(order_))));
  return line;
}

std::vector<Line> HeapBrowser::lay_out(const ScreenSize& size) {
  Visit& visit = visits_.back();
  const std::vector<HeapRow>& rows = visit.shown().rows;
  const std::size_t columns = std::max<std::size_t>(size.columns, 1);
  std::vector<Line> screen;
  for (const std::string& text : visit.page.heading)
    add_broken(screen, text, screen.empty() ? Style::strong : Style::plain, columns, 2);
  screen.resize(std::min(screen.size(), std::max<std::size_t>(size.rows / 4, 1)));

  // The selected row in full, for where its columns have cut it.
  std::vector<Line> footer;
  const std::size_t footer_rows = size.rows < 12 ? 1 : error_.empty() ? 2 : 4;
  if (!error_.empty()) {
    add_broken(footer, error_, Style::lost, columns, footer_rows);
  } else if (!rows.empty()) {
    const HeapRow& row = rows[visit.selected];
    add_broken(
        footer,
        fmt::format("{}{}  {}", row.remark.empty() ? "" : row.remark + "  ", row.name, row.detail),
        Style::plain, columns, footer_rows);
  }
  footer.resize(footer_rows);
  footer.push_back(keys(size));

  const bool has_gap = size.rows >= 12;
  if (has_gap) screen.emplace_back();
  const std::size_t used = screen.size() + 2 + footer.size() + (has_gap ? 1 : 0);
  room_ = std::max(size.rows, used + 1) - used;
  visit.first_row =
      std::clamp(visit.first_row, std::max(visit.selected + 1, room_) - room_, visit.selected);
  visit.first_row = std::min(visit.first_row, std::max(rows.size(), room_) - room_);
  const RowLayout layout(visit.shown(), size);
  screen.push_back(tabs());
  screen.push_back(rows.empty() ? Line() : layout.heading());
  for (std::size_t index = visit.first_row; index < visit.first_row + room_; ++index) {
    screen.push_back(index < rows.size() ? layout.line(rows[index]) : Line());
    screen.back().is_selected = index == visit.selected && !rows.empty();
  }
  if (has_gap) screen.emplace_back();
  std::ranges::move(footer, std::back_inserter(screen));
  return screen;
}

void require_terminal_to_browse() {
  if (Terminal::take()) return;
  throw UsageError(
      "--browse needs a terminal for its input and output; without one, use --holder, --type or "
      "--why");
}

void browse_heap(const HeapInspector& inspector, const Report& report,
                 const HeapQuestions& questions) {
  constexpr Seconds signal_period{0.1};
  HeapBrowser browser(inspector, report, questions);
  std::unique_ptr<Terminal> terminal;
  for (bool is_stale = true; !finish_is_requested();) {
    if (!terminal) {
      terminal = Terminal::take();
      is_stale = true;
    }
    // In the background, it waits for `fg` as any program does that wants the terminal.
    if (take_suspend_request() || (!terminal && Terminal::is_anothers())) {
      terminal.reset();
      suspend_self();
      continue;
    }
    if (!terminal) return;
    if (const auto key = Terminal::read_key()) {
      if (*key == Key::quit) return;
      browser.press(*key);
      is_stale = true;
      continue;
    }
    if (is_stale) is_stale = !terminal->draw(browser.lay_out(Terminal::size()));
    if (!Terminal::await_key(signal_period)) return;
  }
}

}  // namespace heapspy
