#include "runtime/lua/function_names.h"

#include <algorithm>
#include <deque>
#include <optional>

namespace heapspy::lua {
namespace {

// The strings that some functions spell. Lua keeps one copy of each name, so its address tells it.
// A chunk that was loaded from a string may be data itself, and speaks only for its own functions.
class Spellings {
 public:
  explicit Spellings(const Objects& objects) : objects_(objects) {}

  void add(const Prototype& prototype) { unread_.push_back(prototype); }
  bool has(Address text, const Prototype& named) {
    const auto is_known = [&] {
      return texts_.contains({text, Address()}) || texts_.contains({text, named.chunk});
    };
    for (; !is_known() && !unread_.empty(); unread_.pop_front()) {
      const Address chunk = unread_.front().chunk;
      const Address scope = has_name(objects_.memory(), chunk) ? Address() : chunk;
      for (const Address each : objects_.constant_texts(unread_.front()))
        texts_.emplace(each, scope);
    }
    return is_known();
  }

 private:
  const Objects& objects_;
  std::deque<Prototype> unread_;
  std::set<std::pair<Address, Address>>
      texts_;  // With the only chunk that each counts for, if any.
};

}  // namespace

std::map<Address, std::string> find_function_names(const Objects& objects,
                                                   std::vector<Binding> roots,
                                                   const std::set<Address>& wanted,
                                                   bool shows_contents) {
  constexpr std::size_t most_bindings = 20'000;
  constexpr std::size_t longest_name = 128;
  std::map<Address, std::string> names;
  std::set<Address> opened;
  Spellings spellings(objects);
  std::vector<std::pair<Prototype, Address>> unspelled;  // With their keys.
  const auto give_name = [&](Address prototype, Address name) {
    // The compiler's own variables have names like "(for state)".
    std::string text = objects.memory().text(name, longest_name);
    if (!text.empty() && text.front() != '(') names.emplace(prototype, std::move(text));
  };
  std::vector<Binding>& queue = roots;
  for (std::size_t next = 0; next < queue.size() && names.size() < wanted.size(); ++next) {
    const auto [name, value, is_key] = queue[next];
    const auto prototype = value.kind == Value::Kind::lua_function
                               ? objects.prototype_of(value.address)
                               : std::nullopt;
    if (prototype && wanted.contains(prototype->address)) {
      if (!is_key || shows_contents || spellings.has(name, *prototype)) {
        give_name(prototype->address, name);
      } else {
        unspelled.emplace_back(*prototype, name);
      }
    }
    if (queue.size() >= most_bindings || (!prototype && value.kind != Value::Kind::table) ||
        !opened.insert(value.address).second)
      continue;
    if (prototype) spellings.add(*prototype);
    std::ranges::copy(prototype ? objects.upvalues(value.address) : objects.fields(value.address),
                      std::back_inserter(queue));
  }
  for (const auto& [prototype, key] : unspelled) {
    if (spellings.has(key, prototype)) give_name(prototype.address, key);
  }
  return names;
}

}  // namespace heapspy::lua
