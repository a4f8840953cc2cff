#pragma once

#include <string>
#include <variant>
#include <vector>

#include "base/heap_inspector.h"
#include "report/report.h"

namespace heapspy {

// What the heap's browser shows, whatever the size of the terminal.

// Where a row leads: to a holder, a type, a block, or nowhere.
struct TypeLink {
  std::string name;
};
struct BlockLink {
  Address address;
  std::optional<std::string> key;
};
using HeapLink = std::variant<std::monostate, BranchId, TypeLink, BlockLink>;

struct HeapRow {
  std::string name;
  std::string detail;
  std::string remark;  // Shown only while the row is selected.
  std::uint64_t bytes = 0;
  std::uint64_t blocks = 0;  // 0 for an element.
  std::string_view mark;     // In place of those figures, for a pointer.
  HeapLink link;
};

struct HeapList {
  std::string_view name;
  std::vector<HeapRow> rows;
  std::uint64_t whole_bytes = 0;  // What its rows have a share of. 0 if they are a path's steps.
};

struct HeapPage {
  std::vector<std::string> heading;
  std::vector<HeapList> lists;  // At least one.
};

class HeapPages {
 public:
  HeapPages(const HeapInspector& inspector, const Report& report)
      : inspector_(inspector), report_(report) {}

  // Throws NotInHeap.
  HeapPage page_at(const HeapLink& link) const;

 private:
  HeapPage whole_heap() const;
  HeapPage holder(BranchId branch) const;
  HeapPage type(const TypeLink& link) const;
  HeapPage block(const BlockLink& link) const;

  const HeapInspector& inspector_;
  const Report& report_;
  const Report::Scan scan_ = report_.processes.front().scan.value_or(Report::Scan());
};

}  // namespace heapspy
