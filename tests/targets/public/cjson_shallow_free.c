// cJSON_free releases only the root of a tree. cJSON_Delete was meant.

#include <cJSON.h>

#include "steps.h"

static __attribute__((noinline)) int count_fields(const char* text) {
  cJSON* order = cJSON_Parse(text);
  const int count = cJSON_GetArraySize(order);
  cJSON_free(order);
  return count;
}

static void step(void) {
  require(count_fields("{\"id\":7,\"buyer\":{\"city\":\"Oslo\"},\"items\":[\"rope\",\"tar\"]}") ==
          3);
}

int main(void) {
  return take_steps(step);
}
