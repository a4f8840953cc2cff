#include <memory>
#include <string>

#include "runtime/lua/luajit_runtime.h"
#include "runtime/lua/puc_runtime.h"
#include "runtime/lua_build.h"

namespace heapspy {

std::unique_ptr<Runtime> open_lua(const std::string& build, const Module& module,
                                  const RuntimeContext& context) {
  if (build == "Lua 5.1") return std::make_unique<lua::PucRuntime>(module, context, lua::puc_5_1);
  if (build == "Lua 5.4") return std::make_unique<lua::PucRuntime>(module, context, lua::puc_5_4);
  if (!build.starts_with("LuaJIT 2.1")) return nullptr;
  auto runtime = std::make_unique<lua::JitRuntime>(module, context);
  if (!runtime->allocator()) return nullptr;
  return runtime;
}

std::string known_lua_builds() {
  return "heapspy knows Lua 5.1 and 5.4, and LuaJIT 2.1 from 2021 on with its own allocator";
}

}  // namespace heapspy
