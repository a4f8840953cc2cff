#pragma once

#include <elf.h>

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "attach/system_calls.h"
#include "attach/trace_request.h"
#include "base_arch/registers.h"

namespace heapspy {

inline constexpr std::string_view architecture_name = "32-bit ARM";
inline constexpr int native_machine = EM_ARM;
inline constexpr int native_elf_class = ELFCLASS32;
inline constexpr int vector_register_set = NT_ARM_VFP;
inline constexpr std::optional<int> set_lost_in_calls;

class RegisterFile {
 public:
  bool store(Tid tid) const { return write_register_set(tid, NT_PRSTATUS, regs_); }

  // Like any pointer to code, it says which instruction set is meant.
  Address pc() const { return Address(regs_.general[Registers::program_counter]) + thumb(); }
  void set_pc(Address pc);
  Address sp() const { return Address(regs_.general[Registers::stack_pointer]); }
  Address thread_pointer() const { return Address(thread_pointer_); }
  Registers general() const;
  long call_result() const { return static_cast<long>(regs_.general[Registers::r0]); }
  // For a thread that is stopped at the entry of a call.
  static void replace_call(Tid tid, long call);

 protected:
  bool load(Tid tid);
  long number_register() const { return static_cast<long>(regs_.general[Registers::r7]); }
  void set_call_result(long result) { regs_.general[Registers::r0] = result; }
  std::uint64_t call_length() const { return thumb() != 0 ? 2 : 4; }
  bool is_call_instruction(MachineWord code) const {
    return thumb() != 0 ? (code & 0xffff) == 0xdf00 : code == 0xef000000;
  }
  // Of a call that has returned. Empty if a handler has run since, which makes its result right.
  std::optional<std::uint64_t> last_first_argument(Tid tid) const;
  static bool could_have_failed_with(Tid /*tid*/, std::uint64_t /*argument*/) { return true; }
  void set_call(const SystemCall& call, Address sp);

 private:
  static constexpr std::uint32_t thumb_state = 1 << 5;

  std::uint64_t thumb() const { return (regs_.status & thumb_state) != 0 ? thumb_bit : 0; }

  struct {
    std::array<std::uint32_t, Registers::count> general;
    std::uint32_t status;
    std::int32_t first_argument;
  } regs_{};
  MachineWord thread_pointer_ = 0;
};

// Nothing looks for signal frames here, since heapspy leaves no code that a thread could return to.
inline std::optional<Address> interrupted_sp(std::span<const std::uint64_t> /*words*/) {
  return std::nullopt;
}

}  // namespace heapspy
