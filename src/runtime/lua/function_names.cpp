#include "runtime/lua/function_names.h"

#include <algorithm>
#include <optional>

namespace heapspy::lua {

std::map<Address, std::string> find_function_names(const Objects& objects,
                                                   std::vector<Binding> roots,
                                                   const std::set<Address>& wanted) {
  constexpr std::size_t most_bindings = 20'000;
  constexpr std::size_t longest_name = 128;
  std::map<Address, std::string> names;
  std::set<Address> opened;
  std::vector<Binding>& queue = roots;
  for (std::size_t next = 0; next < queue.size() && names.size() < wanted.size(); ++next) {
    const auto [name, value] = queue[next];
    const auto prototype = value.kind == Value::Kind::lua_function
                               ? objects.prototype_of(value.address)
                               : std::nullopt;
    if (prototype && wanted.contains(prototype->address)) {
      // The compiler's own variables have names like "(for state)".
      std::string text = objects.memory().text(name, longest_name);
      if (!text.empty() && text.front() != '(') names.emplace(prototype->address, std::move(text));
    }
    if (queue.size() >= most_bindings || (!prototype && value.kind != Value::Kind::table) ||
        !opened.insert(value.address).second)
      continue;
    std::ranges::copy(prototype ? objects.upvalues(value.address) : objects.fields(value.address),
                      std::back_inserter(queue));
  }
  return names;
}

}  // namespace heapspy::lua
