#include "probe/function_exits.h"

#include <algorithm>

namespace heapspy {

std::vector<Branch> ExitFinder::branches_of(AddressRange code) const {
  constexpr std::uint64_t longest_function = 64 << 10;
  const ByteView bytes = module_.image->constant_bytes_at(module_.file_address(code.start));
  return branches_in(
      bytes.first(std::min({std::uint64_t{bytes.size()}, code.size(), longest_function})),
      code.start);
}

// An entry of the procedure linkage table starts with a jump through the import's pointer.
FunctionExits::Exit ExitFinder::resolve(Branch branch) const {
  constexpr std::uint64_t longest_entry = 24;
  const bool is_call = branch.is_call;
  for (const char* const name : {".plt", ".plt.sec", ".plt.got"}) {
    const auto table = module_.image->section(name);
    if (branch.is_indirect || !table ||
        module_.file_address(branch.target) - table->address >= table->bytes().size()) {
      continue;
    }
    const std::vector<Branch> entry = branches_of({branch.target, branch.target + longest_entry});
    if (!entry.empty()) branch = entry.front();
  }
  if (!branch.is_indirect) return {.target = branch.target, .is_call = is_call};
  return {.import = module_.image->import_at(module_.file_address(branch.target)),
          .is_call = is_call};
}

AddressRange ExitFinder::function_starting_at(Address entry) {
  if (!tables_) tables_.emplace(module_);
  const AddressRange function = tables_->function_at(entry);
  return function.start == entry ? function : AddressRange{};
}

FunctionExits ExitFinder::exits_of(AddressRange function) {
  constexpr std::size_t most_continuations = 16;
  FunctionExits found;
  std::size_t first_hand = 0;
  for (std::size_t next = 0; next <= found.continuations.size(); ++next) {
    const AddressRange code = next == 0 ? function : found.continuations[next - 1];
    for (const Branch& branch : branches_of(code)) {
      if (code.contains(branch.target) || function.contains(branch.target)) continue;
      const FunctionExits::Exit exit = resolve(branch);
      // Further on lie such things as the retry after a failure, which says nothing of the rule.
      if (next <= first_hand) found.exits.push_back(exit);
      if (exit.is_call || !exit.target || is_known_(*exit.target)) continue;
      const AddressRange rest = function_starting_at(*exit.target);
      if (rest.size() != 0 && found.continuations.size() < most_continuations &&
          std::ranges::find(found.continuations, rest) == found.continuations.end()) {
        found.continuations.push_back(rest);
      }
    }
    if (next == 0) first_hand = found.continuations.size();
  }
  return found;
}

}  // namespace heapspy
