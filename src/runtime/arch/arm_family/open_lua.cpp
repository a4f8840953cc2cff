#include <memory>
#include <string>

#include "runtime/lua_build.h"

namespace heapspy {

std::unique_ptr<Runtime> open_lua(const std::string& /*build*/, const Module& /*module*/,
                                  const RuntimeContext& /*context*/) {
  return nullptr;
}

std::string known_lua_builds() {
  return "heapspy reads Lua's frames only on x86-64";
}

}  // namespace heapspy
