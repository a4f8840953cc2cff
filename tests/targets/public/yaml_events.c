// The parser is deleted, but not its events, which own the text of the scalars.

#include <yaml.h>

#include "steps.h"

static __attribute__((noinline)) int count_scalars(const char* text) {
  yaml_parser_t parser;
  yaml_event_t event;
  int count = 0;
  require(yaml_parser_initialize(&parser));
  yaml_parser_set_input_string(&parser, (const unsigned char*)text, strlen(text));
  do {
    require(yaml_parser_parse(&parser, &event));
    count += event.type == YAML_SCALAR_EVENT;
  } while (event.type != YAML_STREAM_END_EVENT);
  yaml_parser_delete(&parser);
  return count;
}

static void step(void) {
  require(count_scalars("name: gateway\n"
                        "motto: 'open at all hours, in all weathers'\n"
                        "ports: [80, 443, 8080]\n"
                        "limits:\n"
                        "  memory: 512M\n"
                        "  files: 1024\n") == 13);
}

int main(void) {
  return take_steps(step);
}
