// No leak: trees of random sizes are all deleted, and malloc keeps room for the largest so far.

#include <cJSON.h>

#include "steps.h"

static __attribute__((noinline)) void publish(long readings) {
  cJSON* list = cJSON_CreateArray();
  for (long index = 0; index < readings; ++index) {
    cJSON* reading = cJSON_CreateObject();
    require(cJSON_AddStringToObject(reading, "sensor", "boiler room") != NULL);
    require(cJSON_AddItemToArray(list, reading));
  }
  char* text = cJSON_PrintUnformatted(list);
  require(text != NULL);
  cJSON_free(text);
  cJSON_Delete(list);
}

static void step(void) {
  publish(random() % 1000);
}

int main(void) {
  return take_steps(step);
}
