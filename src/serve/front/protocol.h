#pragma once

#include <array>
#include <cstdint>

namespace heapspy {

// heapspy starts heapspy-http with these descriptors open. On the channel, the topic of a request
// and of its answer is a Content. After `finish`, answers are from the final report.
inline constexpr int front_listener = 3;
inline constexpr int front_channel = 4;

enum class Content : std::uint8_t { html, metrics, pprof, json, page_data };

// Which copy of its content a route gives. The last two keep a request waiting.
enum class Edition : std::uint8_t { recent, next, last };

struct Route {
  const char* path;
  Content content;
  const char* content_type;
  Edition edition = Edition::recent;
};

inline constexpr auto routes = std::to_array<Route>({
    {"/", Content::html, "text/html; charset=utf-8"},
    {"/metrics", Content::metrics, "text/plain; version=0.0.4; charset=utf-8"},
    {"/debug/pprof/heap", Content::pprof, "application/octet-stream"},
    // What Parca and Pyroscope ask for unless they are told otherwise.
    {"/debug/pprof/allocs", Content::pprof, "application/octet-stream"},
    {"/report.json", Content::json, "application/json"},
    // By these the page follows the watch.
    {"/page/next.json", Content::page_data, "application/json", Edition::next},
    {"/page/last.json", Content::page_data, "application/json", Edition::last},
});

}  // namespace heapspy
