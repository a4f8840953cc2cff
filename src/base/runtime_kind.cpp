#include "base/runtime_kind.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace heapspy {
namespace {

constexpr std::array known_opaque_runtimes = {
    OpaqueRuntime{
        .kind = RuntimeKind::java,
        .name = "Java",
        .symbol = "JNI_CreateJavaVM",
        .heap = "the Java heap",
        .heap_is_mapped = true,
        .maps_other_things = true,
        .is_traced = true,
        .tool = "jcmd",
        .how_to_see_heap = "Run `jcmd {} GC.class_histogram` now and later, to see which classes "
                           "pile up. GC.heap_dump shows what holds them.",
        .how_to_see_own_blocks =
            "Start it with -XX:NativeMemoryTracking=summary, and run `jcmd {} VM.native_memory`. "
            "Direct buffers last as long as their objects, which GC.class_histogram counts.",
        .how_to_name_code = "Start the JVM with -XX:+PreserveFramePointer, and run `jcmd PID "
                            "Compiler.perfmap` before the watch ends."},
    OpaqueRuntime{
        .kind = RuntimeKind::node,
        .name = "JavaScript",
        .symbol = "_ZN4node5StartEiPPc",  // node::Start
        .heap = "the JavaScript heap",
        .heap_is_mapped = true,
        .maps_other_things = true,
        .is_traced = true,
        .tool = "a heap snapshot",
        .how_to_see_heap = "Take a heap snapshot now and later (node --inspect, or "
                           "--heapsnapshot-signal), and compare the two in Chrome's DevTools.",
        .how_to_see_own_blocks =
            "Buffers, zlib streams and the like last until they are closed, or their objects are "
            "collected. A heap snapshot (node --inspect) shows what holds those.",
        .how_to_name_code = "Start node with --perf-basic-prof."},
    OpaqueRuntime{.kind = RuntimeKind::ruby,
                  .name = "Ruby",
                  .symbol = "ruby_init",
                  .heap = "the Ruby heap",
                  .heap_is_mapped = true,
                  .heap_is_in_malloc = true,
                  .is_traced = true,
                  .tool = "ObjectSpace.dump_all",
                  .how_to_see_heap =
                      "Have the program call ObjectSpace.dump_all (from objspace) now and "
                      "later, to see which objects pile up and what holds them.",
                  .how_to_name_code = "From Ruby 3.3, start it with --yjit-perf."},
    OpaqueRuntime{.kind = RuntimeKind::php,
                  .name = "PHP",
                  .symbol = "zend_mm_get_heap",
                  .heap = "the PHP heap",
                  .heap_is_mapped = true,
                  .heap_is_in_malloc = true,
                  .tool = "the memprof extension",
                  .how_to_see_heap =
                      "The memprof extension shows which PHP functions keep memory. If an "
                      "extension is in doubt, start PHP with USE_ZEND_ALLOC=0 and watch again.",
                  .how_to_name_code = "Start PHP with -d opcache.jit_debug=16."},
    OpaqueRuntime{.kind = RuntimeKind::perl,
                  .name = "Perl",
                  .symbol = "perl_run",
                  .heap = "the Perl heap",
                  .heap_is_in_malloc = true,
                  .tool = "Devel::MAT",
                  .how_to_see_heap =
                      "Have the program write a dump with Devel::MAT::Dumper. Devel::MAT then "
                      "shows which values pile up and what holds them."},
    OpaqueRuntime{.kind = RuntimeKind::go,
                  .name = "Go",
                  .section = ".go.buildinfo",
                  .heap = "the Go heap",
                  .heap_is_mapped = true,
                  .mapper = "runtime.callCgoMmap",
                  .is_traced = true,
                  .tool = "pprof",
                  .how_to_see_heap =
                      "Take a heap profile now and later (net/http/pprof, or runtime/pprof), "
                      "and compare the two with `go tool pprof -diff_base`."},
};

}  // namespace

bool is_system_library(std::string_view path) {
  const std::string_view name = base_name(path);
  return std::ranges::any_of(
      std::array{"libc.so", "libstdc++.so", "libc++.so", "ld-", "libjemalloc", "libtcmalloc",
                 "libmimalloc", "libglib-2.0", "libgobject-2.0", "liblua"},
      [&](const char* prefix) { return name.starts_with(prefix); });
}

bool is_stock_python(std::string_view path) {
  return base_name(path).starts_with("python") || base_name(path).starts_with("libpython");
}

std::span<const OpaqueRuntime> opaque_runtimes() {
  return known_opaque_runtimes;
}

const OpaqueRuntime* find_opaque_runtime(RuntimeKind kind) {
  const std::span all = opaque_runtimes();
  const auto found = std::ranges::find(all, kind, &OpaqueRuntime::kind);
  return found != all.end() ? &*found : nullptr;
}

}  // namespace heapspy
