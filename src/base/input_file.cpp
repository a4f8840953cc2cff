#include "base/input_file.h"

#include <fmt/format.h>
#include <iconv.h>
#include <sys/stat.h>

#include <array>
#include <fstream>
#include <iostream>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/units.h"

namespace heapspy {

void fail_to_read(std::string_view name, std::string_view why) {
  throw UsageError(fmt::format("cannot read '{}': {}", name, why));
}

InputFile::InputFile(const std::string& path) : name_(path == "-" ? "standard input" : path) {
  struct stat status{};
  if (path != "-" && stat(path.c_str(), &status) != 0) fail(errno_text(errno));
  if (S_ISDIR(status.st_mode)) fail(errno_text(EISDIR));
  size_ = status.st_size;
  stream_ = path == "-" ? std::make_unique<std::istream>(std::cin.rdbuf())
                        : std::make_unique<std::ifstream>(path, std::ios::binary);
  if (!*stream_) fail(errno_text(errno));
}

void InputFile::limit_size(std::uint64_t largest_size) {
  largest_size_ = largest_size;
  if (size_ > largest_size) fail("it is larger than the limit of " + format_bytes(largest_size));
  if (const int first = stream_->peek(); first == 0xff || first == 0xfe) convert_from_utf16();
}

void InputFile::fail(std::string_view why) const {
  fail_to_read(name_, why);
}

std::string InputFile::read_rest() {
  std::string content;
  std::array<char, 65536> buffer{};
  while (stream_->read(buffer.data(), buffer.size()).gcount() > 0) {
    content.append(buffer.data(), stream_->gcount());
    if (content.size() > largest_size_)
      fail("it is larger than the limit of " + format_bytes(largest_size_));
  }
  return content;
}

void InputFile::convert_from_utf16() {
  std::string wide = read_rest();
  std::string narrow(wide.size() * 3 / 2, '\0');
  char* from = wide.data();
  char* to = narrow.data();
  std::size_t left = wide.size();
  std::size_t room = narrow.size();
  auto* const converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) fail("it is UTF-16; save it as UTF-8");
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  if (left != 0)
    fail(fmt::format("it starts like UTF-16, and is not at byte {}", wide.size() - left));
  narrow.resize(narrow.size() - room);
  stream_ = std::make_unique<std::istringstream>(std::move(narrow));
}

std::string InputFile::text() {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  constexpr std::string_view no_break_space = "\xc2\xa0";
  const std::string saved = read_rest();
  std::string text;
  // Files that were joined have marks in the middle too.
  for (std::string_view rest = saved; !rest.empty();) {
    const std::size_t length = rest.starts_with(mark) ? mark.size()
                               : rest.starts_with("\r\n") || rest.starts_with(no_break_space) ? 2
                                                                                              : 1;
    if (length != mark.size())
      text += rest.front() == '\r' ? '\n' : length == 2 ? ' ' : rest.front();
    rest.remove_prefix(length);
  }
  return text;
}

}  // namespace heapspy
