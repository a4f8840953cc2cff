// inflateEnd is skipped when the data is damaged, as one message in eight is.

#include <zlib.h>

#include "steps.h"

static Bytef message[128];

static __attribute__((noinline)) int unpack_message(void) {
  Bytef text[128];
  z_stream stream = {
      .next_in = message, .avail_in = sizeof message, .next_out = text, .avail_out = sizeof text};
  require(inflateInit(&stream) == Z_OK);
  if (inflate(&stream, Z_FINISH) != Z_STREAM_END) return 0;
  return inflateEnd(&stream) == Z_OK;
}

static void step(void) {
  for (int index = 0; index < 8; ++index) {
    const Bytef is_damaged = index == 5;
    message[0] ^= is_damaged;
    require(unpack_message() != is_damaged);
    message[0] ^= is_damaged;
  }
}

int main(void) {
  const Bytef text[] = "all is well, all is well, all is well";
  uLongf size = sizeof message;
  require(compress(message, &size, text, sizeof text) == Z_OK);
  return take_steps(step);
}
