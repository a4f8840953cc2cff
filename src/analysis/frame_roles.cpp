#include "analysis/frame_roles.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "base/runtime_kind.h"
#include "base/text.h"
#include "report/frames.h"

namespace heapspy {
namespace {

using enum FrameRole;
using Words = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Words starts) {
  return std::ranges::any_of(starts, [&](std::string_view each) { return text.starts_with(each); });
}

bool has_any(std::string_view text, Words parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view each) { return text.find(each) != std::string_view::npos; });
}

std::string_view text_of(const std::optional<std::string>& field) {
  return field ? std::string_view(*field) : "";
}

// Such as xmalloc, ngx_palloc, PyMem_RawMalloc, g_strdup and mg_malloc_ctx.
bool has_allocators_name(std::string_view function) {
  if (function.starts_with("operator new") || has_any(function, {"::GlobalAlloc>::"})) return true;
  std::string name(function.substr(0, function.find_first_of("(<")));
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  name.erase(name.find_last_not_of("0123456789_") + 1);
  return has_any(name, {"malloc_", "calloc_", "realloc_", "strdup_", "strndup_", "memdup_"}) ||
         std::ranges::any_of(std::array{"alloc", "alloc_n", "memalign", "strdup", "strndup",
                                        "memdup", "allocate", "alloc_usable", "mmap"},
                             [&](const char* suffix) { return name.ends_with(suffix); });
}

// Rust's symbols start with _R or, in its older scheme, end with a hash of 16 digits.
bool is_rust(const Report::Frame& frame) {
  constexpr std::size_t hash_length = 20;
  const std::string_view symbol =
      text_of(frame.symbol).substr(0, text_of(frame.symbol).find(".llvm"));
  return text_of(frame.file).ends_with(".rs") || symbol.starts_with("_R") ||
         (symbol.size() > hash_length && symbol.ends_with('E') &&
          symbol.substr(symbol.size() - hash_length).starts_with("17h"));
}

// Inlined for a local type, a standard header's functions have no qualified names. Go has its
// runtime, and what cgo writes for a call of C: main._Cfunc_f, and _cgo_1a2b_Cfunc_f in C.
bool is_standard(const Report::Frame& frame) {
  const std::string_view function = text_of(frame.function);
  return has_any(text_of(frame.file), {"/include/c++/"}) ||
         starts_with_any(text_of(frame.file), {"/rustc/", "/rust/deps/", "/usr/src/rustc-"}) ||
         starts_with_any(function, {"std::", "__gnu_cxx::", "__rust_", "__rustc::", "__rdl_",
                                    "runtime.", "_cgo_"}) ||
         has_any(function, {"._Cfunc_", "._C2func_", "._cgo_"}) ||
         (is_rust(frame) &&
          starts_with_any(function, {"core::", "alloc::", "<core::", "<alloc::", "<std::"}));
}

bool is_installed(std::string_view path) {
  return !starts_with_any(path, {"/usr/local/", "/usr/src/"}) &&
         starts_with_any(path, {"/usr/", "/lib", "/bin/", "/sbin/"});
}

// Where the system and the package managers put others' code that is compiled into a program.
bool is_installed_source(std::string_view path) {
  return starts_with_any(path, {"/usr/include/", "/usr/local/include/"}) ||
         has_any(path, {"cargo/registry/", "cargo/git/", "/pkg/mod/", "/.conan",
                        "/vcpkg_installed/", "/vcpkg/installed/"});
}

std::optional<FrameRole> role_in_python(std::string_view path) {
  if (has_any(path, {"/site-packages/", "/dist-packages/"})) return library;
  if (has_any(path, {"/lib/python3", "/lib64/python3", "<frozen "})) return runtime;
  return std::nullopt;
}

FrameRole role_of_script(const Report::Frame& frame) {
  if (!is_python(frame)) return user;
  // Before Python 3.12 a comprehension has a frame of its own, under the line that it is on.
  const std::string_view function = text_of(frame.function);
  if (function.ends_with("comp>")) return allocator;
  const std::string path = frame.file.value_or("<");
  if (const auto role = role_in_python(path)) return *role;
  // Or it is code that has no file, such as the __init__ of a dataclass.
  return path.starts_with('<') || (has_any(path, {"/bin/"}) && !path.ends_with(".py")) ? launcher
                                                                                       : user;
}

// A call that every stack of its thread is inside only starts the program, if it is in the thread's
// first function, or its loop, if the library that it calls calls the user's code in turn.
void mark_launchers(Report& report) {
  struct Traffic {
    std::size_t sites = 0;
    bool is_start = false;
  };
  const FrameIds ids(report);
  std::map<std::uint32_t, std::size_t> sites_from;  // By the outermost function of the user's.
  std::map<std::pair<std::uint32_t, std::uint32_t>, Traffic> through;
  const auto is_users = [&](std::uint32_t frame) { return report.frames[frame].role >= launcher; };
  const auto is_others = [&](std::uint32_t frame) {
    return report.frames[frame].role == library ||
           (report.frames[frame].language && !is_users(frame));
  };
  for (const Report::Site& site : report.sites) {
    const auto start = std::find_if(site.stack.rbegin(), site.stack.rend(), is_users);
    if (start == site.stack.rend() || !site.stack_complete) continue;
    ++sites_from[ids.function[*start]];
    const auto call = std::find_if(start, site.stack.rend(), is_others);
    // Code without a file may be what the library has generated for itself.
    const bool is_called_back = std::any_of(call, site.stack.rend(), [&](std::uint32_t frame) {
      return report.frames[frame].role == user;
    });
    std::set<std::uint32_t> places;
    for (auto frame = start; frame != call; ++frame) {
      if (!is_users(*frame) || !places.insert(ids.place[*frame]).second) continue;
      Traffic& traffic = through[{ids.function[*start], ids.place[*frame]}];
      ++traffic.sites;
      traffic.is_start |=
          is_called_back || (frame == start && site.live_bytes < site.allocated_bytes / 2);
    }
  }
  std::set<std::uint32_t> launchers;
  for (const auto& [key, traffic] : through) {
    if (traffic.is_start && traffic.sites > 1 && traffic.sites == sites_from[key.first])
      launchers.insert(key.second);
  }
  for (std::size_t index = 0; index < report.frames.size(); ++index) {
    if (launchers.contains(ids.place[index])) report.frames[index].role = launcher;
  }
}

}  // namespace

FrameRole role_of(const Report::Frame& frame) {
  if (frame.language) return role_of_script(frame);
  const std::string_view module = text_of(frame.module);
  if (is_standard(frame)) return standard;
  if (has_allocators_name(text_of(frame.function))) return allocator;
  if (is_system_library(module) || frame.function == "_start") return FrameRole::system;
  // Cython's own code counts as the interpreter's.
  if (is_stock_python(module) ||
      starts_with_any(text_of(frame.function), {"Py_", "_Py", "PyObject_", "PyMem_", "__Pyx_"}))
    return runtime;
  if (const auto role = role_in_python(module)) return *role;
  if (module.empty() || is_installed(module) || is_installed_source(text_of(frame.file)))
    return library;
  // A library without line numbers is someone else's. A program needs only its names.
  return frame.line || (frame.function && !has_any(base_name(module), {".so"})) ? user : library;
}

void classify_frames(Report& report) {
  std::set<std::string_view> runtimes;
  for (const Report::Process& process : report.processes) {
    const OpaqueRuntime* const opaque = opaque_runtime_of(process);
    // The empty name is for the code that it generates, which is in no module.
    if (opaque != nullptr && !opaque->shares_module())
      runtimes.insert({text_of(process.runtime_module), ""});
  }
  std::set<std::string_view> users;
  for (Report::Frame& frame : report.frames) {
    frame.role = role_of(frame);
    if (frame.language || frame.role < runtime) continue;
    if (runtimes.contains(text_of(frame.module))) frame.role = runtime;
    if (frame.role == user) users.insert(text_of(frame.module));
  }
  // Code in the user's module is theirs, even where it has no names.
  for (Report::Frame& frame : report.frames) {
    if (frame.role == library && !frame.file && users.contains(text_of(frame.module)))
      frame.role = user;
  }
  mark_launchers(report);
}

}  // namespace heapspy
