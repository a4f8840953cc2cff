#include "base/secrets.h"

#include <algorithm>
#include <utility>

#include "base/characters.h"
#include "base/secret_names.h"
#include "base/secret_search.h"
#include "base/text.h"

namespace heapspy {
namespace {

// `parts` are in `text`, and may overlap.
std::string with_parts_masked(std::string_view text, TextParts parts) {
  std::erase(parts, std::string_view());
  std::ranges::sort(parts, {}, &std::string_view::data);
  std::string masked;
  std::size_t done = 0;
  for (const std::string_view part : parts) {
    const auto start = static_cast<std::size_t>(part.data() - text.data());
    if (start > done || masked.empty()) masked.append(text, done, start - done).append("***");
    done = std::max(done, start + part.size());
  }
  return masked.append(text, done);
}

bool is_quote(char c) {
  return c == '"' || c == '\'';
}

std::size_t end_of_word(std::string_view script, std::size_t at) {
  for (; at < script.size() && !ascii::is_space(script[at]); ++at) {
    if (ascii::is_one_of(script[at], "([,") && at + 1 < script.size() && is_quote(script[at + 1]))
      break;
    at = is_quote(script[at]) ? closing_quote(script, at) : script[at] == '\\' ? at + 1 : at;
  }
  return std::min(at, script.size());
}

// As a shell would, but a word keeps any quotes that are not around all of it. Brackets and commas
// before a quote are left out, which gives the items of a list such as ["--password", "x"] too.
TextParts split_script(std::string_view text) {
  TextParts words;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t start = at;
    if (is_quote(text[at])) {
      at = closing_quote(text, start);
      words.push_back(text.substr(start + 1, at - start - 1));
    } else if (!ascii::is_space(text[at]) && !ascii::is_one_of(text[at], ";|&,()[]")) {
      at = end_of_word(text, at);
      const std::string_view word = text.substr(start, at - start);
      words.push_back(word.substr(0, word.size() - (word.ends_with(';') ? 1 : 0)));
    }
  }
  return words;
}

// In OPTIONS="--password x" and OPTIONS=--password x, the words start after the name.
std::string_view without_assignment(std::string_view word) {
  const std::size_t sign = word.find_first_of("= \"'");
  const bool has_words = sign != std::string_view::npos && sign + 1 < word.size() &&
                         word[sign] == '=' && ascii::is_one_of(word[sign + 1], "-\"'");
  return has_words ? word.substr(sign + 1) : word;
}

// As for `sh -c`, `bash -lc` and `node -e`.
bool takes_script(std::string_view option) {
  return option == "-e" || (option.size() <= 4 && option.starts_with('-') && option.ends_with('c'));
}

// A script may have a script in it, as in sh -c "ssh host 'mysql -px'".
constexpr int deepest_script = 4;

void find_in_words(std::span<const std::string_view> words, TextKind first, int depth,
                   TextParts& found) {
  find_option_secrets(words, found);
  for (std::size_t index = 0; index < words.size(); ++index) {
    const std::string_view word = words[index];
    const bool has_words =
        std::ranges::any_of(word, ascii::is_space) || word.find("\",\"") != std::string_view::npos;
    const bool is_script = index == 0 ? first == TextKind::script : takes_script(words[index - 1]);
    find_named_secrets(word, has_words && is_script ? TextKind::script : TextKind::argument, found);
    if (depth == 0) find_shaped_secrets(word, found);
    if (!has_words || depth == deepest_script) continue;
    find_in_words(split_script(without_assignment(word)), TextKind::argument, depth + 1, found);
  }
}

bool starts_comment(std::string_view code) {
  return code.starts_with("//") || code.starts_with("/*") || code.starts_with("# ") ||
         code.starts_with("-- ");
}

std::string_view last_identifier(std::string_view code) {
  const auto is_part = [](char c) { return ascii::is_alphanumeric(c) || c == '_'; };
  const auto end = std::find_if(code.rbegin(), code.rend(), is_part);
  return {std::find_if_not(end, code.rend(), is_part).base(), end.base()};
}

// The name that a string is given to. `code` is what lies between it and the string before it.
Secrecy secrecy_of_string(std::string_view previous_string, std::string_view code) {
  const std::string_view bare = trim(code);
  const std::string_view callee = last_identifier(code);
  // In config["password"] and getenv("TOKEN"), the string is itself a name.
  if (bare.ends_with('[') && bare.size() > 1 && callee.end() == bare.end() - 1)
    return Secrecy::none;
  if (bare.ends_with('(') && callee.starts_with("get")) return Secrecy::none;
  // setenv("TOKEN", "x"), {"token": "x"}, config["token"] = "x" and strcpy(password, "x").
  if (bare.ends_with(',') && !callee.empty()) return secrecy_of(callee);
  const std::string_view statement = code.substr(code.find_last_of(",;{") + 1);
  const std::size_t sign = statement.find_first_of("=:");
  std::string_view target = statement.substr(0, sign);
  if (last_identifier(target).empty() && (sign != std::string_view::npos || bare == ","))
    return std::ranges::any_of(previous_string, ascii::is_space) ? Secrecy::none
                                                                 : secrecy_of(previous_string);
  // password = strdup("x"), char password[SIZE] = "x", set_password("x") and #define TOKEN "x".
  if (trim(target).ends_with(']')) target = target.substr(0, target.rfind('['));
  return std::max(secrecy_of(last_identifier(target)), secrecy_of(callee));
}

// Code is full of keys and tokens that are no secret, such as "id" and ",".
bool is_secret_string(Secrecy secrecy, std::string_view text) {
  constexpr std::size_t shortest = 3;
  constexpr std::size_t shortest_key = 12;
  if (text.size() < shortest || !is_secret_value(secrecy, text)) return false;
  return secrecy == Secrecy::certain ||
         (text.size() >= shortest_key && std::ranges::any_of(text, ascii::is_digit));
}

}  // namespace

std::vector<std::string> mask_command(std::span<const std::string> command) {
  // The search gives parts of one text.
  std::string joined;
  for (const std::string& word : command) joined += word;
  TextParts words;
  for (std::string_view rest = joined; const std::string& word : command) {
    words.push_back(rest.substr(0, word.size()));
    rest.remove_prefix(word.size());
  }
  TextParts found;
  find_in_words(words, TextKind::script, 0, found);
  std::ranges::sort(found, {}, &std::string_view::data);

  std::vector<std::string> masked;
  auto next = found.begin();
  for (const std::string_view word : words) {
    const auto end = std::find_if(next, found.end(), [&](std::string_view part) {
      return part.data() >= word.data() + word.size();
    });
    masked.push_back(with_parts_masked(word, {std::exchange(next, end), end}));
  }
  // A program's path is no secret, and reports are matched by it.
  if (!command.empty() && command.front().starts_with('/') &&
      std::ranges::none_of(command.front(), ascii::is_space))
    masked.front() = command.front();
  return masked;
}

std::string mask_source_line(std::string_view line) {
  TextParts found;
  TextParts strings;
  std::size_t code_start = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const std::string_view rest = line.substr(at);
    if (starts_comment(rest)) {
      find_named_secrets(rest, TextKind::script, found);
      break;
    }
    // Of Python's three quotes, the last will do.
    if (!is_quote(line[at]) || rest.starts_with(std::string(3, line[at])) ||
        (at > 0 && line.substr(at - 1).starts_with(std::string(3, line[at]))))
      continue;
    const std::string_view code = line.substr(code_start, at - code_start);
    const std::string_view text = rest.substr(1, closing_quote(rest, 0) - 1);
    if (is_secret_string(secrecy_of_string(strings.empty() ? "" : strings.back(), code), text))
      found.push_back(text);
    strings.push_back(text);
    at += text.size() + 1;
    code_start = at + 1;
  }
  find_shaped_secrets(line, found);
  find_in_words(strings, TextKind::argument, 1, found);
  return with_parts_masked(line, std::move(found));
}

}  // namespace heapspy
