#include "watch/recognition.h"

#include "python/interpreter.h"
#include "runtime/lua_build.h"

namespace heapspy {

std::optional<RuntimeKind> recognise_runtime(const Module& module, const HookOptions& options) {
  if (!module.image) return std::nullopt;
  for (const OpaqueRuntime& runtime : opaque_runtimes()) {
    if (!runtime.section.empty() && module.image->section(runtime.section)) return runtime.kind;
  }
  std::optional<RuntimeKind> kind;
  bool names_lua = false;
  bool names_python = false;
  module.image->for_each_symbol([&](const Symbol& symbol) {
    names_lua = names_lua || symbol.name == "lua_newstate";
    names_python = names_python || symbol.name.starts_with("Py_");
    for (const OpaqueRuntime& runtime : opaque_runtimes()) {
      if (!runtime.symbol.empty() && symbol.name == runtime.symbol) kind = runtime.kind;
    }
  });
  if (names_python && options.python && python::find_interpreter(module))
    return RuntimeKind::python;
  if (kind) return kind;
  if (names_lua || find_lua_build(module, options.lua)) return RuntimeKind::lua;
  return std::nullopt;
}

}  // namespace heapspy
