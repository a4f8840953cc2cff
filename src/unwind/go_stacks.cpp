#include "unwind/go_stacks.h"

#include <algorithm>
#include <array>

namespace heapspy {

std::optional<Rule> go_rule_at(const GoTable& table, std::uint64_t file_address) {
  const auto function = table.function_at(file_address);
  if (!function || frame_record != FrameRecord::at_end_of_frame) return std::nullopt;
  // Under the last two, the frame pointer may be left over from a goroutine that has moved on.
  constexpr std::array<std::string_view, 5> first_functions = {
      "runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.mcall", "runtime.morestack"};
  const bool is_first = std::ranges::find(first_functions, function->name) != first_functions.end();
  return Rule{.kind = is_first ? Rule::Kind::outermost : Rule::Kind::chained};
}

std::optional<StackSwitch> find_go_stack_switch(const Module& module) {
  const auto table = module.image ? GoTable::open(*module.image) : std::nullopt;
  if (!table) return std::nullopt;
  // On the thread's stack, it aligns that and saves the goroutine: and rsp, -16; mov [rsp+N], rdi.
  // The call follows within a few instructions. Only N differs between releases.
  constexpr std::array<std::uint8_t, 8> saves_goroutine = {0x48, 0x83, 0xe4, 0xf0,
                                                           0x48, 0x89, 0x7c, 0x24};
  constexpr std::uint32_t up_to_call = 40;
  constexpr std::size_t longest_search = 256;
  for (const GoTable::Function& function : table->functions_named("runtime.asmcgocall")) {
    const ByteView rest = module.image->constant_bytes_at(function.start);
    const ByteView code = rest.first(std::min(rest.size(), longest_search));
    const auto found = std::ranges::search(code, saves_goroutine);
    if (found.end() == code.end()) continue;
    return StackSwitch{
        .code_start = module.at(function.start + (found.begin() - code.begin())).value(),
        .code_size = up_to_call,
        .owner_word = static_cast<std::uint8_t>(1 + *found.end() / 8),
        .pointer_word = 7,  // g.sched.sp
        .top_word = 1};     // g.stack.hi
  }
  return std::nullopt;
}

}  // namespace heapspy
