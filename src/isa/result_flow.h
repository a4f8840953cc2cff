#pragma once

#include <functional>
#include <set>
#include <vector>

#include "isa/effect.h"

namespace heapspy {

// Where a call's result goes in the code after the call, if it is not null.
struct ResultFlow {
  struct Point {
    Address address;
    std::set<WordPlace> holders;  // Before the instruction there is run.
    bool is_on_every_path = false;
  };

  std::vector<Point> points;  // The nearest first.
  bool is_returned = false;
  // It goes where it cannot be followed, or is returned if a function gives it back as memset does.
  bool may_be_returned = false;
};

// `code_at` gives the bytes from an address on.
ResultFlow follow_result(Address return_address, const std::function<ByteView(Address)>& code_at);

}  // namespace heapspy
