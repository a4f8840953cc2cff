#include "out_of_memory.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "base/text.h"
#include "presenter.h"

namespace heapspy {

BlameForMemory::BlameForMemory(const std::string& path)
    : outer_(current),
      message_(fmt::format("heapspy: ran out of memory while working on {}\n",
                           path == "-" ? "standard input" : "'" + printable(path) + "'")),
      previous_(std::set_new_handler(give_up)) {
  current = this;
}

BlameForMemory::~BlameForMemory() {
  std::set_new_handler(previous_);
  current = outer_;
}

void BlameForMemory::give_up() {
  static_cast<void>(std::fputs(current->message_.c_str(), stderr));
  _exit(raw(ExitStatus::usage));
}

}  // namespace heapspy
