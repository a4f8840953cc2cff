#include "base/secret_names.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/characters.h"
#include "base/text.h"

namespace heapspy {
namespace {

// Each list has its words between spaces. These also count at the end of a longer word, as in
// PGPASSWORD.
constexpr std::string_view secret_endings =
    "password passwords passwd passphrase passcode secret token credential credentials "
    "authorization apikey authkey accesskey secretkey privatekey requirepass masterauth storepass "
    "keypass dbpass rootpw bindpw setcookie";
constexpr std::string_view doubtful_words =
    "key keys pass pw pwd auth sig signature cookie pin salt creds jwt otp psk pat bearer secrets "
    "tokens sessionid passin passout hmac";
// Before "key", these settle it either way.
constexpr std::string_view secret_keys =
    "api access secret private license encryption signing master auth account shared";
constexpr std::string_view plain_keys =
    "sort partition primary foreign cache routing public pub shard group row hash index object hot";
// As a name's first word, these make it a switch or a limit.
constexpr std::string_view switch_words =
    "no ask prompt skip without enable disable allow show hide max min num";
// After a secret word, these say that the value is only about the secret.
constexpr std::string_view describing_words =
    "file files filename path dir directory folder fd stdin env var command cmd helper provider "
    "store name names user username url uri endpoint host port server type mode method format "
    "algorithm encoder encoding encryption policy plugin prefix field header issuer audience "
    "count size length len limit rate ttl timeout lifetime expiry interval age seconds version "
    "enabled required bucket";
constexpr std::string_view plain_values = "true false yes no on off none null required optional";
constexpr std::string_view key_file_endings = ".pem .key .crt .pub .p12 .jks .json .txt .conf";

constexpr std::string_view token_prefixes =
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxa- xoxb- xoxp- xoxr- xoxs- xapp- sk_live_ "
    "sk_test_ rk_live_ whsec_ AKIA AIza ya29. dop_v1_ shpat_ eyJ";
// Ordinary names start like these too, as npm_config_registry does.
constexpr std::string_view doubtful_token_prefixes = "sk- npm_ pypi- hf_ hvs. SG. ASIA";

template <typename Test>
bool any_word(std::string_view list, Test test) {
  while (!list.empty()) {
    if (test(take_until(list, ' '))) return true;
  }
  return false;
}

bool is_listed(std::string_view list, std::string_view word) {
  return any_word(list, [&](std::string_view each) { return each == word; });
}

// "app.clientSecret2" has app, client and secret.
std::vector<std::string> words_of_name(std::string_view name) {
  std::vector<std::string> words;
  for (std::size_t start = 0, end = 0; start < name.size(); start = std::max(end, start + 1)) {
    end = start;
    while (end < name.size() && ascii::is_upper(name[end])) ++end;
    while (end < name.size() && ascii::is_lower(name[end])) ++end;
    if (end > start) words.push_back(ascii::to_lower(name.substr(start, end - start)));
  }
  return words;
}

Secrecy secrecy_of_word(std::string_view before, std::string_view word) {
  if (any_word(secret_endings, [&](std::string_view end) { return word.ends_with(end); }) ||
      (word == "word" && before == "pass"))
    return Secrecy::certain;
  if (word == "key" && is_listed(secret_keys, before)) return Secrecy::certain;
  if (word == "key" && is_listed(plain_keys, before)) return Secrecy::none;
  if (!before.empty() && is_listed("pass pw pwd", word)) return Secrecy::certain;
  return is_listed(doubtful_words, word) ? Secrecy::possible : Secrecy::none;
}

// $PASSWORD, ${password}, {password} or %s.
bool is_placeholder(std::string_view value) {
  const auto is_name = [](std::string_view name, bool (*is_allowed)(char)) {
    return std::ranges::all_of(name, [&](char c) { return is_allowed(c) || c == '_'; });
  };
  const bool has_dollar = value.starts_with('$');
  value.remove_prefix(has_dollar ? 1 : 0);
  if (value.starts_with('{') && value.ends_with('}'))
    return is_name(value.substr(1, value.size() - 2), ascii::is_letter);
  return has_dollar ? is_name(value, ascii::is_upper) : value == "%s";
}

// Base64 may start with a slash too, but seldom lacks both a plus and padding.
bool looks_like_path(std::string_view value) {
  return (any_word("/ ./ ../ ~/", [&](auto start) { return value.starts_with(start); }) &&
          value.find_first_of("+=") == std::string_view::npos) ||
         any_word(key_file_endings, [&](auto end) { return value.ends_with(end); });
}

}  // namespace

Secrecy secrecy_of(std::string_view name) {
  constexpr std::size_t longest = 256;
  if (name.starts_with("-D")) name.remove_prefix(2);  // A Java property.
  const std::vector<std::string> words =
      words_of_name(name.substr(name.size() - std::min(name.size(), longest)));
  if (words.empty()) return Secrecy::none;
  if (words.size() == 2 && is_listed(switch_words, words.front())) return Secrecy::none;
  for (std::size_t index = words.size(); index-- > 0;) {
    const Secrecy secrecy = secrecy_of_word(index > 0 ? words[index - 1] : "", words[index]);
    if (index + 1 == words.size() && secrecy != Secrecy::none) return secrecy;
    if (secrecy == Secrecy::certain) return Secrecy::possible;  // As in DB_PASSWORD_PROD.
    if (is_listed(describing_words, words[index])) break;
  }
  return Secrecy::none;
}

bool is_secret_value(Secrecy secrecy, std::string_view value) {
  if (secrecy == Secrecy::none || value.empty() || is_placeholder(value) ||
      is_listed(plain_values, ascii::to_lower(value)))
    return false;
  const bool is_small_number = value.size() <= 3 && ascii::is_number(value);
  return secrecy == Secrecy::certain || !(is_small_number || looks_like_path(value));
}

bool is_known_token(std::string_view word) {
  constexpr std::size_t shortest_body = 16;
  const auto starts = [&](std::string_view prefix) {
    return word.starts_with(prefix) && word.size() >= prefix.size() + shortest_body;
  };
  return word.size() > shortest_body &&
         (any_word(token_prefixes, starts) || (any_word(doubtful_token_prefixes, starts) &&
                                               std::ranges::any_of(word, ascii::is_digit)));
}

}  // namespace heapspy
