#include "types/spelling.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "base/text.h"

namespace heapspy {
namespace {

using Rewrite = std::pair<std::string_view, std::string_view>;

// The longer of two that overlap comes first.
constexpr auto compiler_spellings = std::to_array<Rewrite>({
    {"(anonymous namespace)::", ""},
    {"{anonymous}::", ""},
    {"::__cxx11::", "::"},
    {"::__1::", "::"},
    {"::__debug::", "::"},
    {"::__cxx1998::", "::"},
    {"long long unsigned int", "unsigned long long"},
    {"long long int", "long long"},
    {"long unsigned int", "unsigned long"},
    {"short unsigned int", "unsigned short"},
    {"long int", "long"},
    {"short int", "short"},
    {" *", "*"},
    {" &", "&"},
    {" ()", "()"},
});

constexpr auto aliases = std::to_array<Rewrite>({
    {"std::basic_string<char>", "std::string"},
    {"std::basic_string<wchar_t>", "std::wstring"},
    {"std::basic_string_view<char>", "std::string_view"},
});

constexpr auto default_arguments = std::to_array<std::string_view>(
    {"std::allocator<", "std::char_traits<", "std::less<", "std::hash<", "std::equal_to<",
     "std::default_delete<", "(__gnu_cxx::_Lock_policy)", "__gnu_cxx::_S_atomic",
     "alloc::alloc::Global", "std::hash::random::RandomState",
     "std::collections::hash::map::RandomState"});

constexpr auto standard_libraries =
    std::to_array<std::string_view>({"std::", "core::", "alloc::", "hashbrown::", "__gnu_cxx::"});

std::string rewritten(std::string text, std::span<const Rewrite> rewrites) {
  for (const auto& [from, to] : rewrites) {
    for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
      text.replace(at, from.size(), to);
  }
  return text;
}

bool is_default(std::string_view argument) {
  return std::ranges::any_of(default_arguments,
                             [&](std::string_view start) { return argument.starts_with(start); });
}

// Takes one argument from `rest`, with its own arguments.
std::string take_argument(std::string_view& rest, int depth) {
  constexpr int deepest = 64;
  std::string text;
  while (!rest.empty()) {
    const char letter = rest.front();
    const bool closes = letter == ')' || (letter == '>' && !text.ends_with('-'));
    if (depth > 0 && (letter == ',' || closes)) break;
    text += letter;
    rest.remove_prefix(1);
    if ((letter != '<' && letter != '(') || depth == deepest) continue;
    std::vector<std::string> arguments;
    for (char after = ','; after == ',' && !rest.empty();
         rest.remove_prefix(rest.empty() ? 0 : 1)) {
      arguments.push_back(take_argument(rest, depth + 1));
      after = rest.empty() ? '\0' : rest.front();
    }
    while (letter == '<' && arguments.size() > 1 && is_default(arguments.back()))
      arguments.pop_back();
    text += fmt::format("{}{}", fmt::join(arguments, ", "), letter == '<' ? '>' : ')');
  }
  text = trim(text);
  constexpr std::string_view qualifier = " const";
  if (text.ends_with(qualifier) && text.find_first_of("*(") == std::string::npos)
    return "const " + text.substr(0, text.size() - qualifier.size());
  return text;
}

std::string without_standard_paths(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto* const end = std::ranges::find_if(text, [](unsigned char letter) {
      return std::isalnum(letter) == 0 && letter != '_' && letter != ':';
    });
    const std::string_view path = text.substr(0, std::max<std::size_t>(1, end - text.begin()));
    result += is_from_standard_library(path) ? path.substr(path.rfind(':') + 1) : path;
    text.remove_prefix(path.size());
  }
  return result;
}

}  // namespace

std::string spell_type(std::string_view name, bool is_rust) {
  constexpr std::size_t longest = 8192;
  std::string plain(name.substr(0, longest));
  if (!is_rust) plain = rewritten(std::move(plain), compiler_spellings);
  std::string_view rest = plain;
  const std::string text = take_argument(rest, 0);
  return is_rust ? without_standard_paths(text) : rewritten(text, aliases);
}

std::string spell_class(std::string_view name) {
  std::string spelled = spell_type(name);
  for (const std::string_view wrapper :
       {"std::_Sp_counted_ptr_inplace<", "std::__shared_ptr_emplace<"}) {
    if (spelled.starts_with(wrapper))
      return spelled.substr(wrapper.size(), spelled.size() - wrapper.size() - 1);
  }
  return spelled;
}

std::string_view without_arguments(std::string_view name) {
  int depth = 0;
  for (std::size_t end = name.size(); end > 0 && name.ends_with('>'); --end) {
    const bool is_arrow = end > 1 && name[end - 2] == '-';
    depth += name[end - 1] == '>' && !is_arrow ? 1 : name[end - 1] == '<' ? -1 : 0;
    if (depth == 0) return name.substr(0, end - 1);
  }
  return name;
}

std::string with_first_arguments(std::string_view name, std::size_t count) {
  const std::size_t start = without_arguments(name).size() + 1;
  std::string_view rest = name.substr(std::min(start, name.size()));
  for (; count > 0 && !rest.empty(); --count) {
    take_argument(rest, 1);
    if (!rest.starts_with(',')) break;
    if (count == 1) return std::string(name.substr(0, name.size() - rest.size())) + '>';
    rest.remove_prefix(1);
  }
  return std::string(name);
}

bool is_from_standard_library(std::string_view qualified_name) {
  return std::ranges::any_of(standard_libraries, [&](std::string_view start) {
    return qualified_name.starts_with(start);
  });
}

}  // namespace heapspy
