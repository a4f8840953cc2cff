#include "base/secret_search.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "base/characters.h"
#include "base/secret_names.h"
#include "base/text.h"

namespace heapspy {
namespace {

using ascii::is_one_of;
constexpr std::size_t nowhere = std::string_view::npos;

bool is_name_character(char c) {
  return ascii::is_alphanumeric(c) || is_one_of(c, "_-.");
}

template <typename Test>
std::size_t skip_while(std::string_view text, std::size_t at, Test test) {
  while (at < text.size() && test(text[at])) ++at;
  return at;
}

char character_at(std::string_view text, std::size_t at) {
  return at < text.size() ? text[at] : '\0';
}

// The word before the credential in an Authorization header.
bool is_authorization_scheme(std::string_view word) {
  constexpr std::array schemes = {"bearer", "basic", "token", "digest", "negotiate", "apikey"};
  return std::ranges::find(schemes, ascii::to_lower(word)) != schemes.end();
}

// Goes once through a text, from name to name.
class NamedSecrets {
 public:
  NamedSecrets(std::string_view text, TextKind kind) : text_(text), kind_(kind) {}

  void find(TextParts& found) {
    while (at_ < text_.size()) {
      const std::size_t start = at_;
      at_ = skip_while(text_, at_, is_name_character);
      if (at_ == start) {
        ++at_;
      } else if (const auto name = read_name(start)) {
        const std::string_view value = read_value(*name);
        if (is_secret_value(name->secrecy, value)) found.push_back(value);
      }
    }
  }

 private:
  struct Name {
    Secrecy secrecy;
    char before;  // Zero at the start of the text.
    bool is_option;
    bool is_quoted;
    bool is_header;
  };

  char at(std::size_t index) const { return character_at(text_, index); }

  // If it is a secret's, and is given a value, this goes on to that value.
  std::optional<Name> read_name(std::size_t start) {
    const std::string_view name = text_.substr(start, at_ - start);
    const std::size_t end = skip_while(text_, at_, [](char c) { return is_one_of(c, "\\\"']"); });
    const std::size_t sign = skip_while(text_, end, ascii::is_space);
    if (!is_one_of(at(sign), "=:") || text_.substr(sign, 2) == "::") return std::nullopt;
    Name result{.secrecy = secrecy_of(name),
                .before = at(start - 1),
                .is_option = name.starts_with('-'),
                .is_quoted = end > at_,
                .is_header = at(sign) == ':' && end == at_};
    std::size_t value = sign + (text_.substr(sign, 2) == "=>" ? 2 : 1);
    // A shell's `TOKEN= program` has no value.
    if (at(sign) == ':' || sign > at_) value = skip_while(text_, value, ascii::is_space);
    if (result.secrecy == Secrecy::none ||
        (result.is_header && !is_header(name, result, value == sign + 1, at(value))))
      return std::nullopt;
    at_ = value;
    return result;
  }

  // A colon is also in auth:8080, secret://name and the title "auth: worker".
  static bool is_header(std::string_view text, const Name& name, bool is_tight, char first) {
    if (is_one_of(first, "\"'")) return true;
    if (is_tight && (first == '/' || is_one_of(name.before, "/:@"))) return false;
    return name.secrecy == Secrecy::certain || text == "pass" ||
           ascii::to_lower(text) == "cookie" || (!is_tight && text.find('-') != nowhere);
  }

  std::string_view read_value(const Name& name) {
    std::size_t start = at_;
    if (at(start) == '{' && name.is_quoted) return {};  // A JSON object has names of its own.
    if (at(start) == '[' && name.is_quoted) {
      at_ = std::min(text_.find(']', ++start), text_.size());
    } else if (at(start) == '\\' && at(start + 1) == '"') {
      at_ = std::min(text_.find("\\\"", start += 2), text_.size());
    } else if (is_one_of(at(start), "\"'") && !goes_on_after_quotes(name)) {
      at_ = closing_quote(text_, start++);
    } else {
      const std::size_t word_end = skip_while(text_, start, ascii::is_letter);
      if (at(word_end) == ' ' && is_authorization_scheme(text_.substr(start, word_end - start)))
        at_ = start = word_end + 1;
      while (at_ < text_.size() && !ends_bare_value(name)) ++at_;
    }
    return text_.substr(start, at_ - start);
  }

  // As a shell's word does in --token='a'"b".
  bool goes_on_after_quotes(const Name& name) const {
    if (kind_ != TextKind::argument || name.before != '\0') return false;
    const char next = at(closing_quote(text_, at_) + 1);
    return ascii::is_alphanumeric(next) || is_one_of(next, "\\\"'");
  }

  // A password may have any character in it, so a separator counts only before another name.
  bool ends_bare_value(const Name& name) const {
    const char c = text_[at_];
    const bool is_argument = kind_ == TextKind::argument;
    if (is_argument && name.before == '\0' && (name.is_option || name.is_header)) return false;
    if (name.is_quoted && is_one_of(c, ",}")) return true;
    if (is_one_of(name.before, "?&") && is_one_of(c, "&#")) return true;
    const bool takes_spaces = is_argument && (name.before == '\0' || is_one_of(name.before, "=;"));
    if (ascii::is_space(c) && !takes_spaces) return true;
    const char next = at(at_ + 1);
    const bool is_last = next == '\0' || ascii::is_space(next);
    if (is_one_of(c, "\"'")) return !takes_spaces && (is_last || is_one_of(next, ",;)]}"));
    if (!is_one_of(c, ";&, ")) return false;
    const std::size_t name_end = skip_while(text_, at_ + 1, is_name_character);
    return (is_last && !takes_spaces) || (name_end > at_ + 1 && at(name_end) == '=');
  }

  std::string_view text_;
  TextKind kind_;
  std::size_t at_ = 0;
};

// `rest` is what follows "://". A password may have an unescaped / or @ in it.
std::string_view secret_in_url(std::string_view scheme, std::string_view rest) {
  const std::size_t colon = rest.find_first_of(":/?[");
  if (character_at(rest, colon) == ':') {
    const std::string_view after = rest.substr(colon + 1);
    const std::size_t digits = skip_while(after, 0, ascii::is_digit);
    const bool is_port = digits > 0 && is_one_of(character_at(after, digits), "/?,");
    if (const std::size_t sign = after.rfind('@'); sign != nowhere && !is_port)
      return after.substr(0, sign);
    // The text has been cut short, perhaps before the @.
    if (after.ends_with("...") && after.find('/') == nowhere)
      return after.substr(0, after.size() - 3);
  }
  // Over HTTP, a user without a password is a token.
  const std::size_t sign = rest.substr(0, colon).find('@');
  if (sign != nowhere && (scheme.ends_with("http") || scheme.ends_with("https")))
    return rest.substr(0, sign);
  for (const std::string_view hook : {"hooks.slack.com/services/", "discord.com/api/webhooks/"}) {
    if (rest.starts_with(hook)) return rest.substr(hook.size());
  }
  return {};
}

// user:password@host with no scheme, as Go's MySQL driver takes it, or Oracle's user/password@host.
std::string_view secret_in_address(std::string_view word) {
  const std::size_t sign = word.rfind('@');
  if (sign == nowhere || word.substr(sign).starts_with("@sha256:")) return {};
  word = word.substr(0, sign);
  const std::size_t colon = word.find(word.find("jdbc:oracle:") != nowhere ? '/' : ':');
  if (colon == nowhere || colon == 0 || !is_name_character(word[colon - 1])) return {};
  const std::string_view before = word.substr(0, colon);
  if (before.find('/') != nowhere) return {};  // A list of paths.
  if (before.ends_with("mailto") || before.ends_with("sip") || before.ends_with("npm")) return {};
  return word.substr(colon + 1);
}

void find_in_addresses(std::string_view word, TextParts& found) {
  constexpr std::string_view mark = "://";
  const auto add = [&](std::string_view value) {
    if (is_secret_value(Secrecy::certain, value)) found.push_back(value);
  };
  std::size_t next = word.find(mark);
  if (next == nowhere) add(secret_in_address(word));
  while (next != nowhere) {
    const std::string_view scheme = word.substr(0, next);
    word.remove_prefix(next + mark.size());
    next = word.find(mark);
    add(secret_in_url(scheme, word.substr(0, next)));
  }
}

template <typename Test, typename Use>
void for_each_run(std::string_view text, Test is_part, Use use) {
  for (std::size_t start = 0; start < text.size(); ++start) {
    const std::size_t end = skip_while(text, start, is_part);
    if (end > start) use(text.substr(start, end - start));
    start = end;
  }
}

// A one-letter option that means a password only to some programs.
struct PasswordOption {
  std::string_view program;  // How its name starts.
  std::string_view option;
  bool takes_next_word = true;  // `mysql -p name` asks for the password, and opens that database.
};

constexpr auto password_options = std::to_array<PasswordOption>({
    {"mysql", "-p", false},
    {"mariadb", "-p", false},
    {"7z", "-p", false},
    {"sshpass", "-p"},
    {"mongo", "-p"},
    {"login", "-p"},
    {"cqlsh", "-p"},
    {"redis-", "-a"},
    {"valkey-", "-a"},
    {"ldap", "-w"},
    {"sqlcmd", "-P"},
    {"ipmitool", "-P"},
    {"mosquitto_", "-P"},
    {"zip", "-P"},
    {"unzip", "-P"},
    {"openssl", "-k"},
    {"snmp", "-c"},
});

// Goes once through the words of a command. Its program may come after others, such as sudo.
class OptionSecrets {
 public:
  explicit OptionSecrets(TextParts& found) : found_(found) {}

  void take(std::string_view word, std::string_view next) {
    const std::string_view name = base_name(word);
    if (word.starts_with('-')) {
      take_user(word, next);
      const bool has_value = take_short_option(word, next);
      // `--requirepass x` as one word is left to the search of its own words.
      if (!has_value && std::ranges::all_of(word, is_name_character) && !is_option(next))
        add(secrecy_of(word), next);
    } else if (word.ends_with(':') && !is_authorization_scheme(next)) {
      if (secrecy_of(word) == Secrecy::certain) add(Secrecy::certain, next);
    } else if (precedes_password(word)) {
      add(Secrecy::certain, next);
    } else if (std::ranges::all_of(name, is_name_character)) {
      for (const PasswordOption& each : password_options) {
        if (name.starts_with(each.program)) expected_ = &each;
      }
    }
    previous_ = word;
  }

 private:
  static bool is_option(std::string_view word) {
    return word.starts_with("--") || (word.starts_with('-') && word.size() <= 2);
  }

  // In an HTTP header, a command for Redis, or SQL.
  bool precedes_password(std::string_view word) const {
    if (previous_.ends_with(':') && is_authorization_scheme(word)) return true;
    return word == "Bearer" || word == "requirepass" || word == "masterauth" || word == "AUTH" ||
           word == "PASSWORD" ||
           (ascii::to_lower(word) == "by" && ascii::to_lower(previous_) == "identified");
  }

  void add(Secrecy secrecy, std::string_view value) {
    if (is_secret_value(secrecy, value)) found_.push_back(value);
  }

  // curl's -u name:password and Samba's -U name%password, but not Docker's -u 1000:1000.
  void take_user(std::string_view word, std::string_view next) {
    std::string_view value = word;
    const std::string_view option = take_until(value, '=');
    if (word.starts_with("--")) {
      if (option != "--user" && option != "--proxy-user") return;
    } else if (is_one_of(character_at(word, 1), "uU")) {
      value = word.substr(2);
    } else if (word.ends_with('u') && std::ranges::all_of(word.substr(1), ascii::is_letter)) {
      value = {};
    } else {
      return;
    }
    has_user_ = true;
    if (value.empty()) value = next;
    const std::size_t sign = value.find_first_of(":%");
    if (sign == nowhere) return;
    const std::string_view user = value.substr(0, sign);
    const std::string_view password = value.substr(sign + 1);
    if (!ascii::is_number(user) && !password.starts_with("//") &&
        std::ranges::none_of(user, ascii::is_space))
      add(Secrecy::certain, password);
  }

  // True if the rest of the word is surely a value, and not a longer name as in -password.
  bool take_short_option(std::string_view word, std::string_view next) {
    const std::string_view attached = word.substr(std::min<std::size_t>(word.size(), 2));
    if (expected_ != nullptr && word.starts_with(expected_->option)) {
      // In `sshpass -p x ssh -p 22`, the second is a port.
      const bool takes_next = std::exchange(expected_, nullptr)->takes_next_word;
      add(Secrecy::certain, attached.empty() && takes_next && !is_option(next) ? next : attached);
      return !takes_next;
    }
    if (!word.starts_with("-p") || !looks_like_password(attached)) return false;
    add(Secrecy::possible, attached);
    return ascii::is_upper(attached.front());
  }

  // For programs that copy mysql's -pPASSWORD. Others have -pthread, -print0 and -p8080:80.
  bool looks_like_password(std::string_view text) const {
    constexpr std::size_t shortest = 6;
    return text.size() >= shortest && text.find_first_of("=/: ") == nowhere &&
           (ascii::is_upper(text.front()) ||
            (has_user_ && std::ranges::any_of(text, ascii::is_digit)));
  }

  TextParts& found_;
  const PasswordOption* expected_ = nullptr;
  bool has_user_ = false;
  std::string_view previous_;
};

}  // namespace

std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t at = open + 1;
  while (at < text.size() && text[at] != text[open]) at += text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

void find_named_secrets(std::string_view text, TextKind kind, TextParts& found) {
  NamedSecrets(text, kind).find(found);
}

void find_shaped_secrets(std::string_view text, TextParts& found) {
  for_each_run(
      text, [](char c) { return !ascii::is_space(c) && c != '"'; },
      [&](std::string_view word) { find_in_addresses(word, found); });
  for_each_run(text, is_name_character, [&](std::string_view word) {
    if (is_known_token(word)) found.push_back(word);
  });
  constexpr std::string_view key_mark = "PRIVATE KEY-----";
  if (const std::size_t key = text.find(key_mark); key != nowhere)
    found.push_back(text.substr(key + key_mark.size()));
}

void find_option_secrets(std::span<const std::string_view> words, TextParts& found) {
  OptionSecrets options(found);
  for (std::size_t index = 0; index < words.size(); ++index)
    options.take(words[index], index + 1 < words.size() ? words[index + 1] : "");
}

}  // namespace heapspy
