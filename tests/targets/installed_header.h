#pragma once

// A header-only library. The directive below makes its lines look installed.

#include <array>
#include <cstring>

#line 1 "/usr/include/notebook/pages.h"
namespace notebook {

struct Pages {
  struct Page {
    Page* previous;
    std::array<char, 256> text;
  };

  template <int Layers>
  [[gnu::noipa]] Page* write(const char* text) {
    if constexpr (Layers > 0) {
      return write<Layers - 1>(text) != nullptr ? last : nullptr;
    } else {
      last = new Page{last, {}};
      std::strncpy(last->text.data(), text, last->text.size() - 1);
      return last;
    }
  }

  Page* last = nullptr;
};

}  // namespace notebook
