#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/runtime.h"

namespace heapspy {

// Such as "Lua 5.4" or "LuaJIT 2.1.0-beta3", if the module holds a VM. It needs no symbols.
std::optional<std::string> find_lua_build(const Module& module, bool is_asked_for);

// These two are in the processor's folder. The runtime is null if the build is not a known one.
std::unique_ptr<Runtime> open_lua(const std::string& build, const Module& module,
                                  const RuntimeContext& context);
std::string known_lua_builds();

}  // namespace heapspy
