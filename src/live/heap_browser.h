#pragma once

#include <vector>

#include "live/heap_pages.h"
#include "live/screen.h"

namespace heapspy {

// A scanned heap as a screen of lines: a stack of pages, of which the user sees the last.
class HeapBrowser {
 public:
  // It starts at what the questions name.
  HeapBrowser(const HeapInspector& inspector, const Report& report, const HeapQuestions& questions);

  void press(Key key);
  std::vector<Line> lay_out(const ScreenSize& size);

 private:
  enum class Order : std::uint8_t { size, blocks, name };

  struct Visit {
    HeapPage page;
    std::size_t list = 0;
    std::size_t selected = 0;
    std::size_t first_row = 0;

    HeapList& shown() { return page.lists.at(list); }
  };

  void open(const HeapLink& link);
  void sort();
  Line tabs() const;
  Line keys(const ScreenSize& size) const;

  const HeapPages pages_;
  std::vector<Visit> visits_;
  Order order_ = Order::size;
  std::size_t room_ = 1;  // For rows, on the last screen.
  std::string error_;
};

// Throws a UsageError unless there is a terminal for browse_heap.
void require_terminal_to_browse();
// Has the terminal until the user quits, or a signal asks heapspy to finish.
void browse_heap(const HeapInspector& inspector, const Report& report,
                 const HeapQuestions& questions);

}  // namespace heapspy
