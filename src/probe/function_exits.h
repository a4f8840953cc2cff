#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "probe/code_patching.h"
#include "symbols/module.h"
#include "unwind/unwind_tables.h"

namespace heapspy {

// Where a function's code leads, as read from its module's file.
struct FunctionExits {
  struct Exit {
    std::optional<Address> target;  // Or else:
    std::string_view import;        // The name that the loader resolves.
    bool is_call = false;
  };

  // Its own, and those of the functions that it jumps to.
  std::vector<Exit> exits;
  // The functions that it jumps to, that those jump to, and so on. They need no symbols.
  std::vector<AddressRange> continuations;
};

class ExitFinder {
 public:
  // A jump to an address that `is_known` is an exit, and is not followed.
  ExitFinder(const Module& module, std::function<bool(Address)> is_known)
      : module_(module), is_known_(std::move(is_known)) {}

  FunctionExits exits_of(AddressRange function);

 private:
  std::vector<Branch> branches_of(AddressRange code) const;
  FunctionExits::Exit resolve(Branch branch) const;
  AddressRange function_starting_at(Address entry);

  const Module& module_;
  std::function<bool(Address)> is_known_;
  std::optional<UnwindTables> tables_;
};

}  // namespace heapspy
