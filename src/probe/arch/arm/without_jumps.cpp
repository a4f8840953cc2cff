// 32-bit ARM has trap breakpoints only. This answers in place of the jump folder, which is not
// built: there is never a stub to find or to remove.

#include "base/error.h"
#include "probe/jump/removal.h"
#include "probe/jump/start.h"

namespace heapspy {
namespace {

[[noreturn]] void refuse_jumps() {
  throw TargetError("there are no jump breakpoints on 32-bit ARM", "use --breakpoints trap");
}

}  // namespace

void check_stub_fits(Target& /*target*/, std::span<const Hook> /*hooks*/) {
  refuse_jumps();
}

void check_calls_are_allowed(Target& /*target*/) {
  refuse_jumps();
}

std::unique_ptr<Probe> start_jump_probe(const ProbeContext& /*context*/) {
  refuse_jumps();
}

std::vector<StubPiece> find_stub_pieces(const MemoryReader& /*memory*/, const MemoryMap& /*map*/) {
  return {};
}

void refuse_if_watched(const Target& /*target*/, std::span<const StubPiece> /*pieces*/,
                       std::uint64_t /*own_inode*/) {}

Removal remove_stub(Target& /*target*/, const RemovalOptions& /*options*/) {
  return {};
}

}  // namespace heapspy
