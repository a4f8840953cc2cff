#include "probe/allocators.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <typeinfo>

namespace heapspy {
namespace {

using Kind = Signature::Kind;

constexpr Signature frees{.pointer = 1};
constexpr Signature copies_string{
    .nests = true, .result = Signature::Result::string, .fixed_size = Signature::typical_size};

constexpr Signature allocates(std::uint8_t size, std::uint8_t count = 0) {
  return {.size = size, .count = count, .nests = true};
}

constexpr Signature resizes(std::uint8_t pointer, std::uint8_t size, std::uint8_t count = 0) {
  return {.size = size, .count = count, .pointer = pointer, .nests = true};
}

constexpr Signature stores_aligned{.size = 3, .output = 1, .nests = true};

constexpr Marker text(std::string_view value) {
  return {value, Marker::Kind::text};
}

// Pieces of the operators' mangled names.
constexpr const char* aligned_form = "St11align_val_t";
constexpr const char* nothrow_form = "RKSt9nothrow_t";

std::array<std::string, 2> names_of_new() {
  const std::string size = typeid(std::size_t).name();
  return {"_Znw" + size, "_Zna" + size};
}

Allocator jemalloc() {
  constexpr auto prefixed = Marker::Kind::prefixed_function;
  return {.name = "jemalloc",
          .markers = {{"mallctl", prefixed}, {"mallocx", prefixed}, text("<jemalloc>: ")},
          .operator_markers = {text("experimental_infallible_new is true")},
          .internals = {"pages_map", "pages_commit", "pages_decommit", "pages_purge"},
          .file_name_part = "jemalloc"};
}

// Its new ends the program instead of throwing. malloc cannot stand in for it: the two round sizes
// differently, and a sized delete relies on that.
Allocator google_tcmalloc() {
  Allocator allocator{
      .name = "google-tcmalloc",
      .markers = {{"TCMallocInternalMalloc"},
                  {"TCMallocInternalNew"},
                  text("tcmalloc.per_cpu_caches_active"),
                  text("tcmalloc/tcmalloc.cc")},
      .functions = {{"alloc_at_least", allocates(1)}, {"aligned_alloc_at_least", allocates(2)}},
      .internals = {"SystemAlloc", "MmapAligned", "MmapRegion"},
      .file_name_part = "tcmalloc"};
  const auto add = [&](const std::string& name) {
    allocator.functions.push_back({name, {.size = 1}});
  };
  for (const char* const form : {"", "_aligned", "_hot_cold", "_aligned_hot_cold"}) {
    const std::string older = std::string("tcmalloc_size_returning_operator_new") + form;
    for (const std::string& name :
         {older, older + "_nothrow", std::string("__size_returning_new") + form}) {
      add(name);
    }
  }
  for (const std::string& name : names_of_new()) {
    for (const std::string& form : {name, name + aligned_form}) {
      for (const char* const hint : {"12__hot_cold_t", "10hot_cold_t"}) {
        for (const char* const tag : {"", nothrow_form, "St9nothrow_t"}) add(form + tag + hint);
      }
    }
  }
  return allocator;
}

// The marker of its operators is not in the debugging build, which checks that delete's block came
// from new.
Allocator gperftools() {
  Allocator allocator{.name = "tcmalloc",
                      .markers = {text("TCMALLOC_TRANSFER_NUM_OBJ")},
                      .prefix = "tc_",
                      .functions = {{"tc_malloc_skip_new_handler", allocates(1)}},
                      .operator_markers = {{"_ZN8tcmalloc27allocate_full_cpp_throw_oomEm"}},
                      .internals = {"TCMalloc_SystemAlloc", "SysAllocator"},
                      .file_name_part = "tcmalloc"};
  for (const std::string kind : {"", "array"}) {
    for (const std::string& name : {"tc_new" + kind, "tc_new" + kind + "_aligned"}) {
      allocator.functions.push_back({name, {.size = 1}, name + "_nothrow"});
      allocator.functions.push_back({name + "_nothrow", allocates(1)});
    }
    for (const char* const form :
         {"", "_sized", "_nothrow", "_aligned", "_sized_aligned", "_aligned_nothrow"}) {
      allocator.functions.push_back({"tc_delete" + kind + form, frees});
    }
  }
  return allocator;
}

// Each of these has a form that takes a heap first. mimalloc 3 has some for a thread's heap too.
std::vector<AllocatorFunction> mimalloc_families() {
  std::vector<AllocatorFunction> plain = {
      {"malloc_small", allocates(1)}, {"zalloc_small", allocates(1)}, {"mallocn", allocates(2, 1)},
      {"reallocn", resizes(1, 3, 2)}, {"reallocf", resizes(1, 2)},    {"strdup", copies_string},
      {"strndup", copies_string}};
  for (const std::string form : {"", "_aligned", "_aligned_at"}) {
    plain.insert(plain.end(), {{"malloc" + form, allocates(1)},
                               {"zalloc" + form, allocates(1)},
                               {"calloc" + form, allocates(2, 1)},
                               {"realloc" + form, resizes(1, 2)},
                               {"rezalloc" + form, resizes(1, 2)},
                               {"recalloc" + form, resizes(1, 3, 2)}});
  }
  std::vector<AllocatorFunction> all;
  for (const AllocatorFunction& function : plain) {
    Signature shifted = function.signature;
    for (std::uint8_t* position : {&shifted.size, &shifted.count, &shifted.pointer})
      if (*position != 0) ++*position;
    all.insert(all.end(), {{"mi_" + function.name, function.signature},
                           {"mi_heap_" + function.name, shifted},
                           {"mi_theap_" + function.name, shifted}});
  }
  return all;
}

// mi_reallocarr and mi_wcsdup, which no signature describes, call these. So does _aligned_malloc,
// whose arguments have changed places between releases.
// The nothrow forms let a new handler's exception out, so they cannot stand in.
Allocator mimalloc() {
  Allocator allocator{
      .name = "mimalloc",
      .markers = {text("mimalloc: ")},
      .prefix = "mi_",
      .functions = {{"mi_new", {.size = 1}, "mi_malloc"},
                    {"mi_new_aligned", {.size = 1}, "mi_malloc_aligned"},
                    {"mi_new_n", {.size = 2, .count = 1}, "mi_mallocn"},
                    {"mi_new_realloc", {.size = 2, .pointer = 1}, "mi_realloc"},
                    {"mi_new_reallocn", {.size = 3, .count = 2, .pointer = 1}, "mi_reallocn"},
                    {"mi_heap_alloc_new", {.size = 2}, "mi_heap_malloc"},
                    {"mi_heap_alloc_new_n", {.size = 3, .count = 2}, "mi_heap_mallocn"},
                    {"mi_theap_alloc_new", {.size = 2}, "mi_theap_malloc"},
                    {"mi_theap_alloc_new_n", {.size = 3, .count = 2}, "mi_theap_calloc"},
                    {"mi_theap_alloc_new_nothrow", allocates(2)},
                    {"mi_new_nothrow", allocates(1)},
                    {"mi_new_aligned_nothrow", allocates(1)},
                    {"mi_aligned_recalloc", resizes(1, 3, 2)},
                    {"mi_aligned_offset_recalloc", resizes(1, 3, 2)},
                    {"mi_expand", resizes(1, 2)},
                    {"mi__expand", resizes(1, 2)},
                    {"mi_umalloc", allocates(1)},
                    {"mi_umalloc_small", allocates(1)},
                    {"mi_umalloc_aligned", allocates(1)},
                    {"mi_uzalloc_small", allocates(1)},
                    {"mi_uzalloc_aligned", allocates(1)},
                    {"mi_ucalloc", allocates(2, 1)},
                    {"mi_urealloc", resizes(1, 2)},
                    {"mi_ufree", frees},
                    {"mi_free_small", frees},
                    {"mi_free_small_nonnull", frees},
                    {"mi_free_small_local", frees},
                    {"mi_free_small_local_nonnull", frees},
                    {"mi_free_size", frees},
                    {"mi_free_aligned", frees},
                    {"mi_free_size_aligned", frees},
                    {"vfree", frees},
                    {"strdup", copies_string},
                    {"strndup", copies_string}},
      .internals = {"_mi_os_", "mi_os_", "mi_unix_mmap", "_mi_prim_"},
      .file_name_part = "mimalloc",
      .usage_variable = "_mi_stats_main"};
  std::ranges::move(mimalloc_families(), std::back_inserter(allocator.functions));
  return allocator;
}

Allocator musl() {
  return {.name = "musl",
          .markers = {{"__dls3"}, {"__libc_malloc_impl"}},
          .internals = {"__libc_malloc", "__libc_realloc", "alloc_meta", "alloc_slot",
                        "__simple_malloc"},
          .is_c_library = true,
          .is_opaque = true};
}

// Many others define __libc_malloc, to take glibc's place.
Allocator glibc() {
  return {.name = "glibc",
          .markers = {{"__libc_mallopt"}},
          .is_c_library = true,
          .has_size_headers = true};
}

}  // namespace

const std::vector<AllocatorFunction>& standard_functions() {
  static const std::vector<AllocatorFunction> functions = {
      {"malloc", {.size = 1}},
      {"free", frees},
      {"calloc", allocates(2, 1)},
      {"realloc", resizes(1, 2)},
      {"posix_memalign", stores_aligned},
      {"aligned_alloc", allocates(2)},
      {"memalign", allocates(2)},
      {"valloc", allocates(1)},
      {"pvalloc", allocates(1)},
      {"free_sized", frees},
      {"free_aligned_sized", frees},
  };
  return functions;
}

const std::vector<AllocatorFunction>& extension_functions() {
  static const std::vector<AllocatorFunction> functions = {
      {"mallocx", {.size = 1}},
      {"rallocx", resizes(1, 2)},
      {"xallocx", {.size = 2, .pointer = 1, .result = Signature::Result::size_reached}},
      {"dallocx", frees},
      {"sdallocx", frees},
      {"cfree", frees},
      {"reallocarray", resizes(1, 3, 2)},
      {"reallocf", resizes(1, 2)},
      {"__libc_malloc", allocates(1)},
      {"__libc_free", frees},
      {"__libc_cfree", frees},
      {"__libc_calloc", allocates(2, 1)},
      {"__libc_realloc", resizes(1, 2)},
      {"__libc_memalign", allocates(2)},
      {"__libc_valloc", allocates(1)},
      {"__libc_pvalloc", allocates(1)},
      {"__posix_memalign", stores_aligned},
      {"__aligned_alloc", allocates(2)},
  };
  return functions;
}

// The language lets delete take what the nothrow form of new has given, whoever wrote them.
const std::vector<AllocatorFunction>& operator_functions() {
  static const std::vector<AllocatorFunction> functions = [] {
    const std::string aligned = aligned_form;
    const std::string nothrow = nothrow_form;
    const std::string size = typeid(std::size_t).name();
    std::vector<AllocatorFunction> all;
    for (const std::string& name : names_of_new()) {
      for (const std::string& form : {name, name + aligned}) {
        all.push_back({form, {.size = 1}, form + nothrow});
        all.push_back({form + nothrow, allocates(1)});
      }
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

bool takes_alignment(const AllocatorFunction& operator_new) {
  return operator_new.name.ends_with(aligned_form);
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
      {"g_type_create_instance",
       {.kind = Kind::birth, .result = gobject, .fixed_size = Signature::typical_size}},
      {"g_type_free_instance", {.kind = Kind::death, .pointer = 1, .result = gobject}},
  };
  return functions;
}

const AllocatorFunction& loader_function() {
  static const AllocatorFunction function = {"_dl_debug_state", {.kind = Kind::loader}};
  return function;
}

const std::vector<AllocatorFunction>& restricting_functions() {
  static const std::vector<AllocatorFunction> functions = {
      {"prctl", {.kind = Kind::prctl}}, {"syscall", {.kind = Kind::system_call}}};
  return functions;
}

const std::vector<AllocatorFunction>& exit_functions() {
  static const std::vector<AllocatorFunction> functions = {
      {"exit", {.kind = Kind::exit}, "", ExitStage::before_handlers},
      {"_exit", {.kind = Kind::exit}},
      {"_Exit", {.kind = Kind::exit}}};
  return functions;
}

// Py_FinalizeEx would be too early: the program's threads run on, and 3.13 can go round it.
const std::vector<AllocatorFunction>& python_exit_functions() {
  static const std::vector<AllocatorFunction> functions = {
      {"PyGC_Collect", {.kind = Kind::exit}, "", ExitStage::python_collects},
      {"PyThread_exit_thread", {.kind = Kind::exit}, "", ExitStage::python_kills_thread}};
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
  static const std::vector allocators = {google_tcmalloc(), jemalloc(), gperftools(),
                                         mimalloc(),        musl(),     glibc()};
  return allocators;
}

const Allocator& custom_allocator() {
  static const Allocator allocator{.name = "custom"};
  return allocator;
}

}  // namespace heapspy
