// Takes much memory for a while. Sizes are in MiB.
//   export N   builds rows, says "up", and frees them at the next line
//   pinned N   the same, but the allocator keeps their memory
//   flood      builds rows until it is killed
//   fill       writes to one huge block until it is killed
//   reserve N  takes address space that it never touches, and keeps it until the next line
//   saw N      fills and empties a buffer of 40 MiB, N times

#include <malloc.h>
#include <sys/mman.h>

#include <cstring>

#include "target.h"

namespace {

constexpr std::size_t mebibyte = 1 << 20;
std::uint64_t seed = 1;

void await_line() {
  say("up");
  for (char letter = 0; letter != '\n';) require(read(STDIN_FILENO, &letter, 1) == 1, "read");
}

}  // namespace

struct Row {
  Row* next;
  std::size_t size;
};

SITE Row* make_row(Row* next) {
  const std::size_t size = 200 + next_random(seed) % 1600;
  auto* const row = static_cast<Row*>(used(std::malloc(size)));
  std::memset(row, 1, size);
  *row = {next, size};
  return row;
}

SITE void free_rows(Row*& rows) {
  while (rows != nullptr) {
    Row* const next = rows->next;
    std::free(rows);
    rows = next;
  }
}

SITE void* make_index(std::size_t size) {
  return used(std::memset(used(std::malloc(size)), 1, size));
}

// A tenth is in the index.
SITE void build_export(std::size_t size, bool pins) {
  void* const index = make_index(size / 10);
  Row* rows = nullptr;
  for (std::size_t made = size / 10; made < size; made += rows->size) rows = make_row(rows);
  if (pins) used(std::malloc(100'000));
  await_line();
  free_rows(rows);
  std::free(index);
  if (!pins) malloc_trim(0);
}

SITE void fill_block() {
  constexpr std::size_t size = std::size_t{1} << 30;
  char* const block = static_cast<char*>(used(std::malloc(size)));
  for (std::size_t done = 0; done < size; done += mebibyte) {
    used(std::memset(block + done, 1, mebibyte));
    usleep(500);
  }
  std::free(block);
}

SITE void reserve(std::size_t size) {
  void* const block = used(std::calloc(size, 1));
  void* const range = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  await_line();
  munmap(range, size);
  std::free(block);
}

SITE void make_tooth() {
  Row* rows = nullptr;
  for (int count = 0; count < 40'000; ++count) {
    rows = make_row(rows);
    if (count % 200 == 0) usleep(1000);
  }
  free_rows(rows);
  malloc_trim(0);
}

SITE void flood() {
  Row* rows = nullptr;
  for (int count = 0; count < 1'000'000; ++count) {
    rows = make_row(rows);
    if (count % 200 == 0) usleep(1000);
  }
  free_rows(rows);
}

int main() {
  serve([](Command command) {
    const std::size_t size = command.number * mebibyte;
    if (command.word == "export" || command.word == "pinned")
      build_export(size, command.word == "pinned");
    if (command.word == "flood") flood();
    if (command.word == "fill") fill_block();
    if (command.word == "reserve") reserve(size);
    for (long done = 0; command.word == "saw" && done < command.number; ++done) make_tooth();
    say("done");
  });
}
