// Fills one of each kind of container, churns them, and destroys one for each line of input. It
// then says how many usable bytes that has freed, which is what heapspy has to foretell.

#include <malloc.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <forward_list>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

namespace {

std::atomic<long> g_live_bytes;

}  // namespace

void* operator new(std::size_t size) {
  void* const block = std::malloc(size);
  if (block == nullptr) std::abort();
  g_live_bytes += static_cast<long>(malloc_usable_size(block));
  return block;
}
[[gnu::noinline]] void operator delete(void* block) noexcept {
  g_live_bytes -= static_cast<long>(malloc_usable_size(block));
  std::free(block);
}
[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  operator delete(block);
}

struct Order {
  // The buffer is left unwritten, so it has pointers from the block's earlier use.
  explicit Order(std::string its_name) : name(std::move(its_name)) {}

  std::string name;
  std::array<char, 48> buffer;
  std::optional<std::string> note;
  std::vector<int> parts;
  std::weak_ptr<Order> previous;
};

struct Shape {
  virtual ~Shape() = default;
};
struct Labelled {
  virtual ~Labelled() = default;
  std::string label;
};
struct Polygon : Labelled, Shape {
  std::vector<double> corners = std::vector<double>(12);
};

struct Tree {
  Tree* parent = nullptr;
  std::vector<std::unique_ptr<Tree>> children;
  std::string text;
};

struct Book {
  std::map<int, Order> open;
  std::list<Order> done;
};
struct Shop {
  Book book;
  std::unordered_map<int, Order*> index;  // It owns no order.
};

std::unique_ptr<Shop> g_shop;
std::unordered_map<std::string, std::shared_ptr<Order>> g_by_name;
std::vector<Order> g_vector;
std::deque<std::string> g_deque;
std::forward_list<std::string> g_forward;
std::set<std::string> g_set;
std::unordered_set<int> g_numbers;
std::vector<std::unique_ptr<Shape>> g_shapes;
std::vector<std::variant<long, std::string, std::vector<int>>> g_variants;
std::vector<std::function<std::size_t()>> g_callbacks;
std::unique_ptr<Tree> g_tree;
// These two share their orders.
std::vector<std::shared_ptr<Order>> g_first_owner;
std::list<std::shared_ptr<Order>> g_second_owner;
thread_local std::vector<std::string> t_log;

namespace {

constexpr int entries = 4000;

std::mt19937& dice() {
  static std::mt19937 generator(1);
  return generator;
}

std::string text_for(int key) {
  return "key " + std::to_string(key) + std::string(dice()() % 3 * 30, 'x');
}

Order order_for(int key) {
  Order order(text_for(key));
  if (key % 2 == 0) order.note = text_for(key);
  order.parts.reserve(16);
  return order;
}

template <typename Item>
void replace(std::vector<Item>& items, int key, Item item) {
  if (items.size() < entries) {
    items.push_back(std::move(item));
  } else {
    items[key] = std::move(item);
  }
}

template <typename Queue, typename Item>
void rotate(Queue& queue, Item item) {
  queue.push_back(std::move(item));
  if (queue.size() > entries) queue.pop_front();
}

void churn(int key) {
  g_shop->book.open.erase(key);
  g_shop->index[key] = &g_shop->book.open.emplace(key, order_for(key)).first->second;
  rotate(g_shop->book.done, order_for(key));
  auto order = key % 2 == 0 ? std::make_shared<Order>(order_for(key))
                            : std::shared_ptr<Order>(std::make_unique<Order>(order_for(key)));
  if (!g_first_owner.empty()) order->previous = g_first_owner.front();
  g_by_name["a name that is long enough " + std::to_string(key)] = std::move(order);
  replace(g_vector, key, order_for(key));
  rotate(g_deque, text_for(key));
  if (key % 8 == 0) g_forward.push_front(text_for(key));
  g_set.insert(text_for(key));
  g_numbers.insert(key);
  auto shape = std::make_unique<Polygon>();
  shape->label = text_for(key);
  replace<std::unique_ptr<Shape>>(g_shapes, key, std::move(shape));
  using Value = decltype(g_variants)::value_type;
  replace(g_variants, key,
          key % 3 == 0   ? Value(long{key})
          : key % 3 == 1 ? Value(text_for(key))
                         : Value(std::vector<int>(20)));
  using Callback = std::function<std::size_t()>;
  replace(g_callbacks, key,
          key % 2 == 0 ? Callback([text = text_for(key)] { return text.size(); })
                       : Callback([held = std::make_shared<Order>(order_for(key))] {
                           return held->name.size();
                         }));
}

void grow(Tree& tree, int depth) {
  tree.text = text_for(depth);
  for (int child = 0; child < 3 && depth > 0; ++child) {
    grow(*tree.children.emplace_back(std::make_unique<Tree>()), depth - 1);
    tree.children.back()->parent = &tree;
  }
}

template <typename Container>
void destroy(Container& container) {
  Container empty;
  std::swap(container, empty);
}

}  // namespace

int main() {
  std::vector<std::string> local;
  g_shop = std::make_unique<Shop>();
  g_tree = std::make_unique<Tree>();
  grow(*g_tree, 7);
  for (int key = 0; key < entries; ++key) {
    g_second_owner.push_back(g_first_owner.emplace_back(std::make_shared<Order>(order_for(key))));
    t_log.push_back(text_for(key));
    local.push_back(text_for(key));
  }
  for (int turn = 0; turn < 15 * entries; ++turn) churn(static_cast<int>(dice()() % entries));

  const std::map<std::string, std::function<void()>> holders = {
      {"g_shop->book.open", [] { destroy(g_shop->book.open); }},
      {"g_shop->book.done", [] { destroy(g_shop->book.done); }},
      {"g_shop->index", [] { destroy(g_shop->index); }},
      {"g_by_name", [] { destroy(g_by_name); }},
      {"g_vector", [] { destroy(g_vector); }},
      {"g_deque", [] { destroy(g_deque); }},
      {"g_forward", [] { destroy(g_forward); }},
      {"g_set", [] { destroy(g_set); }},
      {"g_numbers", [] { destroy(g_numbers); }},
      {"g_shapes", [] { destroy(g_shapes); }},
      {"g_variants", [] { destroy(g_variants); }},
      {"g_callbacks", [] { destroy(g_callbacks); }},
      {"g_tree", [] { destroy(g_tree); }},
      {"g_first_owner", [] { destroy(g_first_owner); }},
      {"t_log", [] { destroy(t_log); }},
      {"main: local", [&] { destroy(local); }}};
  std::puts("ready");
  std::array<char, 64> line{};
  while (std::fflush(stdout) == 0 && std::scanf(" %63[^\n]", line.data()) == 1) {
    const auto& action = holders.at(line.data());
    const long before = g_live_bytes;
    action();
    std::printf("%ld\n", before - g_live_bytes);
  }
}
