#include "symbols/demangle.h"

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstring>

#define HAVE_DECL_BASENAME 1  // Or libiberty declares its own.
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>  // Red Hat has it there.
#endif

namespace heapspy {
namespace {

using Demangler = int (*)(const char*, int, demangle_callbackref, void*);

struct Output {
  std::array<char, 4096> text;
  std::size_t length;
  std::jmp_buf overflow;
};

// Back-references let a short symbol expand exponentially. The callback demanglers are C code
// that holds no resources, so jumping out is the way to stop them.
void append(const char* piece, std::size_t length, void* context) {
  Output& output = *static_cast<Output*>(context);
  // NOLINTNEXTLINE(cert-err52-cpp)
  if (length > output.text.size() - output.length) std::longjmp(output.overflow, 1);
  std::memcpy(output.text.data() + output.length, piece, length);
  output.length += length;
}

bool run(Demangler demangler, const char* symbol, Output& output) {
  output.length = 0;
  if (setjmp(output.overflow) != 0) return false;  // NOLINT(cert-err52-cpp)
  return demangler(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP, append, &output) != 0;
}

// As in "names[abi:cxx11]", which nobody wrote.
std::string without_abi_tags(std::string name) {
  for (std::size_t tag = 0; (tag = name.find("[abi:", tag)) != std::string::npos;) {
    name.erase(tag, std::min(name.find(']', tag), name.size()) + 1 - tag);
  }
  return name;
}

std::string_view without_clone_suffix(std::string_view symbol) {
  for (const char* suffix : {".cold", ".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm.",
                             ".localalias", ".__uniq."}) {
    symbol = symbol.substr(0, symbol.find(suffix, 1));
  }
  return symbol;
}

}  // namespace

std::string demangle(std::string_view symbol) {
  std::string name(without_clone_suffix(symbol));
  if (!name.starts_with("_Z") && !name.starts_with("_R")) return name;
  Output output{};
  // Rust goes first: its older names are also valid C++ ones.
  for (const Demangler demangler : {rust_demangle_callback, cplus_demangle_v3_callback}) {
    if (run(demangler, name.c_str(), output))
      return without_abi_tags({output.text.data(), output.length});
  }
  return name;
}

std::string class_name(const std::string& mangled, const std::string& vtable) {
  constexpr std::string_view prefix = "vtable for ";
  const std::string name = mangled.empty() ? vtable : demangle("_ZTV" + mangled);
  return name.starts_with(prefix) ? name.substr(prefix.size()) : "";
}

std::string variable_name(std::string_view symbol) {
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  // GCC numbers the static variables of C functions, as in "cache.0".
  std::string name = demangle(symbol.substr(0, symbol.find('.', 1)));
  return name.starts_with(anonymous) ? name.substr(anonymous.size()) : name;
}

}  // namespace heapspy
