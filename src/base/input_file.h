#pragma once

#include <cstdint>
#include <istream>
#include <memory>
#include <string>
#include <string_view>

namespace heapspy {

// A file that the user names. "-" is standard input. Failures are UsageErrors that name it.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  InputFile(const std::string& path, std::uint64_t largest_size) : InputFile(path) {
    limit_size(largest_size);
  }

  // Before any of it is read.
  void limit_size(std::uint64_t largest_size);

  const std::string& name() const { return name_; }
  // As it is; but as UTF-8 if it starts with the mark of UTF-16, once its size has been limited.
  std::istream& stream() { return *stream_; }
  // All of it, without a byte-order mark, and with each line ending in \n alone.
  std::string text();

  [[noreturn]] void fail(std::string_view why) const;

 private:
  std::string read_rest();
  void convert_from_utf16();

  std::string name_;
  std::uint64_t size_ = 0;
  std::uint64_t largest_size_ = 0;
  std::unique_ptr<std::istream> stream_;
};

[[noreturn]] void fail_to_read(std::string_view name, std::string_view why);

}  // namespace heapspy
