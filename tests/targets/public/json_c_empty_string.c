// json-c 0.16 forgets a string's separate buffer when the string is set to "".

#include <json.h>

#include "steps.h"

static json_object* status;

static __attribute__((noinline)) void show_status(const char* text) {
  require(json_object_set_string(status, text));
}

static void step(void) {
  for (int job = 0; job < 10; ++job) {
    show_status("copying the night's orders from the front desk to the warehouse");
    show_status("");
  }
}

int main(void) {
  status = json_object_new_string("idle");
  return take_steps(step);
}
