#pragma once

#include "probe/hook.h"
#include "probe_arch/displaced_code.h"

namespace heapspy {

// Where the parts of the stub are in the target.
struct StubAddresses {
  Address region;
  Address island;
  Address slow_path;
};

// The code that a hooked function jumps to. Its entry point is its first byte.
struct HookCode {
  Bytes code;
  DisplacedCode prologue;
};

HookCode generate_hook_code(const Hook& hook, std::uint8_t index, const StubAddresses& stub,
                            Address at);

// Whether code at one address can jump to, and address data at, the other.
bool is_within_reach(Address from, Address to);

}  // namespace heapspy
