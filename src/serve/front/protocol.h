#pragma once

#include <array>
#include <cstdint>

namespace heapspy {

// Between heapspy and heapspy-http, which it starts with these descriptors open. For each byte on
// `requests`, a Content, heapspy fills the file `body` and sends one on `answers`.
struct FrontProtocol {
  enum Descriptors : std::uint8_t { listener = 3, requests, answers, body };

  static constexpr char ready = 0x7f;  // The first byte on `requests`.
  static constexpr char is_page = '+';
  static constexpr char is_error = '-';
};

enum class Content : std::uint8_t { html, metrics, pprof, json };

struct Route {
  const char* path;
  Content content;
  const char* content_type;
};

inline constexpr auto routes = std::to_array<Route>({
    {"/", Content::html, "text/html; charset=utf-8"},
    {"/metrics", Content::metrics, "text/plain; version=0.0.4; charset=utf-8"},
    {"/debug/pprof/heap", Content::pprof, "application/octet-stream"},
    // What Parca and Pyroscope ask for unless they are told otherwise.
    {"/debug/pprof/allocs", Content::pprof, "application/octet-stream"},
    {"/report.json", Content::json, "application/json"},
});

}  // namespace heapspy
