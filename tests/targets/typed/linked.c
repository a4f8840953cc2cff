// Collections that are linked by hand, each with something else that points into it. Every element
// has a buffer of 200 bytes.

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define APART __attribute__((noinline))

static uint32_t dice(uint32_t sides) {
  static uint32_t state = 1;
  state = state * 1664525U + 1013904223U;
  return (state >> 8) % sides;
}

static char* new_note(void) {
  return memset(calloc(1, 200), 'n', 199);
}

// A list with an index of a few of its blocks, which is declared first.
struct parcel {
  struct parcel *next, *previous;
  char* note;
  long weight;
};
struct parcel* g_sampled[8];
struct {
  struct parcel* seen[8];
  struct parcel* all;
} g_parcels;

APART static void add_parcel(void) {
  struct parcel* const parcel = malloc(sizeof *parcel);
  *parcel = (struct parcel){g_parcels.all, NULL, new_note(), 1};
  if (g_parcels.all) g_parcels.all->previous = parcel;
  g_parcels.all = g_parcels.seen[dice(8)] = parcel;
  if (dice(100) == 0) g_sampled[dice(8)] = parcel;
}

// Links in the middle of their structures. The two have one size, and their links one place.
struct ring {
  struct ring *after, *before;
};
struct session {
  long id;
  char* note;
  struct ring ring;
  long spare[2];
};
struct timer {
  long due, period;
  struct ring ring;
  char* note;
  void (*fire)(void);
};
struct office {
  struct ring sessions, timers;
}* g_office;

static void join(struct ring* head, struct ring* link) {
  *link = (struct ring){head, head->before};
  head->before = head->before->after = link;
}

APART static void fill_office(void) {
  g_office = malloc(sizeof *g_office);
  g_office->sessions = (struct ring){&g_office->sessions, &g_office->sessions};
  g_office->timers = (struct ring){&g_office->timers, &g_office->timers};
  for (long index = 0; index < 2300; ++index) {
    struct session* const session = malloc(sizeof *session);
    *session = (struct session){.id = index + 1, .note = new_note()};
    join(&g_office->sessions, &session->ring);
    if (index >= 1700) continue;
    struct timer* const timer = malloc(sizeof *timer);
    *timer = (struct timer){index + 1, 1000, .note = new_note(), .fire = abort};
    join(&g_office->timers, &timer->ring);
  }
}

// A queue by macros, with a cursor that rests on its tail.
struct letter {
  char* note;
  TAILQ_ENTRY(letter) link;
  long stamps[5];
};
struct letter* g_last_posted;
TAILQ_HEAD(, letter) g_letters = TAILQ_HEAD_INITIALIZER(g_letters);

APART static void post_letter(void) {
  struct letter* const letter = calloc(1, sizeof *letter);
  letter->note = new_note();
  TAILQ_INSERT_TAIL(&g_letters, letter, link);
  g_last_posted = letter;
}

// A cache, whose list and table both have all of it.
struct page {
  struct page *newer, *older, *in_bucket;
  char* note;
  long key[6];
};
struct {
  struct page* newest;
  struct page** buckets;
} g_cache;

APART static void cache_page(void) {
  struct page* const page = calloc(1, sizeof *page);
  struct page** const bucket = &g_cache.buckets[dice(1024)];
  *page = (struct page){NULL, g_cache.newest, *bucket, new_note(), {1}};
  if (g_cache.newest) g_cache.newest->newer = page;
  g_cache.newest = *bucket = page;
}

// A tree, with a pointer to the node that was last looked up.
struct word {
  struct word *left, *right, *parent;
  char* note;
  long key, counts[7];
};
struct word* g_found;
struct word* g_words;

APART static void add_word(void) {
  struct word* const word = calloc(1, sizeof *word);
  struct word** place = &g_words;
  word->key = dice(1 << 20);
  word->note = new_note();
  for (; *place; place = word->key < (*place)->key ? &(*place)->left : &(*place)->right)
    word->parent = *place;
  *place = word;
  if (dice(50) == 0) g_found = word;
}

// A list whose second block was something else before, which a global still points to.
struct event {
  long serial;
  char* note;
  struct event* next;
  long spare[11];
};
struct step {
  long id;
  char* name;
  struct step* parent;
  long spare[11];
};
struct plan {
  long id;
  char* name;
  struct step* step;
  long spare[11];
};
struct plan* volatile g_first_plan;
struct {
  struct event *oldest, **end;
} g_events = {NULL, &g_events.oldest};

APART static void add_event(long serial) {
  struct event* const event = malloc(sizeof *event);
  *event = (struct event){.serial = serial, .note = new_note()};
  *g_events.end = event;
  g_events.end = &event->next;
}

// Chunks of ever larger size after a header, with a cursor into the newest.
struct chunk {
  size_t room;
  struct chunk* older;
  size_t used;
};
struct {
  char* cursor;
  struct chunk* newest;
} g_arena;

APART static void add_chunk(size_t room) {
  struct chunk* const chunk = calloc(1, sizeof *chunk + room);
  *chunk = (struct chunk){room, g_arena.newest, 16};
  g_arena.newest = chunk;
  g_arena.cursor = (char*)(chunk + 1) + chunk->used;
}

// A list of `void*`, and an array of tagged pointers.
struct cell {
  void* data;
  struct cell* rest;
}* g_orders;
struct order {
  char* note;
  FILE* log;
  int (*print)(const char*);
  long lines[13];
};
struct badge {
  long number;
  char* note;
  const char* kind;
  int (*print)(const char*);
  long spare[14];
};
void** g_badges;

APART static void add_order(void) {
  struct order* const order = malloc(sizeof *order);
  struct cell* const cell = malloc(sizeof *cell);
  *order = (struct order){new_note(), stderr, puts, {1}};
  *cell = (struct cell){order, g_orders};
  g_orders = cell;
}

APART static void* new_badge(long number) {
  struct badge* const badge = malloc(sizeof *badge);
  *badge = (struct badge){number, new_note(), "visitor", puts, {0}};
  return (char*)badge + 1;
}

// Each block ends with its name, and so is smaller than its structure.
struct host {
  struct host* next;
  char* note;
  union {
    char text[400];
    char* elsewhere;
  } name;
}* g_hosts;

APART static void add_host(void) {
  static volatile size_t size = offsetof(struct host, name) + 16;
  struct host* const host = calloc(1, size);
  host->next = g_hosts;
  host->note = new_note();
  g_hosts = host;
}

int main(void) {
  for (int left = 600; left > 0; --left) add_host();
  add_event(0);
  g_first_plan = malloc(sizeof *g_first_plan);
  free(g_first_plan);
  for (long serial = 1; serial < 1300; ++serial) add_event(serial);
  for (int left = 3000; left > 0; --left) add_parcel();
  fill_office();
  for (int left = 1900; left > 0; --left) post_letter();
  g_cache.buckets = calloc(1024, sizeof(struct page*));
  for (int left = 1500; left > 0; --left) cache_page();
  for (int left = 1100; left > 0; --left) add_word();
  for (size_t room = 1024; room <= 1 << 18; room *= 2) add_chunk(room);
  for (int left = 900; left > 0; --left) add_order();
  g_badges = calloc(700, sizeof *g_badges);
  for (int index = 0; index < 700; ++index) g_badges[index] = new_badge(index + 1);
  puts("ready");
  return fflush(stdout) != 0 || getchar() != EOF;
}
