// A list, a hash table of lists and an array, in each of which one element is far the largest.

#include <stdio.h>
#include <stdlib.h>

enum { count = 300, bucket_count = 16 };

struct client {
  struct client* next;
  char* inbox;
};

struct entry {
  struct entry* next;
  char* value;
};

struct upload {
  char* head;
  char* body;
};

struct client* g_clients;
struct entry** g_buckets;
struct upload* g_uploads;

int main(void) {
  g_buckets = calloc(bucket_count, sizeof *g_buckets);
  g_uploads = calloc(count, sizeof *g_uploads);
  for (int index = 0; index < count; ++index) {
    const size_t size = index == 77 ? 100000 : 200;
    struct client* const client = malloc(sizeof *client);
    *client = (struct client){g_clients, calloc(1, size)};
    g_clients = client;
    struct entry* const entry = malloc(sizeof *entry);
    *entry = (struct entry){g_buckets[index % bucket_count], calloc(1, size)};
    g_buckets[index % bucket_count] = entry;
    g_uploads[index] = (struct upload){calloc(1, size / 2), calloc(1, size / 2)};
  }
  puts("ready");
  return fflush(stdout) != 0 || getchar() != EOF;
}
