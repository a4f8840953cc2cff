#include "function_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace heapspy {
namespace {

// At the last colon. Without a name before it, both are empty.
std::pair<std::string_view, std::string_view> split_off_name(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos) return {};
  return {text.substr(0, colon), text.substr(colon + 1)};
}

// 0 if it is none.
std::uint8_t parse_position(std::string_view text) {
  const std::uint8_t position = parse_integer<std::uint8_t>(text).value_or(0);
  return position <= Arguments().size() ? position : 0;
}

Signature& signature_of(std::string_view name, std::vector<AllocatorFunction>& functions) {
  const auto known = std::ranges::find(functions, name, &AllocatorFunction::name);
  if (known != functions.end()) return known->signature;
  return functions.emplace_back(AllocatorFunction{std::string(name), {}}).signature;
}

// "ref", "Widget::ref@2" or "acquire@ret".
std::optional<AllocatorFunction> parse_counting_function(std::string_view text,
                                                         Signature::Kind kind) {
  const std::string_view name = take_until(text, '@');
  const bool is_result = text == "ret" && kind == Signature::Kind::get;
  const bool is_indirect = text.size() > 1 && text.front() == '*' && kind == Signature::Kind::put;
  if (is_indirect) text.remove_prefix(1);
  const auto position = text.empty() ? 1
                        : is_result  ? 0
                                     : parse_integer<std::uint8_t>(text).value_or(0);
  if (name.empty() || (position == 0 && !is_result) ||
      std::cmp_greater(position, Arguments().size()))
    return std::nullopt;
  return AllocatorFunction{
      std::string(name),
      {.kind = kind,
       .pointer = static_cast<std::uint8_t>(position),
       .result = is_indirect ? Signature::Result::indirect : Signature::Result::block}};
}

}  // namespace

void add_allocating_function(std::string_view text, std::vector<AllocatorFunction>& functions) {
  constexpr std::uint64_t largest_slot = 1 << 30;
  const auto [name, value] = split_off_name(text);
  const std::uint8_t position = parse_position(value);
  const std::uint64_t size = value.starts_with('=') ? parse_size(value.substr(1)).value_or(0) : 0;
  if (position == 0 && (size == 0 || size > largest_slot)) {
    throw UsageError(fmt::format(
        "--alloc wants FUNC:SIZE_ARG, with an argument number from 1 to 6, or FUNC:=SIZE, with a "
        "size from 1 to 1GiB, not '{}'",
        text));
  }
  Signature& signature = signature_of(name, functions);
  signature.size = position;
  signature.fixed_size = static_cast<std::uint32_t>(size);
  signature.nests = true;
}

void add_freeing_function(std::string_view text, std::vector<AllocatorFunction>& functions) {
  const auto [name, value] = split_off_name(text);
  if (parse_position(value) == 0) {
    throw UsageError(fmt::format(
        "--free wants FUNC:PTR_ARG, with an argument number from 1 to 6, not '{}'", text));
  }
  signature_of(name, functions).pointer = parse_position(value);
}

// A pair of functions has a single colon, which no type's name does.
std::optional<FieldName> parse_field_name(std::string_view text) {
  const std::size_t dot = text.find('.', text.rfind('>') + 1);
  const std::size_t colon = text.rfind(':');
  const bool is_pair =
      colon != std::string_view::npos && (colon == 0 || colon > dot || text[colon - 1] != ':');
  if (dot == 0 || dot == std::string_view::npos || dot + 1 == text.size() || is_pair)
    return std::nullopt;
  return FieldName{std::string(text.substr(0, dot)), std::string(text.substr(dot + 1))};
}

void add_counting_functions(std::string_view text, std::vector<AllocatorFunction>& functions) {
  if (text == "gobject") {
    std::ranges::copy(gobject_functions(), std::back_inserter(functions));
    return;
  }
  std::size_t colon = text.find(':');
  while (colon != std::string_view::npos && text.substr(colon).starts_with("::"))
    colon = text.find(':', colon + 2);
  const auto get = parse_counting_function(text.substr(0, colon), Signature::Kind::get);
  const auto put = colon != std::string_view::npos
                       ? parse_counting_function(text.substr(colon + 1), Signature::Kind::put)
                       : std::nullopt;
  if (!get || !put || get->name == put->name) {
    throw UsageError(fmt::format(
        "--refcount wants TYPE.FIELD, gobject, or two functions as in GET:PUT, GET@2:PUT@2 or "
        "GET@ret:PUT, not '{}'",
        text));
  }
  functions.insert(functions.end(), {*get, *put});
}

}  // namespace heapspy
