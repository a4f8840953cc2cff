#include "python/interpreter.h"

#include <fmt/format.h>

#include "python/debug_offsets.h"

namespace heapspy::python {
namespace {

bool is_of_python(const Symbol& symbol) {
  return symbol.is_global && (symbol.name.starts_with("Py") || symbol.name.starts_with("_Py"));
}

int minor_version_of(const Interpreter& interpreter) {
  const Module& module = *interpreter.module;
  const Address version = interpreter.address_of("Py_Version");
  // That came with 3.11, and this with 3.10.
  if (!version) return interpreter.address_of("Py_NewRef") ? 10 : 0;
  const ByteView bytes = module.image->constant_bytes_at(module.file_address(version));
  return bytes.size() >= 4 && bytes[3] == 3 ? bytes[2] : 0;
}

std::optional<std::string> why_unknown(const Interpreter& interpreter) {
  if (interpreter.address_of("_Py_DecRefShared")) return "it is a free-threaded build";
  if (interpreter.minor < oldest_minor || interpreter.minor > newest_minor || word_size != 8)
    return fmt::format("heapspy knows 64-bit builds of 3.{} to 3.{}", oldest_minor, newest_minor);
  return find_misplaced_field(interpreter);
}

}  // namespace

AddressRange Interpreter::range_of(std::string_view symbol) const {
  const auto found = symbols.find(symbol);
  return found != symbols.end() ? found->second : AddressRange{};
}

std::optional<Interpreter> find_interpreter(const Module& module, const Module* program) {
  if (!module.image) return std::nullopt;
  Interpreter found{.module = &module};
  const auto note = [&](const Module& owner, const Symbol& symbol) {
    found.symbols[symbol.name] = {owner.at(symbol.address), owner.at(symbol.address + symbol.size)};
  };
  module.image->for_each_symbol([&](const Symbol& symbol) {
    if (is_of_python(symbol)) note(module, symbol);
  });
  if (!found.address_of("Py_GetVersion") || !found.address_of("PyObject_Malloc")) return {};
  found.minor = minor_version_of(found);
  found.name = found.minor != 0 ? fmt::format("CPython 3.{}", found.minor) : "an old CPython";
  found.why_unknown = why_unknown(found);
  if (program != nullptr && program != &module && program->image) {
    program->image->for_each_symbol([&](const Symbol& symbol) {
      if (is_of_python(symbol) && !symbol.is_function) note(*program, symbol);
    });
  }
  return found;
}

}  // namespace heapspy::python
