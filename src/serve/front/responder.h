#pragma once

#include <microhttpd.h>

#include <string_view>
#include <variant>

#include "pages.h"

namespace heapspy {

struct Response {
  unsigned status;
  std::string_view body;  // It lasts until the pages next change.
  const char* content_type = "text/plain; charset=utf-8";
};

// A request's response, or else the route whose page it has to wait for.
std::variant<Response, const Route*> choose_response(MHD_Connection& request,
                                                     std::string_view method, std::string_view path,
                                                     Seconds age, Pages& pages);
MHD_Result queue_response(MHD_Connection& request, const Response& response);

}  // namespace heapspy
