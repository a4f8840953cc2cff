#include "unwind_arch/stepper.h"

#include <libunwind-ptrace.h>

#include <algorithm>
#include <new>

// Exported for this purpose, though no header declares it.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace heapspy {
namespace {

// libunwind reads the index through the memory accessor, at an address that nothing can have.
constexpr unw_word_t index_address = 1ULL << 63;

// The accessors' own argument belongs to libunwind-ptrace, so the step in progress is kept here.
struct Step {
  const FrameState& frame;
  StackMemory& stack;
  const UnwindTables& tables;
  bool searching = false;
  int reads_left = 100'000;  // A DWARF expression can loop.
};
thread_local Step* current = nullptr;

bool load_word(ByteView bytes, unw_word_t* value) {
  *value = 0;
  std::ranges::copy(bytes.first(std::min(bytes.size(), sizeof *value)),
                    reinterpret_cast<std::uint8_t*>(value));
  return !bytes.empty();
}

int access_memory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* value, int write,
                  void* /*context*/) {
  if (write != 0 || --current->reads_left < 0) return -UNW_EINVAL;
  const ByteView index = current->tables.index();
  const Module& module = current->tables.module();
  const bool found =
      address - index_address < index.size()
          ? load_word(index.subspan(address - index_address), value)
          : load_word(module.image->constant_bytes_at(module.file_address(Address(address))),
                      value) ||
                // The search also reads the address of a personality routine, which we never use.
                current->searching || current->stack.read(Address(address), *value);
  return found ? 0 : -UNW_EINVAL;
}

int access_register(unw_addr_space_t /*space*/, unw_regnum_t number, unw_word_t* value, int write,
                    void* /*context*/) {
  if (write != 0 || number < 0 || number >= Registers::count || !current->frame.known[number]) {
    return -UNW_EBADREG;
  }
  *value = current->frame.registers.values[number];
  return 0;
}

int find_procedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t* procedure,
                   int need_unwind_info, void* context) {
  const UnwindTables& tables = current->tables;
  unw_dyn_info_t table{};
  table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  table.start_ip = pc;
  table.end_ip = pc + 1;
  table.u.rti.segbase = tables.index_base().value();
  table.u.rti.table_data = index_address;
  table.u.rti.table_len = tables.index().size() / sizeof(unw_word_t);
  current->searching = true;
  const int result =
      UNW_OBJ(dwarf_search_unwind_table)(space, pc, &table, procedure, need_unwind_info, context);
  current->searching = false;
  // Told that there is no information, libunwind would guess.
  return result == -UNW_ENOINFO ? -UNW_EINVAL : result;
}

unw_addr_space_t create_space() {
  unw_accessors_t accessors = _UPT_accessors;
  accessors.access_mem = access_memory;
  accessors.access_reg = access_register;
  accessors.find_proc_info = find_procedure;
  return unw_create_addr_space(&accessors, 0);
}

StepOutcome take_step(unw_cursor_t& cursor, FrameState& next) {
  using enum StepOutcome;
  const int result = unw_step(&cursor);
  if (result <= 0) return result == 0 ? outermost : failed;
  for (int number = 0; number < Registers::count; ++number) {
    next.known[number] = unw_get_reg(&cursor, number, &next.registers.values[number]) == 0;
  }
  // This speaks of the frame that was just left.
  if (unw_is_signal_frame(&cursor) > 0) return interrupted_code;
  --next.registers.values[Registers::program_counter];
  return caller;
}

}  // namespace

Stepper::Stepper(Pid pid)
    : space_(create_space(), unw_destroy_addr_space),
      ptrace_context_(_UPT_create(raw(pid)), _UPT_destroy) {
  if (!space_ || !ptrace_context_) throw std::bad_alloc();
  unw_set_caching_policy(space_.get(), UNW_CACHE_GLOBAL);
}

StepOutcome Stepper::step(FrameState& frame, StackMemory& stack, const UnwindTables& tables) {
  Step step{frame, stack, tables};
  current = &step;
  unw_cursor_t cursor;
  FrameState caller;
  const StepOutcome outcome = unw_init_remote(&cursor, space_.get(), ptrace_context_.get()) == 0
                                  ? take_step(cursor, caller)
                                  : StepOutcome::failed;
  current = nullptr;
  if (outcome == StepOutcome::caller || outcome == StepOutcome::interrupted_code) frame = caller;
  return outcome;
}

void Stepper::forget_all() {
  unw_flush_cache(space_.get(), 0, 0);
}

}  // namespace heapspy
