// Pools whose slots leak, and things that only look like pools. "KIND N" serves N requests, and
// every third one keeps its slot.

#include <sys/mman.h>

#include <array>
#include <cstring>
#include <mutex>
#include <string>

#include "target.h"

#ifdef __clang__
#define APART [[gnu::noinline]]
#else
#define APART [[gnu::noipa]]
#endif

// One list, in a global.
struct Ticket {
  Ticket* next;
  std::array<char, 192> body;
};
Ticket* spare_tickets = nullptr;
std::array<Ticket*, 4096> ticket_pages;
std::size_t ticket_page_count = 0;

extern "C" APART void shelve_ticket(Ticket* ticket) {
  ticket->next = spare_tickets;
  spare_tickets = ticket;
}

extern "C" APART Ticket* draw_ticket() {
  if (spare_tickets == nullptr) {
    constexpr std::size_t count = 1000;
    auto* const page = static_cast<Ticket*>(std::malloc(count * sizeof(Ticket)));
    ticket_pages.at(ticket_page_count++) = page;
    for (std::size_t index = 0; index < count; ++index) shelve_ticket(&page[index]);
  }
  Ticket* const ticket = spare_tickets;
  spare_tickets = ticket->next;
  return ticket;
}

// It has a list of tickets too, but not the pool's.
Ticket* audited = nullptr;
extern "C" APART void audit_ticket(Ticket* ticket) {
  ticket->next = audited;
  audited = ticket;
}

// An object, with a lock, mapped chunks, a header on each slot, and a slow path of its own.
class Arena {
 public:
  APART void* acquire() {
    const std::lock_guard lock(mutex_);
    if (free_ == nullptr) grow();
    Header* const header = free_;
    free_ = header->next;
    return header + 1;
  }

  APART void release(void* slot) {
    if (slot == nullptr) return;
    const std::lock_guard lock(mutex_);
    Header* const header = static_cast<Header*>(slot) - 1;
    header->next = free_;
    free_ = header;
  }

 private:
  struct Header {
    std::uint64_t tag;
    Header* next;
  };

  APART void grow() {
    constexpr std::size_t size = 256 << 10;
    constexpr std::size_t slot = 336;
    char* const chunk = static_cast<char*>(
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (std::size_t offset = 0; offset + slot <= size; offset += slot)
      free_ = new (chunk + offset) Header{offset, free_};
  }

  std::mutex mutex_;
  Header* free_ = nullptr;
};

// A list for each of several sizes.
struct Cell {
  Cell* next;
};
std::array<Cell*, 4> cells_by_class;

extern "C" APART void* cell_for(int tag, std::size_t size) {
  used(tag);
  const std::size_t number = (size - 1) / 256;
  if (cells_by_class[number] == nullptr) {
    constexpr std::size_t page_size = 128 << 10;
    const std::size_t each = (number + 1) * 256;
    char* const page = static_cast<char*>(std::malloc(page_size));
    for (std::size_t offset = 0; offset + each <= page_size; offset += each)
      cells_by_class[number] = new (page + offset) Cell{cells_by_class[number]};
  }
  Cell* const cell = cells_by_class[number];
  cells_by_class[number] = cell->next;
  return cell;
}

extern "C" APART void end_cell(std::size_t size, void* slot) {
  Cell*& head = cells_by_class[(size - 1) / 256];
  head = new (slot) Cell{head};
}

SITE void serve_ticket(long request) {
  Ticket* const ticket = draw_ticket();
  ticket->body.fill(1);
  if (request % 3 == 0) return;
  shelve_ticket(ticket);
}

SITE void serve_arena(Arena& arena, long request) {
  void* const slot = used(std::memset(arena.acquire(), 1, 320));
  if (request % 3 == 0) return;
  arena.release(slot);
}

SITE void serve_cell(long request) {
  const std::size_t size = request % 2 == 0 ? 200 : 700;
  void* const cell = cell_for(7, size);
  used(std::memset(static_cast<Cell*>(cell) + 1, 1, size - sizeof(Cell)));
  if (request % 3 == 0) return;
  end_cell(size, cell);
}

// Each short string points into itself.
std::array<std::string*, 4096> tables;
SITE void serve_table(long request) {
  if (request % 1000 == 0) tables.at(request / 1000) = new std::string[4000];
}

int main() {
  Arena arena;
  long request = 0;
  serve([&](Command command) {
    for (const long end = request + command.number; request < end; ++request) {
      if (command.word == "ticket") serve_ticket(request);
      if (command.word == "arena") serve_arena(arena, request);
      if (command.word == "cell") serve_cell(request);
      if (command.word == "table") serve_table(request);
      if (command.word == "audit") audit_ticket(draw_ticket());
    }
    say("done");
  });
}
