// ordinary_heap SHAPE BLOCKS [LOST]: that many blocks of a service's records, and some more that
// are lost. They are in a hash "table" by their serial numbers, in one by random "tokens", in a
// table of longer "documents", in a "tree", in an "array", in a "list", in a list that has been
// "sorted" by a random key, on a "stack" of plain pointers, or on one that has been "shuffled".
// "check" has LeakSanitizer look at them, if that is loaded.

#include <dlfcn.h>

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "target.h"

struct Account {
  std::string name;
  std::vector<int> groups;
  Account* referrer = nullptr;
  std::array<double, 8> balances{};
};

struct Item {
  std::array<char, 72> text;
  Item* next;
};

struct Entry {
  std::uint64_t key;
  std::array<char, 64> text;
};

std::unordered_map<std::uint64_t, std::unique_ptr<Account>> g_table;
std::map<std::uint64_t, std::unique_ptr<Account>> g_tree;
std::list<Entry> g_list;
Item* g_stack;
std::vector<std::unique_ptr<Item>> g_array;

int main(int argc, char** argv) {
  const std::string_view shape = argv[1];
  const long blocks = std::strtol(argv[2], nullptr, 10);
  const long lost = argc > 3 ? std::strtol(argv[3], nullptr, 10) : 0;
  std::uint64_t random = 1;
  Account* referrer = nullptr;
  std::vector<Item*> items;
  for (long made = 0, dropped = 0; made < blocks;) {
    for (; dropped * blocks < lost * (made + 4) && dropped < lost; ++dropped)
      used(std::calloc(1, 200));
    if (shape == "list" || shape == "sorted") {
      ++made;
      g_list.push_back({next_random(random), {"an entry in the log"}});
      continue;
    }
    if (shape == "stack" || shape == "shuffled") {
      ++made;
      items.push_back(new Item{{"an item"}, nullptr});
      continue;
    }
    if (shape == "array") {
      ++made;
      g_array.push_back(std::make_unique<Item>());
      continue;
    }
    auto account = std::make_unique<Account>(
        Account{std::string(60 + next_random(random) % (shape == "documents" ? 760 : 80), 'x'),
                std::vector<int>(4 + next_random(random) % 24, 7), referrer});
    if (next_random(random) % 16 == 0) referrer = account.get();
    (shape == "tree" ? g_tree[random] : g_table[shape == "tokens" ? random : made / 4]) =
        std::move(account);
    made += 4;
  }
  if (shape == "shuffled") std::ranges::shuffle(items, std::mt19937_64(1));
  for (Item* const item : std::exchange(items, {})) item->next = std::exchange(g_stack, item);
  if (shape == "sorted")
    g_list.sort([](const Entry& one, const Entry& other) { return one.key < other.key; });
  serve([](Command) {
    const auto check =
        reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "__lsan_do_recoverable_leak_check"));
    say("done", check != nullptr ? check() : -1);
  });
  _exit(0);
}
