#include "live/terminal.h"

#include <langinfo.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include "base/ids.h"
#include "base/text.h"
#include "control/signals.h"

// Or it would define erase, move and timeout.
#define NCURSES_NOMACROS
#include <curses.h>
#include <fmt/format.h>

#include <array>
#include <clocale>
#include <cstdlib>
#include <cwchar>
#include <map>
#include <string>
#include <string_view>

namespace heapspy {
namespace {

termios saved_modes;
std::string leaving_codes;

void restore_after_crash() {
  [[maybe_unused]] const ssize_t written =
      write(STDOUT_FILENO, leaving_codes.data(), leaving_codes.size());
  tcsetattr(STDIN_FILENO, TCSANOW, &saved_modes);
}

std::string_view capability(const char* name) {
  const char* const codes = tigetstr(name);
  return codes != nullptr && reinterpret_cast<std::intptr_t>(codes) != -1 ? codes : "";
}

// Cut to the columns that are left, which it then reduces.
std::wstring fitted(const std::string& text, int& columns) {
  std::wstring wide;
  std::mbstate_t state{};
  for (std::string_view rest = text; !rest.empty();) {
    wchar_t letter = 0;
    std::size_t length = std::mbrtowc(&letter, rest.data(), rest.size(), &state);
    if (length == 0 || length > rest.size() || wcwidth(letter) < 0) {
      letter = '?';
      length = 1;
      state = {};
    }
    if (wcwidth(letter) > columns) break;
    columns -= wcwidth(letter);
    wide += letter;
    rest.remove_prefix(length);
  }
  return wide;
}

}  // namespace

std::unique_ptr<Terminal> Terminal::take() {
  if (isatty(STDOUT_FILENO) == 0 || isatty(STDERR_FILENO) == 0 ||
      tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &saved_modes) != 0)
    return nullptr;
  static const bool is_usable = [] {
    static_cast<void>(std::setlocale(LC_CTYPE, ""));
    // With these set, ncurses would never follow the window's size, whatever use_env says.
    unsetenv("LINES");
    unsetenv("COLUMNS");
    SCREEN* const screen =
        std::getenv("TERM") != nullptr ? newterm(nullptr, stdout, stdin) : nullptr;
    if (screen != nullptr && capability("cup").empty()) endwin();
    return screen != nullptr && !capability("cup").empty();
  }();
  return std::unique_ptr<Terminal>(is_usable ? new Terminal : nullptr);
}

bool Terminal::is_anothers() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

Terminal::Terminal() {
  leaving_codes = fmt::format("{}{}{}{}", capability("sgr0"), capability("rmkx"),
                              capability("cnorm"), capability("rmcup"));
  on_crash(CrashDuty::terminal, restore_after_crash);
  clearok(curscr, TRUE);
  wrefresh(stdscr);
  cbreak();
  noecho();
  nodelay(stdscr, TRUE);
  keypad(stdscr, TRUE);
  set_escdelay(10);
  curs_set(0);
  const char* const no_colour = std::getenv("NO_COLOR");
  has_colour_ = (no_colour == nullptr || *no_colour == '\0') && has_colors() &&
                start_color() == OK && use_default_colors() == OK;
  if (!has_colour_) return;
  init_pair(raw(Style::lost), COLOR_RED, -1);
  init_pair(raw(Style::growing), COLOR_YELLOW, -1);
  init_pair(raw(Style::steady), COLOR_GREEN, -1);
}

Terminal::~Terminal() {
  endwin();
  on_crash(CrashDuty::terminal, nullptr);
}

ScreenSize Terminal::size() {
  return {static_cast<std::size_t>(LINES), static_cast<std::size_t>(COLS),
          std::string_view(nl_langinfo(CODESET)) == "UTF-8"};
}

std::optional<Key> Terminal::read_key() {
  using enum Key;
  static const std::map<int, Key> keys = {{KEY_UP, up},         {'k', up},
                                          {KEY_DOWN, down},     {'j', down},
                                          {KEY_PPAGE, page_up}, {KEY_NPAGE, page_down},
                                          {KEY_RIGHT, open},    {'l', open},
                                          {KEY_LEFT, close},    {'h', close},
                                          {'\n', toggle},       {' ', toggle},
                                          {KEY_HOME, first},    {KEY_END, last},
                                          {'\t', next_list},    {KEY_BACKSPACE, close},
                                          {'o', sort},          {'s', scan},
                                          {'w', save},          {'q', quit}};
  const int code = wgetch(stdscr);
  if (code == ERR) return std::nullopt;
  return keys.contains(code) ? keys.at(code) : other;
}

bool Terminal::await_key(Seconds patience) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, static_cast<int>(1000 * patience.count())) != 1 || input.revents == POLLIN;
}

bool Terminal::draw(std::span<const Line> lines) const {
  pollfd output{.fd = STDOUT_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) != 1 || output.revents != POLLOUT) return false;
  // In the order of the styles.
  constexpr std::array<attr_t, 7> attributes = {A_NORMAL, A_DIM,    A_BOLD,     A_BOLD,
                                                A_BOLD,   A_NORMAL, A_UNDERLINE};
  werase(stdscr);
  int row = 0;
  for (const Line& line : lines) {
    int columns = COLS;
    if (wmove(stdscr, row++, 0) == ERR) break;
    for (const Span& span : line.spans) {
      const bool is_coloured = has_colour_ && span.style >= Style::lost &&
                               span.style <= Style::steady && !line.is_selected;
      wattr_set(stdscr, line.is_selected ? A_REVERSE : attributes.at(raw(span.style)),
                is_coloured ? raw(span.style) : 0, nullptr);
      waddwstr(stdscr, fitted(printable(span.text), columns).c_str());
    }
    if (line.is_selected) waddstr(stdscr, std::string(columns, ' ').c_str());
  }
  wrefresh(stdscr);
  return true;
}

}  // namespace heapspy
