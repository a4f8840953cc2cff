// restless WAY SIZE: loses 5,000 blocks of 777 bytes among those that it keeps, and then changes
// its heap without pause, in a way that makes kept blocks seem lost to a reader.

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <list>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "target.h"

namespace {

long size;
std::uint64_t seed = 1;
std::atomic<bool> is_built;
void (*note_loss)(void*);

SITE void lose_block() {
  void* const block = used(std::calloc(1, 777));
  if (note_loss != nullptr) note_loss(block);
}

template <typename Step>
void build(const Step& step) {
  constexpr long lost = 5000;
  for (long index = 0, done = 0; index < size; ++index) {
    step(index);
    for (; done < (index + 1) * lost / size; ++done) lose_block();
  }
  is_built = true;
}

[[noreturn]] void replace_entries() {
  static std::unordered_map<long, std::string> table;
  const auto put = [](long key) { table[key] = std::string(20 + next_random(seed) % 300, 'x'); };
  build(put);
  while (true) {
    const long key = next_random(seed) % size;
    table.erase(key);
    put(key);
  }
}

// Each block is made again at the same address, with the same bytes.
[[noreturn]] void fill_shared_ring() {
  build([](long) {});
  const int file = memfd_create("ring", 0);
  require(ftruncate(file, size * 8) == 0, "ftruncate");
  auto* const ring = static_cast<void* volatile*>(
      mmap(nullptr, size * 8, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  for (bool fills = true;; fills = !fills) {
    for (long index = 0; index < size; ++index) {
      std::free(ring[index]);
      ring[index] = fills ? std::calloc(1, 200) : nullptr;
    }
    usleep(20000);  // It sets a pace.
  }
}

// The same, at random, beside a heap that is too large to be read many times.
[[noreturn]] void flicker() {
  static std::vector<void*> still;
  static std::array<void* volatile, 2000> places;
  build([](long) { still.push_back(std::calloc(1, 100)); });
  while (true) {
    void* volatile& place = places.at(next_random(seed) % places.size());
    void* const block = place;
    place = block == nullptr ? std::calloc(1, 200) : nullptr;
    std::free(block);
  }
}

// The blocks never change. Only their pointers move.
[[noreturn]] void move_pointers() {
  static std::list<void*> queue;
  static std::vector<void*> array;
  static std::map<std::uint32_t, void*> tree;
  build([](long index) {
    queue.push_back(std::calloc(1, 40));
    array.push_back(std::calloc(1, 56));
    tree.emplace(index, std::calloc(1, 72));
  });
  for (auto key = static_cast<std::uint32_t>(size);; ++key) {
    void* block = queue.front();
    queue.pop_front();
    std::swap(block, array[next_random(seed) % size]);
    std::swap(block, tree.begin()->second);
    tree.emplace(key, tree.begin()->second);
    tree.erase(tree.begin());
    queue.push_back(block);
  }
}

// A few timers that never change hop about a large wheel, which is otherwise empty. Half of them
// are known only by a link inside them.
[[noreturn]] void rearm_timers() {
  auto* const wheel = static_cast<char* volatile*>(std::calloc(size, sizeof(char*)));
  std::fill_n(wheel, size, nullptr);
  std::array<long, 8> slots{};
  for (std::size_t timer = 0; timer < slots.size(); ++timer) {
    slots.at(timer) = static_cast<long>(timer);
    auto* const block = static_cast<char*>(std::calloc(1, 100 + 32 * timer));
    wheel[timer] = &block[timer % 2 * 48];
  }
  build([](long) {});
  for (;; usleep(100)) {
    for (long& slot : slots) {
      const long next = next_random(seed) % size;
      if (wheel[next] != nullptr) continue;
      wheel[next] = wheel[slot];
      wheel[std::exchange(slot, next)] = nullptr;
    }
  }
}

// Text comes and goes between the lost blocks, so free memory is full of words that point into
// them.
[[noreturn]] void churn_text() {
  static std::array<std::string, 300> kept;
  const auto step = [](long) {
    std::array<std::string, 40> passing;
    for (std::string& text : passing) text.assign(16 + next_random(seed) % 1500, 'x');
    kept.at(next_random(seed) % kept.size()) = std::string(16 + next_random(seed) % 2500, 'y');
    used(passing.data());
  };
  build(step);
  for (;; usleep(2000)) step(0);
}

// A fifth of the lost blocks are in records that have been freed. That memory is handed out again
// bit by bit, with those pointers still in it, beside a heap that takes a while to read.
[[noreturn]] void reuse_records() {
  using Record = std::array<void* volatile, 8>;
  static std::vector<void*> still;
  static std::array<Record*, 1000> records;
  note_loss = [](void* block) {
    static std::size_t losses;
    if (losses++ % 5 == 0) (records.at(losses / 5) = new Record{})->back() = block;
  };
  build([](long) { still.push_back(std::calloc(1, 100)); });
  for (Record* const record : records) delete record;
  for (Record*& record : records) {
    usleep(10000);
    record = static_cast<Record*>(used(std::malloc(sizeof(Record))));
  }
  while (true) usleep(10000);
}

// A block is now in a slot, now only in a register or far down the stack.
std::array<std::atomic<void*>, 4> slots;
[[gnu::noinline]] void* carry(void* block, std::uint32_t depth) {
  std::array<char, 3000> frame{};
  used(frame.data());
  if (depth > 0) return used(carry(block, depth - 1));
  usleep(30000);
  return block;
}
[[noreturn]] void* hand_on(void* number) {
  for (auto random = reinterpret_cast<std::uint64_t>(number);;) {
    void* block = slots.at(next_random(random) % slots.size()).exchange(nullptr);
    block = carry(block, next_random(random) % 20);
    while (block != nullptr) block = slots.at(next_random(random) % slots.size()).exchange(block);
  }
}
[[noreturn]] void hand_over() {
  for (auto& slot : slots) slot = std::calloc(1, 88);
  start_thread(hand_on, 1);
  start_thread(hand_on, 2);
  build([](long) {});
  hand_on(nullptr);
}

// Heaps grow and shrink, and blocks get mappings of their own.
[[noreturn]] void come_and_go() {
  build([](long) {});
  std::vector<void*> blocks;
  while (true) {
    for (long count = next_random(seed) % size; count > 0; --count)
      blocks.push_back(
          std::malloc(next_random(seed) % 5000 == 0 ? 40 << 20 : next_random(seed) % 2000));
    for (; !blocks.empty(); blocks.pop_back()) std::free(blocks.back());
  }
}

[[noreturn]] void rewrite_pages() {
  static std::vector<void*> pages;
  build([](long) { pages.push_back(std::memset(std::malloc(4080), 1, 4080)); });
  for (int round = 0;; ++round) {
    for (void* page : pages) std::memset(used(page), 'a' + round % 26, 4080);
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  static const std::map<std::string_view, void (*)()> ways = {
      {"table", replace_entries}, {"ring", fill_shared_ring}, {"moves", move_pointers},
      {"handover", hand_over},    {"bursts", come_and_go},    {"rewrite", rewrite_pages},
      {"flicker", flicker},       {"timers", rearm_timers},   {"text", churn_text},
      {"records", reuse_records}};
  static const auto way = ways.at(argv[1]);
  size = std::strtol(argv[2], nullptr, 10);
  // The main arena and a thread's grow in different ways.
  static const bool in_main = argv[3] != nullptr;
  const auto answer = [](void*) -> void* {
    while (!is_built) sched_yield();
    serve([](Command) { say("alive"); });
    _exit(0);
  };
  start_thread(in_main ? +answer : [](void*) -> void* { return way(), nullptr; });
  if (in_main) way();
  answer(nullptr);
}
