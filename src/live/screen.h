#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace heapspy {

enum class Style : std::uint8_t { plain, quiet, strong, lost, growing, steady, heading };

struct Span {
  std::string text;
  Style style = Style::plain;
};

struct Line {
  std::vector<Span> spans;
  bool is_selected = false;

  // For the line at the bottom that lists the keys.
  void add_key(const char* key, const std::string& meaning) {
    spans.push_back({key, Style::strong});
    spans.push_back({" " + meaning + "  ", Style::quiet});
  }
};

struct ScreenSize {
  std::size_t rows = 24;
  std::size_t columns = 80;
  bool has_unicode = false;
};

enum class Key : std::uint8_t {
  up,
  down,
  page_up,
  page_down,
  open,
  close,
  toggle,
  first,
  last,
  next_list,
  sort,
  scan,
  save,
  quit,
  other
};

}  // namespace heapspy
