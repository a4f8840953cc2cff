// A native library that loses a block at each call, with a way in for each runtime. None of those
// needs the runtime's headers.

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { block_size = 2000 };

static void* volatile g_last;

__attribute__((noinline)) void lose_block(void) {
  g_last = memset(malloc(block_size), 1, block_size);  // lost
  g_last = NULL;
}

void Java_Work_loseBlock(void* environment, void* type) {
  lose_block();
}

// Perl's.
void xs_lose_block(void* interpreter, void* code) {
  lose_block();
}

// Node's.
__attribute__((weak)) int napi_create_function(void* environment, const char* name, size_t length,
                                               void* (*call)(void*, void*), void* data,
                                               void** function);

static void* call_from_node(void* environment, void* arguments) {
  lose_block();
  return NULL;
}

void* napi_register_module_v1(void* environment, void* exports) {
  void* function = NULL;
  napi_create_function(environment, "", 0, call_from_node, NULL, &function);
  return function;
}
