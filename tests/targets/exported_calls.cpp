// Calls any function of the allocator. Each argument is NAME:RESULT:ARGUMENTS, in the letters
// below, and gets a site of its own. "run N" goes through them N times, and "keep" once more
// without freeing what they return.

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "target.h"

namespace {

using Word = std::uintptr_t;
using Function = Word (*)(Word, Word, Word, Word, Word, Word);

constexpr Word size = 256;
constexpr Word count = 4;
constexpr Word alignment = 64;

struct Case {
  Function function;
  char result;  // b: the block; s: stored through an argument; i: resized in place; f: none.
  std::string_view arguments;
};

std::array<char, size> text;
std::array<std::uint16_t, size / 2> wide_text;
std::array<wchar_t, size / sizeof(wchar_t)> wchar_text;

template <typename Pointer>
Word word(Pointer* pointer) {
  return reinterpret_cast<Word>(pointer);
}

Word call(const char* name, Word argument = 0) {
  const auto function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
  require(function != nullptr, name);
  return function(argument, 0, 0, 0, 0, 0);
}

Word argument_for(char letter, bool has_count, Word& block) {
  static Word unread;
  switch (letter) {
    case 's':
      return has_count ? size / count : size;
    case 'c':
      return count;
    case 'a':
      return alignment;
    case 'p':
      return block;
    case 'P':
      return word(&block);
    case 'u':
      return word(&unread);
    case 't':
      return word(text.data());
    case 'w':
      return word(wide_text.data());
    case 'W':
      return word(wchar_text.data());
    case 'e':
      return word("TEXT");
    case 'f':
      return word(std::getenv("FOLDER"));
    case 'h': {
      static const Word heap = call("mi_heap_new");
      return heap;
    }
    case 'H':
      return call("mi_theap_get_default");
    default:
      return 0;
  }
}

}  // namespace

// It is to be given back, whole, by the function under test.
template <std::size_t Index>
[[gnu::noinline]] Word old_block(const Case& what) {
  const bool is_aligned = what.arguments.find('a') != std::string_view::npos;
  const Word bytes = what.result == 'f' || what.result == 'i' ? size : alignment;
  return word(used(is_aligned ? std::aligned_alloc(alignment, bytes) : std::malloc(bytes)));
}

template <std::size_t Index>
[[gnu::noinline]] Word new_block(const Case& what, const std::array<Word, 6>& with) {
  return used(what.function(with[0], with[1], with[2], with[3], with[4], with[5]));
}

template <std::size_t Index>
void try_case(const Case& what, bool keeps) {
  const bool has_old =
      what.arguments.find('p') != std::string_view::npos || what.arguments.starts_with("Pc");
  Word block = has_old ? old_block<Index>(what) : 0;
  const bool has_count = what.arguments.find('c') != std::string_view::npos;
  std::array<Word, 6> arguments{};
  std::ranges::transform(what.arguments, arguments.begin(),
                         [&](char letter) { return argument_for(letter, has_count, block); });
  const Word returned = new_block<Index>(what, arguments);
  if (what.result == 'f') return;
  if (what.result == 'b') block = returned;
  require(block != 0, "a block");
  if (!keeps) std::free(reinterpret_cast<void*>(block));
}

int main(int argc, char** argv) {
  static constexpr std::size_t most_cases = 200;
  static constexpr auto sites = []<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::array{try_case<Index>...};
  }(std::make_index_sequence<most_cases>());
  static std::array<Case, most_cases> cases;
  const auto case_count = static_cast<std::size_t>(argc - 1);
  require(case_count <= most_cases, "too many cases");
  for (std::size_t index = 0; index < case_count; ++index) {
    char* const name = argv[index + 1];
    char* const colon = std::strchr(name, ':');
    *colon = '\0';
    cases[index] = {reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name)), colon[1], colon + 3};
  }
  std::fill(text.begin(), text.end() - 1, 'x');
  std::fill(wide_text.begin(), wide_text.end() - 1, 'x');
  std::fill(wchar_text.begin(), wchar_text.end() - 1, 'x');
  setenv("TEXT", text.data(), 1);
  serve([&](Command command) {
    const bool keeps = command.word == "keep";
    for (long round = 0; round < (keeps ? 1 : command.number); ++round) {
      for (std::size_t index = 0; index < case_count; ++index) sites[index](cases[index], keeps);
    }
    say("done");
  });
}
