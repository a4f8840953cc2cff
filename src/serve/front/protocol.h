#pragma once

#include <array>
#include <cstdint>

namespace heapspy {

// heapspy starts heapspy-http with these descriptors open. On the channel, the topic of a request
// is a Content.
inline constexpr int front_listener = 3;
inline constexpr int front_channel = 4;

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
