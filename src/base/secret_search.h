#pragma once

// Finds credentials by the syntax around them. Each result is a part of the text that was given.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace heapspy {

using TextParts = std::vector<std::string_view>;

// In one argument a value may have spaces in it. In a script or a title, a space ends it.
enum class TextKind : std::uint8_t { argument, script };

// NAME=VALUE and NAME: VALUE, as in options, the environment, queries, DSNs, headers and JSON.
void find_named_secrets(std::string_view text, TextKind kind, TextParts& found);

// Those that need no name: passwords in addresses, well-known tokens, and private keys.
void find_shaped_secrets(std::string_view text, TextParts& found);

// Those that another word gives away, as in `--password x` and `mysql -px`.
void find_option_secrets(std::span<const std::string_view> words, TextParts& found);

// The index of the quote that ends the one at `open`, or the size of the text.
std::size_t closing_quote(std::string_view text, std::size_t open);

}  // namespace heapspy
