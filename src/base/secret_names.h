#pragma once

// What a name, or a value by itself, says about being a credential.

#include <cstdint>
#include <string_view>

namespace heapspy {

enum class Secrecy : std::uint8_t {
  none,      // --port, --password-file, --key-count
  possible,  // --key, --auth: as often a path or a mode
  certain,   // --password, API_KEY, clientSecret
};

Secrecy secrecy_of(std::string_view name);

// False for a value that is no secret even under such a name, such as `true` or `$PASSWORD`.
bool is_secret_value(Secrecy secrecy, std::string_view value);

// It has the form in which a well-known service issues its tokens, such as ghp_... or a JWT.
bool is_known_token(std::string_view word);

}  // namespace heapspy
