// evhttp_send_reply drains the buffer that it is given, but the caller still has to free it.
// The program is its own client, on loopback.

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

#include "steps.h"

static struct event_base* loop;
static struct evhttp_connection* client;

static __attribute__((noinline)) void answer_request(struct evhttp_request* request, void* unused) {
  (void)unused;
  struct evbuffer* body = evbuffer_new();
  require(evbuffer_add(body, "healthy\n", 8) == 0);
  evhttp_send_reply(request, HTTP_OK, "OK", body);
  require(evbuffer_get_length(body) == 0);
}

static void on_reply(struct evhttp_request* request, void* unused) {
  (void)unused;
  require(request && evhttp_request_get_response_code(request) == HTTP_OK);
  event_base_loopbreak(loop);
}

static void step(void) {
  for (int count = 0; count < 2; ++count) {
    struct evhttp_request* request = evhttp_request_new(on_reply, NULL);
    require(evhttp_make_request(client, request, EVHTTP_REQ_GET, "/health") == 0);
    require(event_base_dispatch(loop) == 0);
  }
}

int main(void) {
  loop = event_base_new();
  struct evhttp* server = evhttp_new(loop);
  evhttp_set_gencb(server, answer_request, NULL);
  struct evhttp_bound_socket* listener = evhttp_bind_socket_with_handle(server, "127.0.0.1", 0);
  require(listener != NULL);
  struct sockaddr_in address = {0};
  socklen_t size = sizeof address;
  require(getsockname(evhttp_bound_socket_get_fd(listener), (void*)&address, &size) == 0);
  client = evhttp_connection_base_new(loop, NULL, "127.0.0.1", ntohs(address.sin_port));
  return take_steps(step);
}
