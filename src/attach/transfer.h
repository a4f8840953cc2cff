#pragma once

// A system call that moves data, such as a write to a full pipe, returns early with what it has
// done so far whenever its thread is woken, and a ptrace stop wakes it. The kernel never restarts
// such a call, and many programs take it to be whole.

#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "attach/system_calls.h"
#include "base/address.h"
#include "base/ids.h"

namespace heapspy {

// What is left of a transfer, as one or two more calls of the same kind.
struct Remainder {
  // The first call's arguments may point in here.
  struct Scratch {
    iovec piece;
    std::array<msghdr, 2> headers;
  };

  CallArguments first{};
  // The second call is made if the first returns just this. It is 0 if there is none.
  std::uint64_t second_after = 0;
  std::array<std::uint64_t, 2> second{};  // Its second and third argument.
  Scratch scratch{};
};

class OpenFile;
struct TransferKind;

class Transfer {
 public:
  // Whether a call with this number can be one.
  static bool is_known(long call);
  // Empty unless a wake-up could cut the thread's call short, once it has done `done`.
  static std::optional<Transfer> of(Tid tid, const SystemCall& call, std::uint64_t done = 0);

  std::string_view name() const;
  // False if more calls would not do just what the one would have done.
  bool can_be_finished() const { return can_be_finished_; }
  // `scratch` is where the remainder's scratch will be in the target.
  Remainder remainder(Address scratch) const;

 private:
  Transfer(Tid tid, const TransferKind& kind, const SystemCall& call, std::uint64_t done)
      : tid_(tid), kind_(&kind), arguments_(call.arguments), done_(done) {}

  bool read_extent();
  bool is_at_risk();
  bool is_at_risk_on_socket(const OpenFile& socket);
  bool ends_between_messages() const;
  std::uint64_t flags() const;

  Tid tid_;
  const TransferKind* kind_;
  CallArguments arguments_;
  std::uint64_t done_;
  std::uint64_t total_ = 0;
  msghdr header_{};  // For a call with a list of pieces, even if it takes no header.
  std::vector<iovec> pieces_;
  bool can_be_finished_ = true;
};

}  // namespace heapspy
