#include "runtime/lua_build.h"

#include <cctype>
#include <string_view>

#include <cstdint>
#include "base/text.h"

namespace heapspy {
namespace {

// Without its symbols, Lua is known only by its messages, and finding those reads the whole file.
// For every library, or for a large program, that would take longer than the rest of the attach.
bool may_hold_lua(const Module& module, bool is_asked_for) {
  constexpr std::uint64_t most_bytes = 16 << 20;
  std::uint64_t bytes = 0;
  for (const Segment& segment : module.image->segments())
    bytes += segment.writable ? 0 : segment.file_size;
  bool found = base_name(module.path).find(".so") == std::string_view::npos &&
               (is_asked_for || bytes <= most_bytes);
  module.image->for_each_symbol(
      [&](const Symbol& symbol) { found = found || symbol.name == "lua_newstate"; });
  return found;
}

// The version in a string that holds nothing but `start` and the rest of a version.
std::optional<std::string> find_version(const ElfImage& image, std::string_view start) {
  for (const std::uint64_t address : image.find_constant(start)) {
    const ByteView rest = image.constant_bytes_at(address);
    const auto end = std::find_if(rest.begin() + std::ssize(start), rest.end(), [](int letter) {
      return std::isalnum(letter) == 0 && letter != '.' && letter != '-';
    });
    if (end != rest.end() && *end == 0 && end - rest.begin() < 40)
      return std::string(rest.begin(), end);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_lua_build(const Module& module, bool is_asked_for) {
  // A program that only uses a VM has none of the parser's messages.
  if (!may_hold_lua(module, is_asked_for) ||
      module.image->find_constant("unfinished long ").empty())
    return std::nullopt;
  const auto jit = find_version(*module.image, "LuaJIT ");
  return jit ? jit : find_version(*module.image, "Lua 5.").value_or("a Lua of unknown version");
}

}  // namespace heapspy
