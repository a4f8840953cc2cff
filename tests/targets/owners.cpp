// owners NAME: a load whose answer shows only when sites are grouped by owner, and the owner is
// counted. Any command is answered with the number of steps so far. tests/support/owner_cases.py
// has the right answers.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <memory>
#include <random>
#include <string_view>
#include <vector>

#include "installed_header.h"
#include "target.h"

namespace {

std::atomic<long> steps;

std::size_t below(std::size_t limit) {
  thread_local std::mt19937 random(gettid());
  return random() % limit;
}

// It makes up for lost time, since a load that slows down looks like a cache that fills.
void every(double seconds, const auto& step) {
  for (double due = now();; ++steps) {
    step();
    due += seconds;
    if (const double left = due - now(); left > 0) usleep(static_cast<useconds_t>(left * 1e6));
  }
}

char* written(void* block, std::size_t size) {
  return static_cast<char*>(used(std::memset(used(block), 1, size)));
}

struct Cell {
  std::array<long, 3> figures;
};
struct Row {
  Cell* cells;
  std::size_t length;
};
struct Connection {
  std::array<char, 6000> buffer;
};
struct Link {
  Link* next;
};

}  // namespace

std::array<char*, 20000> g_frames;
std::array<Row, 6> g_rows;
std::array<char*, 48> g_log;
std::array<char*, 4000> g_slots;
std::array<std::function<void()>, 50000> g_timeouts;
std::array<std::shared_ptr<Connection>, 12> g_latest;
Link* g_links;
std::array<char*, 20000> g_accepted;
std::array<char*, 20000> g_rejected;
notebook::Pages g_pages;

// The name is also that of a part of Rust's library.
namespace core {

[[gnu::noipa]] void decode() {
  written(std::malloc(280), 280);
}
[[gnu::noipa]] void encode() {
  written(std::malloc(840), 840);
}

}  // namespace core

[[gnu::noipa]] void keep_frame() {
  g_frames.at(steps) = written(std::malloc(24000), 24000);
}

[[gnu::noipa]] void descend(std::size_t depth) {
  depth > 0 ? descend(depth - 1) : keep_frame();
  used(&depth);
}

[[gnu::noipa]] void copy_request(bool fails) {
  char* const copy = written(std::malloc(700), 700);
  if (!fails) std::free(copy);
}

[[gnu::noipa]] void serve_requests() {
  every(0.004, [] { copy_request(below(3) == 0); });
}

[[gnu::noipa]] void add_cell(Row& row) {
  void* const longer = std::realloc(row.cells, ++row.length * sizeof(Cell));
  require(longer != nullptr, "realloc");
  row.cells = static_cast<Cell*>(longer);
  row.cells[row.length - 1] = {{1, 2, 3}};
}

[[gnu::noipa]] void replace(char*& slot, std::size_t size) {
  std::free(slot);
  slot = written(std::malloc(size), size);
}

[[gnu::noipa]] void load_page(char*& slot) {
  if (slot == nullptr) slot = written(std::malloc(4000), 4000);
}

[[gnu::noipa]] std::shared_ptr<Connection> open_connection() {
  return std::make_shared<Connection>();
}

[[gnu::noipa]] void set_timeout(const std::shared_ptr<Connection>& connection) {
  g_timeouts.at(steps / 8) = [connection] { used(connection.get()); };
}

[[gnu::noipa]] void take_order() {
  used(g_pages.write<8>("an order"));
}

[[gnu::noipa]] void push_link() {
  g_links = new Link{g_links};
}

[[gnu::noipa]] void keep_roomy_buffer() {
  g_frames.at(steps) = written(std::malloc(65536), 8192);
}

[[gnu::noipa]] void file_claim() {
  (below(5) < 3 ? g_accepted : g_rejected).at(steps) = written(std::malloc(1000), 1000);
}

namespace {

void extend_rows() {
  every(0.05, [] {
    for (std::size_t turn = 0; turn < 80 * g_rows.size(); ++turn) add_cell(g_rows.at(turn / 80));
    for (long line = 0; line < 3; ++line) replace(g_log.at((3 * steps + line) % g_log.size()), 90);
  });
}

void turn_pool_over() {
  every(0.004, [] { replace(g_slots.at(below(g_slots.size())), 360); });
}

void accept_connections() {
  every(0.002, [] {
    const auto connection = open_connection();
    g_latest.at(steps % g_latest.size()) = connection;
    if (steps % 8 == 0) set_timeout(connection);
  });
}

void serve_on_three_threads() {
  for (int worker = 0; worker < 2; ++worker)
    start_thread(
        [](void*) -> void* {
          serve_requests();
          return nullptr;
        },
        0);
  serve_requests();
}

struct Load {
  std::string_view name;
  void (*run)();
};
constexpr auto loads = std::to_array<Load>({
    {"many-stacks", [] { every(0.08, [] { descend(below(48)); }); }},
    {"threads", serve_on_three_threads},
    {"rows", extend_rows},
    {"full-pool", turn_pool_over},
    {"slow-warm-up", [] { every(0.008, [] { load_page(g_slots.at(below(g_slots.size()))); }); }},
    {"shared-copy", accept_connections},
    {"header", [] { every(0.004, take_order); }},
    {"namespace", [] { every(0.004, [] { core::decode(), core::encode(); }); }},
    {"small-blocks", [] { every(0.0002, push_link); }},
    {"two-holders", [] { every(0.004, file_claim); }},
    {"partly-touched", [] { every(0.02, keep_roomy_buffer); }},
});

}  // namespace

// The load has the main thread.
int main(int /*argc*/, char** argv) {
  const auto* const load = std::ranges::find(loads, argv[1], &Load::name);
  require(load != loads.end(), "a known load");
  if (load->run == turn_pool_over) {
    for (char*& slot : g_slots) replace(slot, 360);
  }
  start_thread(
      [](void*) -> void* {
        serve([](Command) { say("steps", steps.load()); });
        _exit(0);
      },
      0);
  load->run();
}
