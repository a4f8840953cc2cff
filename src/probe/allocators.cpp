#include "probe/allocators.h"

#include <typeinfo>

namespace heapspy {
namespace {

using enum AllocatorFunction::Throws;
using Kind = Signature::Kind;

constexpr Signature frees{.pointer = 1};
constexpr Signature copies_string{.size = 1, .nests = true, .result = Signature::Result::string};

constexpr Signature allocates(std::uint8_t size, std::uint8_t count = 0) {
  return {.size = size, .count = count, .nests = true};
}

constexpr Signature resizes(std::uint8_t pointer, std::uint8_t size, std::uint8_t count = 0) {
  return {.size = size, .count = count, .pointer = pointer, .nests = true};
}

Allocator jemalloc() {
  return {.name = "jemalloc",
          .markers = {"*mallctl"},
          .prefix = "",
          .functions = {{"mallocx", {.size = 1}},
                        {"rallocx", resizes(1, 2)},
                        {"xallocx",
                         {.size = 2, .pointer = 1, .result = Signature::Result::size_reached}},
                        {"dallocx", frees},
                        {"sdallocx", frees}},
          .operator_markers = {"_Z13fallback_implILb0EEPvm", "_Z15fallbackNewImplILb0EEPvm",
                               "_Z7newImplILb0EEPvm"},
          .internals = {"pages_map", "pages_commit", "pages_decommit", "pages_purge"},
          .file_name_part = "jemalloc"};
}

Allocator tcmalloc() {
  return {.name = "tcmalloc",
          .markers = {"tc_malloc"},
          .prefix = "tc_",
          .functions = {{"tc_free_sized", frees}, {"tc_malloc_skip_new_handler", allocates(1)}},
          .operator_markers = {"tc_new"},
          .internals = {"TCMalloc_SystemAlloc", "SysAllocator"},
          .file_name_part = "tcmalloc"};
}

// Its other entry points, such as strdup and mi_reallocarray, pass through these.
Allocator mimalloc() {
  return {.name = "mimalloc",
          .markers = {"mi_malloc"},
          .prefix = "mi_",
          .functions = {{"mi_new", {.size = 1}, like_malloc},
                        {"mi_new_aligned", {.size = 1}, like_memalign},
                        {"mi_malloc_small", allocates(1)},
                        {"mi_zalloc", allocates(1)},
                        {"mi_zalloc_small", allocates(1)},
                        {"mi_mallocn", allocates(2, 1)},
                        {"mi_malloc_aligned", allocates(1)},
                        {"mi_zalloc_aligned", allocates(1)},
                        {"mi_calloc_aligned", allocates(2, 1)},
                        {"mi_reallocn", resizes(1, 3, 2)},
                        {"mi_rezalloc", resizes(1, 2)},
                        {"mi_recalloc", resizes(1, 3, 2)},
                        {"mi_realloc_aligned", resizes(1, 2)},
                        {"mi_heap_malloc", allocates(2)},
                        {"mi_heap_malloc_small", allocates(2)},
                        {"mi_heap_zalloc", allocates(2)},
                        {"mi_heap_calloc", allocates(3, 2)},
                        {"mi_heap_mallocn", allocates(3, 2)},
                        {"mi_heap_malloc_aligned", allocates(2)},
                        {"mi_heap_malloc_aligned_at", allocates(2)},
                        {"mi_heap_zalloc_aligned_at", allocates(2)},
                        {"mi_heap_realloc", resizes(2, 3)},
                        {"mi_heap_rezalloc", resizes(2, 3)},
                        {"mi_heap_strdup", copies_string},
                        {"mi_heap_strndup", copies_string},
                        {"mi_free_size", frees},
                        {"mi_free_aligned", frees},
                        {"mi_free_size_aligned", frees}},
          .operator_markers = {},
          .internals = {"_mi_os_", "mi_os_", "mi_unix_mmap", "_mi_prim_"},
          .file_name_part = "mimalloc"};
}

Allocator plain(std::string_view name, std::vector<std::string_view> markers) {
  Allocator allocator;
  allocator.name = name;
  allocator.markers = std::move(markers);
  return allocator;
}

Allocator musl() {
  Allocator allocator = plain("musl", {"__dls3", "__libc_malloc_impl"});
  allocator.internals = {"__libc_malloc", "__libc_realloc", "alloc_meta", "alloc_slot",
                         "__simple_malloc"};
  allocator.is_opaque = true;
  return allocator;
}

}  // namespace

const std::vector<AllocatorFunction>& standard_functions() {
  static const std::vector<AllocatorFunction> functions = {
      {"malloc", {.size = 1}},
      {"free", frees},
      {"calloc", allocates(2, 1)},
      {"realloc", resizes(1, 2)},
      {"posix_memalign", {.size = 3, .output = 1, .nests = true}},
      {"aligned_alloc", allocates(2)},
      {"memalign", allocates(2)},
      {"valloc", allocates(1)},
      {"pvalloc", allocates(1)},
      {"free_sized", frees},
      {"free_aligned_sized", frees},
  };
  return functions;
}

const std::vector<AllocatorFunction>& operator_functions() {
  static const std::vector<AllocatorFunction> functions = [] {
    const std::string aligned = "St11align_val_t";
    const std::string nothrow = "RKSt9nothrow_t";
    const std::string size = typeid(std::size_t).name();
    std::vector<AllocatorFunction> all;
    for (const std::string& name : {"_Znw" + size, "_Zna" + size}) {
      all.push_back({name, {.size = 1}, like_malloc});
      all.push_back({name + aligned, {.size = 1}, like_memalign});
      for (const std::string& form : {nothrow, aligned + nothrow})
        all.push_back({name + form, allocates(1)});
    }
    for (const std::string name : {"_ZdlPv", "_ZdaPv"}) {
      for (const std::string& form :
           {std::string(), size, aligned, size + aligned, nothrow, aligned + nothrow}) {
        all.push_back({name + form, frees});
      }
    }
    return all;
  }();
  return functions;
}

const std::vector<AllocatorFunction>& mapping_functions() {
  static const std::vector<AllocatorFunction> functions = {
      {"mmap", {.kind = Kind::mapping, .size = 2}},
      {"mmap64", {.kind = Kind::mapping, .size = 2}},
      {"munmap", {.kind = Kind::mapping, .pointer = 1}},
      {"mremap", {.kind = Kind::mapping, .size = 3, .pointer = 1}},
  };
  return functions;
}

// g_object_ref_sink calls the first two: it takes a reference, and drops the floating one.
const std::vector<AllocatorFunction>& gobject_functions() {
  constexpr auto gobject = Signature::Result::gobject;
  static const std::vector<AllocatorFunction> functions = {
      {"g_object_ref", {.kind = Kind::get, .pointer = 1, .result = gobject}},
      {"g_object_unref", {.kind = Kind::put, .pointer = 1, .result = gobject}},
      {"g_type_create_instance", {.kind = Kind::birth, .size = 1, .result = gobject}},
      {"g_type_free_instance", {.kind = Kind::death, .pointer = 1, .result = gobject}},
  };
  return functions;
}

const AllocatorFunction& loader_function() {
  static const AllocatorFunction function = {"_dl_debug_state", {.kind = Kind::loader}};
  return function;
}

const AllocatorFunction& prctl_function() {
  static const AllocatorFunction function = {"prctl", {.kind = Kind::prctl}};
  return function;
}

const std::vector<AllocatorFunction>& exit_functions() {
  static const std::vector<AllocatorFunction> functions = {{"exit", {.kind = Kind::exit}},
                                                           {"_exit", {.kind = Kind::exit}},
                                                           {"_Exit", {.kind = Kind::exit}}};
  return functions;
}

// system, popen and daemon call one of these.
const std::vector<AllocatorFunction>& spawn_functions() {
  static const std::vector<AllocatorFunction> functions = {{"fork", {.kind = Kind::spawn}},
                                                           {"vfork", {.kind = Kind::spawn}},
                                                           {"posix_spawn", {.kind = Kind::spawn}},
                                                           {"posix_spawnp", {.kind = Kind::spawn}}};
  return functions;
}

const std::vector<Allocator>& known_allocators() {
  static const std::vector<Allocator> allocators = {
      jemalloc(),
      tcmalloc(),
      mimalloc(),
      musl(),
      plain("glibc", {"__libc_malloc"}),
      plain("custom", {"malloc"}),
  };
  return allocators;
}

}  // namespace heapspy
