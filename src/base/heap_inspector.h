#pragma once

#include "base/error.h"
#include "base/inspection.h"

namespace heapspy {

// What the user wants to know beyond the report.
struct HeapQuestions {
  std::optional<std::string> holder;
  std::optional<std::string> type;
  std::optional<Address> address;
  bool browses = false;  // Those three then say where the browser starts.

  bool is_any_asked() const { return holder || type || address || browses; }
};

// A question names something that the heap does not have.
class NotInHeap : public UsageError {
 public:
  using UsageError::UsageError;
};

// Answers questions about a heap that has been scanned. Each list has its largest items first.
class HeapInspector {
 public:
  virtual ~HeapInspector() = default;

  // Those that a report lists.
  virtual std::vector<HolderPart> holders() const = 0;
  // BranchId::whole_heap has the variables for its parts.
  virtual Holder open(BranchId branch) const = 0;

  // These three throw NotInHeap. Variables of one name have one path.
  virtual std::vector<BranchId> find(std::string_view path) const = 0;
  virtual InspectedType inspect_type(std::string_view name) const = 0;
  virtual InspectedBlock inspect_block(Address address) const = 0;
};

// "0x55d0c0a0", "55d0c0a0", or a decimal number such as Python's id() gives.
std::optional<Address> parse_address(std::string_view text);

}  // namespace heapspy
