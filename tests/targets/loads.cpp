// loads NAME [NUMBER]: one way to grow, or to seem to, which is under way from the start. The pace
// is the machine's, so any command is answered with the number of steps so far.
// tests/support/corpus.py says which is which.

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "target.h"

namespace {

std::atomic<long> steps;
long number;

double between(double low, double high) {
  static std::mt19937 random(getpid());
  return std::uniform_real_distribution(low, high)(random);
}

void every(double seconds, const auto& step) {
  for (;; usleep(static_cast<useconds_t>(seconds * 1e6)), ++steps) step();
}

// Steps of 5 ms, in phases of a random length, each with its own random amount of work.
void in_phases(double shortest, double longest, const auto& amount, const auto& step) {
  while (true) {
    const long work = amount();
    for (const double end = now() + between(shortest, longest); now() < end; usleep(5000))
      step(work);
  }
}

[[gnu::always_inline]] inline void* written(void* block, std::size_t size) {
  return used(std::memset(used(block), 1, size));
}

struct Record {
  std::string note;
  std::string owner;
  std::array<long, 3> figures{};
};

struct Office {
  std::map<long, long> settings;
  std::unordered_map<long, std::shared_ptr<Record>> records;
};

}  // namespace

SITE void serve_hot(bool keeps) {
  static std::array<void*, 1 << 14> kept;
  for (long count = 1;; ++count) {
    void* const block = written(std::malloc(200), 200);
    if (count % 1000 == 0) usleep(2000);
    if (count % 9973 != 0) {
      std::free(block);
    } else if (const long step = steps++; keeps) {
      used(kept.data())[step % kept.size()] = block;
    }
  }
}

SITE void lose_for_a_while() {
  for (const double end = now() + 4; now() < end; usleep(2000), ++steps)
    written(std::malloc(4000), 4000);
}

SITE void keep_a_burst() {
  static void* last;
  for (int count = 0; count < 300; ++count) {
    auto** const block = static_cast<void**>(written(std::malloc(4000), 4000));
    *block = std::exchange(*used(&last), static_cast<void*>(block));
  }
}

SITE void extend_buffer(std::size_t more) {
  static char* buffer;
  static std::size_t size;
  buffer = static_cast<char*>(used(std::realloc(buffer, size + more)));
  written(buffer + std::exchange(size, size + more), more);
}

SITE void append_numbers(std::vector<long>& numbers) {
  for (long count = 0; count < 2000; ++count) numbers.push_back(count);
  used(0);
}

SITE void* take_from_pool(std::size_t size) {
  static std::vector<char*> chunks(64);
  static std::size_t count = 0;
  static std::size_t room = 0;
  static std::size_t chunk_size = (2 << 20) / number;
  if (room < size) {
    room = chunk_size *= number;
    chunks.at(count++) = static_cast<char*>(used(std::malloc(chunk_size)));
  }
  return chunks[count - 1] + chunk_size - std::exchange(room, room - size);
}

SITE void* map_shared(std::size_t size) {
  return used(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

SITE std::string read_note() {
  std::string note(300, 'n');
  used(note.data());
  return note;
}

SITE void file_record(Office& office, std::string note) {
  const auto record = std::make_shared<Record>();
  record->note = std::move(note);
  record->owner.assign(60, 'o');
  office.records[std::ssize(office.records)] = record;
  used(0);
}

namespace {

void grow_vector() {
  std::vector<long> numbers;
  numbers.reserve(number);
  numbers.resize(number / 4);
  every(0.01, [&] { append_numbers(numbers); });
}

void keep_records() {
  const auto office = std::make_unique<Office>();
  every(0.005, [&] {
    for (int count = 0; count < 10; ++count) file_record(*office, read_note());
  });
}

void warm_up() {
  std::unordered_map<long, std::string> cache;
  const double keys = between(1000, 4000);
  every(0.005, [&] {
    for (int count = 0; count < 10; ++count)
      cache.try_emplace(static_cast<long>(between(0, keys)), 500, 'x');
  });
}

void work_in_bursts() {
  while (true) {
    std::vector<std::string> batch;
    for (const double end = now() + between(0.1, 2); now() < end; usleep(500))
      batch.emplace_back(static_cast<std::size_t>(between(100, 2000)), 'x');
    batch = std::vector<std::string>();
    usleep(static_cast<useconds_t>(between(0, 1e6)));
  }
}

void expire_entries() {
  std::deque<std::pair<double, std::string>> entries;
  in_phases(
      0.2, 1.5, [] { return static_cast<long>(between(1, 20)); },
      [&](long arrivals) {
        for (; arrivals > 0; --arrivals) entries.emplace_back(now() + 1, std::string(1000, 'x'));
        while (entries.front().first < now()) entries.pop_front();
      });
}

void vary_backlog() {
  std::deque<std::string> queue;
  in_phases(
      0.1, 0.8, [] { return between(0, 3) < 1 ? 16L : 4L; },
      [&](long arrivals) {
        for (; arrivals > 0; --arrivals) queue.emplace_back(1000, 'x');
        for (int served = 0; served < 10 && !queue.empty(); ++served) queue.pop_front();
      });
}

void fill_shared() {
  auto* const pool = static_cast<char*>(map_shared(256 << 20));
  every(0.01, [&] { written(pool + steps % 16384 * 16384, 16384); });
}

struct Load {
  std::string_view name;
  void (*run)();
};
constexpr auto loads = std::to_array<Load>({
    {"rare-loss", [] { serve_hot(false); }},
    {"rare-keep", [] { serve_hot(true); }},
    {"stops", lose_for_a_while},
    {"leaky-bursts", [] { every(0.9, keep_a_burst); }},
    {"realloc", [] { every(0.01, [] { extend_buffer(steps == 0 ? 32 << 20 : 16384); }); }},
    {"vector", grow_vector},
    {"pool", [] { every(0.015, [] { written(take_from_pool(10240), 10240); }); }},
    {"shared-leak", [] { every(0.01, [] { written(map_shared(16384), 16384); }); }},
    {"records", keep_records},
    {"warming", warm_up},
    {"bursts", work_in_bursts},
    {"expiring", expire_entries},
    {"backlog", vary_backlog},
    {"shared-fill", fill_shared},
});

}  // namespace

int main(int argc, char** argv) {
  number = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 0;
  const auto* const load = std::ranges::find(loads, argv[1], &Load::name);
  require(load != loads.end(), "a known load");
  start_thread(
      [](void* index) -> void* {
        loads.at(reinterpret_cast<std::size_t>(index)).run();
        return nullptr;
      },
      load - loads.begin());
  serve([](Command) { say("steps", steps.load()); });
  _exit(0);
}
