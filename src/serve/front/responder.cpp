#include "responder.h"

#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/text.h"

namespace heapspy {
namespace {

bool is_on_loopback() {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  getsockname(front_listener, reinterpret_cast<sockaddr*>(&address), &size);
  if (address.sin6_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&address.sin6_addr);
  sockaddr_in older{};
  std::memcpy(&older, &address, sizeof older);
  return ntohl(older.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool is_numeric_or_local(std::string_view host) {
  if (host.starts_with('[')) return true;
  const std::string_view name = take_until(host, ':');
  return name == "localhost" || name.find_first_not_of("0123456789.") == std::string_view::npos;
}

}  // namespace

std::variant<Response, const Route*> choose_response(MHD_Connection& request,
                                                     std::string_view method, std::string_view path,
                                                     Seconds age, Pages& pages) {
  if (method != "GET" && method != "HEAD")
    return Response{MHD_HTTP_METHOD_NOT_ALLOWED, "heapspy is read-only.\n"};
  // A web page could otherwise point its own name at loopback, and read the report.
  const char* const host = MHD_lookup_connection_value(&request, MHD_HEADER_KIND, "Host");
  if (host != nullptr && is_on_loopback() && !is_numeric_or_local(host))
    return Response{MHD_HTTP_FORBIDDEN,
                    "On loopback, ask for localhost or for the address itself.\n"};
  const auto* const route = std::ranges::find(routes, path, &Route::path);
  if (route == routes.end())
    return Response{MHD_HTTP_NOT_FOUND,
                    "There are /, /metrics, /debug/pprof/heap and /report.json.\n"};
  const Message* const page = pages.find(*route, age);
  if (page == nullptr) return route;
  if (page->kind != Message::Kind::answer)
    return Response{MHD_HTTP_SERVICE_UNAVAILABLE, page->text};
  return Response{MHD_HTTP_OK, page->text, route->content_type};
}

MHD_Result queue_response(MHD_Connection& request, const Response& response) {
  const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> made(
      MHD_create_response_from_buffer(response.body.size(), const_cast<char*>(response.body.data()),
                                      MHD_RESPMEM_MUST_COPY),
      MHD_destroy_response);
  if (!made) return MHD_NO;
  for (const auto& [name, value] : {std::pair("Content-Type", response.content_type),
                                    {"X-Content-Type-Options", "nosniff"},
                                    {"Cache-Control", "no-store"},
                                    {"Allow", "GET, HEAD"},
                                    {"Connection", "close"}})
    MHD_add_response_header(made.get(), name, value);
  return MHD_queue_response(&request, response.status, made.get());
}

}  // namespace heapspy
