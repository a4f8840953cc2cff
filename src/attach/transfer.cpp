#include "attach/transfer.h"

#include <algorithm>
#include <climits>
#include <cstddef>

#include "attach/open_file.h"
#include "attach/task_memory.h"
#include "attach_arch/call_numbers.h"

namespace heapspy {

struct TransferKind {
  enum class Role : std::uint8_t { sends, receives, copies_file, generates };
  // What the second and third argument are, or for `generates` the first and second.
  enum class Layout : std::uint8_t { buffer, pieces, header, messages, count_comes_fourth };

  long call;
  std::string_view name;
  Role role;
  Layout layout;
  std::size_t flags_at = 0;  // The index of its MSG_ flags, if it has any.
};

namespace {

using Role = TransferKind::Role;
using Layout = TransferKind::Layout;

// splice and its kin are not here, since they promise only "up to" a length.
constexpr auto transfer_kinds = std::to_array<TransferKind>({
    {SYS_write, "write", Role::sends, Layout::buffer},
    {SYS_writev, "writev", Role::sends, Layout::pieces},
    {SYS_pwritev2, "pwritev2", Role::sends, Layout::pieces},
    {SYS_sendto, "send", Role::sends, Layout::buffer, 3},
    {more_calls::send, "send", Role::sends, Layout::buffer, 3},
    {SYS_sendmsg, "sendmsg", Role::sends, Layout::header, 2},
    {SYS_sendmmsg, "sendmmsg", Role::sends, Layout::messages, 3},
    {SYS_sendfile, "sendfile", Role::copies_file, Layout::count_comes_fourth},
    {more_calls::sendfile64, "sendfile", Role::copies_file, Layout::count_comes_fourth},
    {SYS_read, "read", Role::receives, Layout::buffer},
    {SYS_readv, "readv", Role::receives, Layout::pieces},
    {SYS_recvfrom, "recv", Role::receives, Layout::buffer, 3},
    {more_calls::recv, "recv", Role::receives, Layout::buffer, 3},
    {SYS_recvmsg, "recvmsg", Role::receives, Layout::header, 2},
    {SYS_recvmmsg, "recvmmsg", Role::receives, Layout::messages, 3},
    {SYS_getrandom, "getrandom", Role::generates, Layout::buffer},
});

const TransferKind* find_transfer_kind(long call) {
  const auto* const kind = std::ranges::find(transfer_kinds, call, &TransferKind::call);
  return call >= 0 && kind != transfer_kinds.end() ? kind : nullptr;
}

Address address_of(const void* pointer) {
  return Address(reinterpret_cast<MachineWord>(pointer));
}

template <typename Pointee>
Pointee* pointer_to(Address address) {
  return reinterpret_cast<Pointee*>(static_cast<MachineWord>(address.value()));
}

// Empty unless all of them can be read.
std::vector<iovec> read_pieces(Tid tid, const msghdr& header) {
  if (header.msg_iovlen > IOV_MAX) return {};
  std::vector<iovec> pieces(header.msg_iovlen);
  const auto bytes = std::as_writable_bytes(std::span(pieces));
  if (TaskMemory(tid).read_some(address_of(header.msg_iov), bytes) != bytes.size()) pieces.clear();
  return pieces;
}

std::uint64_t length_of(const std::vector<iovec>& pieces) {
  std::uint64_t length = 0;
  for (const iovec& piece : pieces) length += piece.iov_len;
  return length;
}

}  // namespace

bool Transfer::is_known(long call) {
  return find_transfer_kind(call) != nullptr;
}

std::optional<Transfer> Transfer::of(Tid tid, const SystemCall& call, std::uint64_t done) {
  const TransferKind* const kind = find_transfer_kind(call.number);
  if (kind == nullptr) return std::nullopt;
  Transfer transfer(tid, *kind, call, done);
  if ((transfer.flags() & MSG_DONTWAIT) != 0) return std::nullopt;
  const bool has_more = transfer.read_extent();
  return has_more && transfer.is_at_risk() ? std::optional(std::move(transfer)) : std::nullopt;
}

std::string_view Transfer::name() const {
  return kind_->name;
}

std::uint64_t Transfer::flags() const {
  return kind_->flags_at != 0 ? arguments_.at(kind_->flags_at) : 0;
}

// False if nothing is left to do.
bool Transfer::read_extent() {
  switch (kind_->layout) {
    case Layout::buffer:
      total_ = arguments_[kind_->role == Role::generates ? 1 : 2];
      break;
    case Layout::count_comes_fourth:
      total_ = arguments_[3];
      break;
    case Layout::messages:
      total_ = std::min<std::uint64_t>(static_cast<unsigned>(arguments_[2]), IOV_MAX);
      return done_ < total_ || !ends_between_messages();
    case Layout::pieces:
    case Layout::header:
      header_ = kind_->layout == Layout::header
                    ? TaskMemory(tid_).read<msghdr>(Address(arguments_[1])).value_or(msghdr{})
                    : msghdr{.msg_iov = pointer_to<iovec>(Address(arguments_[1])),
                             .msg_iovlen = static_cast<unsigned>(arguments_[2])};
      pieces_ = read_pieces(tid_, header_);
      total_ = length_of(pieces_);
      break;
  }
  return total_ > std::max<std::uint64_t>(done_, 1);
}

// On a stream, the last message that is counted may itself be partial.
bool Transfer::ends_between_messages() const {
  if (done_ == 0 || (kind_->role == Role::receives && (flags() & MSG_WAITALL) == 0)) return true;
  const auto last =
      TaskMemory(tid_).read<mmsghdr>(Address(arguments_[1]) + (done_ - 1) * sizeof(mmsghdr));
  return !last || last->msg_len >= length_of(read_pieces(tid_, last->msg_hdr));
}

bool Transfer::is_at_risk() {
  using enum OpenFile::Kind;
  // Nothing interrupts the kernel's generators within a page, or a pipe within PIPE_BUF.
  const bool is_small = total_ <= PIPE_BUF;
  if (kind_->role == Role::generates) return !is_small;
  const OpenFile file(tid_, arguments_[0]);
  switch (file.kind()) {
    case socket:
      return file.blocks() && is_at_risk_on_socket(file);
    case pipe:
      return kind_->role == Role::sends && !is_small && file.blocks();
    case device:
      return kind_->role == Role::sends && file.blocks();
    case generator:
      return kind_->role == Role::receives && !is_small;
    case regular:
      return kind_->role == Role::copies_file;
    case other:
      break;
  }
  return false;
}

bool Transfer::is_at_risk_on_socket(const OpenFile& socket) {
  const auto is_stream = [&] {
    const auto type = socket.socket_option<int>(SO_TYPE);
    return type ? std::optional(*type == SOCK_STREAM) : std::nullopt;
  };
  if (kind_->layout == Layout::messages) {
    if (kind_->role == Role::receives && (flags() & MSG_WAITFORONE) != 0) return false;
    // Where the call has not returned yet, it is not known where it would end.
    const bool may_split = kind_->role == Role::sends || (flags() & MSG_WAITALL) != 0;
    can_be_finished_ = done_ != 0 ? ends_between_messages() : !may_split || is_stream() != true;
    return true;
  }
  if (kind_->role != Role::receives) {
    // The first opens a connection, and the kernel numbers the calls that have the second.
    can_be_finished_ = (flags() & (MSG_FASTOPEN | MSG_ZEROCOPY)) == 0;
    return true;
  }
  if ((flags() & MSG_WAITALL) == 0) {
    // Any other receive may return what it has, unless that is below the socket's low-water mark.
    can_be_finished_ = false;
    return done_ != 0 && std::cmp_less(done_, socket.socket_option<int>(SO_RCVLOWAT).value_or(1)) &&
           is_stream() == true;
  }
  // A second receive would join two datagrams, or peek at the same bytes again. And the first has
  // overwritten the size of the buffer for descriptors; if it has got any, it has rightly ended.
  const std::optional<bool> stream = is_stream();
  can_be_finished_ = stream && (flags() & MSG_PEEK) == 0 && header_.msg_control == nullptr;
  return stream != false && (done_ == 0 || header_.msg_controllen == 0);
}

Remainder Transfer::remainder(Address scratch) const {
  Remainder rest{.first = arguments_};
  const auto skip = [&](std::size_t pointer, std::uint64_t unit) {
    rest.first.at(pointer) += done_ * unit;
    rest.first.at(pointer + 1) = total_ - done_;
  };
  if (kind_->layout == Layout::buffer) skip(kind_->role == Role::generates ? 0 : 1, 1);
  if (kind_->layout == Layout::messages) skip(1, sizeof(mmsghdr));
  if (kind_->layout == Layout::count_comes_fourth) rest.first[3] -= done_;
  if (pieces_.empty()) return rest;

  // The program's list cannot be changed. So one call ends the piece that has been begun, and
  // another takes the pieces after it.
  std::size_t begun = 0;
  std::uint64_t offset = done_;
  for (; offset >= pieces_.at(begun).iov_len; ++begun) offset -= pieces_[begun].iov_len;
  iovec& piece = rest.scratch.piece;
  piece = {pointer_to<void>(address_of(pieces_[begun].iov_base) + offset),
           static_cast<std::size_t>(pieces_[begun].iov_len - offset)};
  if (done_ + piece.iov_len < total_) rest.second_after = piece.iov_len;
  const std::array<Address, 2> lists = {scratch + offsetof(Remainder::Scratch, piece),
                                        address_of(header_.msg_iov) + (begun + 1) * sizeof(iovec)};
  const std::array<std::size_t, 2> counts = {1, pieces_.size() - begun - 1};
  std::array<std::array<std::uint64_t, 2>, 2> calls{};
  for (std::size_t index = 0; index < calls.size(); ++index) {
    // The address and any descriptors have gone with the first bytes.
    rest.scratch.headers.at(index) = {.msg_iov = pointer_to<iovec>(lists.at(index)),
                                      .msg_iovlen = counts.at(index)};
    const Address header = scratch + offsetof(Remainder::Scratch, headers) + index * sizeof(msghdr);
    calls.at(index) = {lists.at(index).value(), counts.at(index)};
    if (kind_->layout == Layout::header) calls.at(index) = {header.value(), arguments_[2]};
  }
  std::ranges::copy(calls[0], &rest.first[1]);
  rest.second = calls[1];
  return rest;
}

}  // namespace heapspy
