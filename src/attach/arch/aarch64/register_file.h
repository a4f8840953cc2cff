#pragma once

#include <elf.h>
#include <sys/user.h>

#include <optional>
#include <span>
#include <string_view>

#include "attach/system_calls.h"
#include "attach/trace_request.h"
#include "isa_arch/assembler.h"

namespace heapspy {

inline constexpr std::string_view architecture_name = "aarch64";
inline constexpr int native_machine = EM_AARCH64;
inline constexpr int native_elf_class = ELFCLASS64;
inline constexpr int vector_register_set = NT_FPREGSET;
inline constexpr std::optional<int> set_lost_in_calls = NT_ARM_SVE;

class RegisterFile {
 public:
  user_regs_struct regs{};
  bool cancels_call = false;  // When it is stored.

  bool store(Tid tid) const;

  Address pc() const { return Address(regs.pc); }
  Address sp() const { return Address(regs.sp); }
  Address thread_pointer() const { return Address(thread_pointer_); }
  void set_pc(Address pc);
  Registers general() const;
  long call_result() const { return static_cast<long>(regs.regs[0]); }
  // For a thread that is stopped at the entry of a call.
  static void replace_call(Tid tid, long call);

 protected:
  bool load(Tid tid);
  long number_register() const { return static_cast<long>(regs.regs[8]); }
  void set_call_result(long result) { regs.regs[0] = result; }
  static std::uint64_t call_length() { return a64::instruction_size; }
  static bool is_call_instruction(MachineWord code) {
    return static_cast<a64::Instruction>(code) == a64::system_call;
  }
  // Of a call that has returned. Empty if a handler has run since, which makes its result right.
  std::optional<std::uint64_t> last_first_argument(Tid tid) const;
  // Whether the call can return EINTR with that first argument, which may be a stale one.
  bool could_have_failed_with(Tid tid, std::uint64_t argument) const;
  void set_call(const SystemCall& call, Address sp);

 private:
  bool has_just_left_handler(Tid tid) const;

  std::uint64_t thread_pointer_ = 0;
};

// If `words` start with a signal frame, the stack pointer that the signal interrupted.
std::optional<Address> interrupted_sp(std::span<const std::uint64_t> words);

}  // namespace heapspy
