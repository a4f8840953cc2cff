// corpus NAME...: leaks, and things that only look like leaks, each at a steady rate and on top of
// healthy traffic. tests/support/corpus.py says which is which.

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "target.h"

namespace {

void* filled(std::size_t size) {
  return std::memset(used(std::malloc(size)), 1, size);
}

struct Peer {
  std::shared_ptr<Peer> other;
  std::array<char, 100> state{};
};

struct Tree {
  Tree* left;
  Tree* right;
};

struct Shape {
  virtual void draw() {}
};
struct Polygon : Shape {
  std::vector<double> corners = std::vector<double>(40);
};

}  // namespace

std::list<std::string> g_history;
std::deque<std::vector<char>> g_queue;  // NOLINT(bugprone-throwing-static-initialization)
std::map<long, std::string> g_index;

// A wrapper whose name does not give it away.
SITE void* obtain(std::size_t size) {
  return std::memset(used(std::malloc(size)), 1, size);
}
SITE void serve_request(long step) {
  std::free(used(obtain(32 + step % 8 * 32)));
}

SITE void drop_pointer(long /*step*/) {
  used(filled(400));
}
SITE void fail_early(long step) {
  void* const block = filled(200);
  if (step % 100 != 0) std::free(block);
}
SITE void make_cycle(long /*step*/) {
  const auto first = std::make_shared<Peer>();
  first->other = std::make_shared<Peer>();
  first->other->other = first;
}
SITE void through_wrapper(long step) {
  used(obtain(32 + step % 8 * 32));
}
SITE Tree* grow_tree(int depth) {
  auto* const tree = new Tree{};
  if (depth > 0) *tree = {grow_tree(depth - 1), used(grow_tree(depth - 1))};
  return used(tree);
}
SITE void drop_tree(long /*step*/) {
  used(grow_tree(6));
}
SITE void skip_destructor(long /*step*/) {
  Shape* const shape = used<Shape*>(new Polygon);
  operator delete(shape);
}
SITE void keep_history(long /*step*/) {
  g_history.emplace_back(200, 'x');
  used(0);
}
SITE void outrun_consumer(long step) {
  g_queue.emplace_back(300);
  if (step % 3 != 0) g_queue.pop_front();
}
SITE void never_evict(long step) {
  g_index[step].assign(100, 'x');
  used(0);
}
SITE void append_to_log(long step) {
  static char* text;
  text = static_cast<char*>(used(std::realloc(text, (step + 1) * 2000)));
  std::memset(text + step * 2000, 'x', 2000);
}
SITE void forget_thread(long /*step*/) {
  start_thread([](void*) -> void* { return nullptr; }, 0, 65536);
  used(0);
}
SITE void forget_mapping(long /*step*/) {
  std::memset(mmap(nullptr, 16384, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
              16384);
  used(0);
}

template <std::size_t Entries, std::size_t Size>
void cache(long step) {
  static std::array<void*, Entries> slots;
  std::free(std::exchange(used(slots.data())[step % Entries], filled(Size)));
}
SITE void slide_window(long /*step*/) {
  static std::deque<std::string> window;
  window.emplace_back(150, 'x');
  if (window.size() > 1000) window.pop_front();
}
SITE void collect_garbage(long /*step*/) {
  static std::vector<std::unique_ptr<std::array<char, 300>>> garbage;
  if (garbage.size() == 1400) garbage.clear();
  garbage.push_back(std::make_unique<std::array<char, 300>>());
}
SITE void connect_and_leave(long /*step*/) {
  static std::array<void*, 500> connections;
  static std::uint64_t random = 1;
  void*& connection = used(connections.data())[next_random(random) % connections.size()];
  std::free(std::exchange(connection, connection == nullptr ? filled(1000) : nullptr));
}
// The survivors come in the first moments, and each pins a hole.
SITE void* keep_survivor() {
  return used(filled(40));
}
SITE void fragment(long step) {
  static std::array<void*, 600> survivors;
  if (step != 100) return;
  std::array<void*, survivors.size()> temporaries{};
  for (std::size_t index = 0; index < survivors.size(); ++index) {
    temporaries[index] = filled(60000);
    used(survivors.data())[index] = keep_survivor();
  }
  for (void* block : temporaries) std::free(block);
}
SITE void burst_in_threads(long step) {
  static std::array<void*, 32> kept;
  static pthread_barrier_t barrier;
  if (step != 100) return;
  pthread_barrier_init(&barrier, nullptr, kept.size());
  for (long index = 0; index < std::ssize(kept); ++index) {
    start_thread(
        [](void* slot) -> void* {
          std::array<void*, 500> blocks{};
          for (void*& block : blocks) block = filled(2000);
          used(kept.data())[reinterpret_cast<long>(slot)] = filled(2000);
          pthread_barrier_wait(&barrier);
          for (void* block : blocks) std::free(block);
          while (true) pause();
        },
        index);
  }
}
SITE void read_mapped_file(long step) {
  constexpr long size = 64 << 20;
  static const char* const bytes = [] {
    std::FILE* const file = std::tmpfile();
    require(file != nullptr && ftruncate(fileno(file), size) == 0, "a temporary file");
    return static_cast<const char*>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file), 0));
  }();
  used(bytes[step * 4096 % size]);
}
SITE void reserve_huge_block(long step) {
  static void* block;
  if (step == 100) *used(&block) = std::malloc(1L << 30);
}

namespace {

struct Behaviour {
  std::string_view name;
  double per_second;
  void (*step)(long);
  long head_start = 0;
};
constexpr auto behaviours = std::to_array<Behaviour>({
    {"traffic", 20'000, serve_request},
    {"pointer", 500, drop_pointer},
    {"trickle", 10, drop_pointer},
    {"error-path", 20'000, fail_early},
    {"cycle", 500, make_cycle},
    {"wrapper", 100, through_wrapper},
    {"tree", 20, drop_tree},
    {"destructor", 500, skip_destructor},
    {"list", 500, keep_history},
    {"queue", 1500, outrun_consumer},
    {"map", 500, never_evict},
    {"buffer", 100, append_to_log},
    {"threads", 30, forget_thread},
    {"mappings", 50, forget_mapping},
    {"filling-cache", 2000, cache<2000, 500>},
    {"full-cache", 2000, cache<50'000, 400>, 50'000},
    {"small-full-cache", 50, cache<2000, 90>, 2000},
    {"window", 2000, slide_window},
    {"sawtooth", 2000, collect_garbage},
    {"connections", 2000, connect_and_leave},
    {"fragmentation", 200, fragment},
    {"arenas", 200, burst_in_threads},
    {"mapped-file", 1000, read_mapped_file},
    {"untouched", 200, reserve_huge_block},
});

pthread_barrier_t started;

void* behave(void* index) {
  const Behaviour& behaviour = behaviours[reinterpret_cast<std::size_t>(index)];
  for (long step = 0; step < behaviour.head_start; ++step) behaviour.step(step);
  pthread_barrier_wait(&started);
  pthread_barrier_wait(&started);
  at_rate(behaviour.per_second, behaviour.step);
}

}  // namespace

// The first command sets them going.
int main(int argc, char** argv) {
  pthread_barrier_init(&started, nullptr, argc + 1);
  start_thread(behave, 0);
  for (int argument = 1; argument < argc; ++argument) {
    for (long index = 0; index < std::ssize(behaviours); ++index) {
      if (behaviours[index].name == argv[argument]) start_thread(behave, index);
    }
  }
  pthread_barrier_wait(&started);
  serve([](Command) {
    pthread_barrier_wait(&started);
    say("going");
  });
  _exit(0);
}
