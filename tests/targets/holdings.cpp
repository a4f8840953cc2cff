// Each command makes that many blocks, and drops or holds them in the way that it names.

#include <sys/epoll.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>

#include "processor.h"
#include "target.h"

struct Node {
  Node* next;
  std::array<char, 48> payload;
};

struct Session {
  virtual ~Session() = default;
  std::array<char, 100> name{};
};

Node* g_sessions;
std::array<Session*, 10000> g_objects;

namespace {

constexpr std::size_t most = 10000;

// Not optimised away, and not a pointer that a scan can see.
void drop(const void* block) {
  used(block);
}

[[gnu::noinline]] void wipe_stack() {
  std::array<char, 8192> junk{};
  used(junk.data());
}

// Where the allocator's stale copies of the pointer are beyond the caller's red zone.
[[gnu::noinline]] void* allocate_deep_down() {
  std::array<char, 512> padding{};
  used(padding.data());
  return used(std::calloc(1, 40));
}

Node* new_node(Node* next) {
  auto* const node = static_cast<Node*>(used(std::calloc(1, sizeof(Node))));
  node->next = next;
  return node;
}

void* map_pages(int advice) {
  void* const pages = mmap(nullptr, most * 8, PROT_READ | PROT_WRITE,
                           (advice < 0 ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
  if (advice > 0) madvise(pages, most * 8, advice);
  return pages;
}

std::atomic<bool> is_holding;

}  // namespace

SITE void lose_pointers(long /*index*/) {
  drop(std::strcpy(static_cast<char*>(used(std::calloc(1, 200))), "a secret"));
}
SITE void lose_cycles(long /*index*/) {
  Node* const first = new_node(nullptr);
  first->next = new_node(first);
  drop(first);
}
SITE void lose_objects(long /*index*/) {
  drop(new Session);
}
SITE void lose_large(long /*index*/) {
  drop(std::memset(std::malloc(1 << 20), 1, 4096));
}
SITE void* make_name() {
  return used(std::calloc(1, 300));
}
SITE void lose_records(long /*index*/) {
  auto** const record = static_cast<void**>(used(std::calloc(1, 80)));
  record[3] = make_name();
  drop(static_cast<const void*>(record));
}
SITE void hold_in_list(long /*index*/) {
  g_sessions = new_node(g_sessions);
}
SITE void hold_objects(long index) {
  used(g_objects.data())[index] = new Session;
}
SITE void hold_by_interior(long index) {
  static std::array<char*, most> insides;
  used(insides.data())[index] = static_cast<char*>(used(std::calloc(1, 24))) + 16;
}
SITE void hold_by_tag(long index) {
  static std::array<std::uint64_t, most> boxes;
  used(boxes.data())[index] =
      reinterpret_cast<std::uintptr_t>(std::calloc(1, 40)) | (~address_bits ^ 6ULL << 48) | 1;
}
SITE void hold_packed(long index) {
  static char* const bytes = static_cast<char*>(std::calloc(most, 9));
  const void* const block = std::calloc(1, 40);
  std::memcpy(used(bytes) + 9 * index + 1, static_cast<const void*>(&block), sizeof block);
}
SITE void hold_thread_local(long /*index*/) {
  thread_local Node* list;
  *used(&list) = new_node(list);
}
template <int Advice>
void hold_in_mapping(long index) {
  static auto** const slots = static_cast<void**>(map_pages(Advice));
  used(slots)[index] = std::calloc(1, 40);
}
SITE void hold_in_epoll(long /*index*/) {
  static const int poller = epoll_create1(0);
  epoll_event event{.events = 0, .data = {.ptr = std::calloc(1, 40)}};
  require(epoll_ctl(poller, EPOLL_CTL_ADD, dup(STDIN_FILENO), &event) == 0, "epoll_ctl");
}
SITE void* hold_in_register(void* /*argument*/) {
  const std::uintptr_t hidden = used(~reinterpret_cast<std::uintptr_t>(allocate_deep_down()));
  wipe_stack();
  std::uintptr_t block = ~used(hidden);
  block = used(block);
  is_holding.store(true, std::memory_order_relaxed);  // On ARMv5 a barrier would be a call.
  while (true) block = used(block);
}
SITE void hold_on_stack(void (*wait)()) {
  std::array<void*, 20> blocks{};
  for (void*& block : blocks) block = std::calloc(1, 40);
  used(blocks.data());
  is_holding = true;
  wait();
  used(blocks.data());
}
SITE void cache_free_blocks(long /*index*/) {
  std::array<void*, 300> blocks{};
  for (std::size_t index = 0; index < blocks.size(); ++index)
    blocks[index] = used(std::malloc(index % 10 * 16));
  for (void* block : blocks) std::free(block);
}
// An overflow runs into the next chunk's size.
SITE void corrupt_heap(long /*index*/) {
  static std::array<char*, 2> blocks;
  blocks = {static_cast<char*>(std::malloc(5000)), static_cast<char*>(std::malloc(5000))};
  std::memset(used(used(blocks.data())[0]), 0x41, 5008);
}

int main() {
  struct Way {
    std::string_view name;
    void (*step)(long);
  };
  static constexpr auto in_thread = [](void* (*body)(void*)) {
    is_holding = false;
    start_thread(body);
    while (!is_holding) sched_yield();
  };
  static constexpr auto ways = std::to_array<Way>({
      {"pointers", lose_pointers},
      {"cycles", lose_cycles},
      {"lost-objects", lose_objects},
      {"large", lose_large},
      {"records", lose_records},
      {"list", hold_in_list},
      {"objects", hold_objects},
      {"interior", hold_by_interior},
      {"tagged", hold_by_tag},
      {"packed", hold_packed},
      {"thread-local", hold_thread_local},
      {"mapping", hold_in_mapping<0>},
      {"shared", hold_in_mapping<-1>},
      {"unforked", hold_in_mapping<MADV_DONTFORK>},
      {"wiped", hold_in_mapping<MADV_WIPEONFORK>},
      {"epoll", hold_in_epoll},
      {"cached", cache_free_blocks},
      {"corrupt", corrupt_heap},
      {"register", [](long) { in_thread(hold_in_register); }},
      {"stack",
       [](long) {
         in_thread([](void*) -> void* { return hold_on_stack([] { pause(); }), nullptr; });
       }},
      {"ended-thread",
       [](long) {
         pthread_join(start_thread([](void*) -> void* { return lose_pointers(0), nullptr; }),
                      nullptr);
       }},
  });
  serve([](Command command) {
    for (const Way& way : ways) {
      for (long index = 0; way.name == command.word && index < command.number; ++index)
        way.step(index);
    }
    wipe_stack();
    say("done");
  });
}
