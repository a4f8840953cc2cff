// Holders as C has them. `g_scratch` is reused memory, with a stale pointer to main's queue.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { count = 1000 };

typedef struct {
  char* body;
  long numbers[20];
} Request;

// Its blocks would look the same, so only a hint can tell.
struct reply {
  char* text;
  long times[20];
} g_reply;

struct job {
  struct job *next, *previous;
  void* payload;
};

struct value {
  int kind;
  union {
    long number;
    Request* request;
  } as;
};

struct table {
  long length;
  char* names[];
};

struct {
  struct job *first, *last;
} g_jobs;
struct value* g_values;
struct table* g_table;
void* volatile g_scratch;

static Request* new_request(void) {
  Request* const request = calloc(1, sizeof *request);
  request->body = memset(calloc(1, 600), 'x', 599);
  return request;
}

int main(void) {
  char** volatile queue = calloc(count, sizeof *queue);
  void* volatile* const temporary = malloc(512);
  temporary[8] = (void*)queue;
  free((void*)temporary);
  g_scratch = malloc(512);

  g_values = calloc(count, sizeof *g_values);
  g_table = calloc(1, sizeof *g_table + count * sizeof(char*));
  for (int index = 0; index < count; ++index) {
    struct job* const job = calloc(1, sizeof *job);
    *job = (struct job){NULL, g_jobs.last, new_request()};
    *(g_jobs.last ? &g_jobs.last->next : &g_jobs.first) = job;
    g_jobs.last = job;
    g_values[index].as.request = new_request();
    g_table->names[index] = strdup("a name that no report may show by itself");
    queue[index] = calloc(1, 1000);
  }
  puts("ready");
  return fflush(stdout) != 0 || getchar() != EOF || queue[0] == NULL;
}
