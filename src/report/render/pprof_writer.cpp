#include <zlib.h>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/text.h"
#include "report/phrases.h"
#include "report/render/formats.h"
#include "report/words.h"

namespace heapspy {
namespace {

using Message = protozero::pbf_writer;

class Profile {
 public:
  explicit Profile(const Report& report) : report_(report) { text(""); }

  std::string encode(std::chrono::nanoseconds since_1970 = {}) && {
    if (since_1970.count() > 0) out_.add_int64(time_nanos, since_1970.count());
    add_type(sample_type, "alloc_objects", "count");
    add_type(sample_type, "alloc_space", "bytes");
    add_type(sample_type, "inuse_objects", "count");
    add_type(sample_type, "inuse_space", "bytes");
    add_type(sample_type, "peak_space", "bytes");
    add_type(period_type, "space", "bytes");
    out_.add_uint64(period, report_.watch.sample_interval.value_or(1));
    out_.add_uint64(default_sample_type, text("inuse_space"));
    out_.add_uint64(duration_nanos, static_cast<std::uint64_t>(
                                        std::clamp(report_.watch.seconds * 1e9, 0.0, 0x1p62)));
    // The first mapping is taken for the program.
    if (!report_.processes.empty() && !report_.processes.front().command.empty())
      mapping_of(report_.processes.front().command.front());
    for (const Report::Site& site : report_.sites) add_sample(site);
    for (const std::string* string : strings_) out_.add_string(string_table, *string);
    return std::move(bytes_);
  }

 private:
  // The numbers of the fields in profile.proto.
  enum ProfileField : std::uint8_t {
    sample_type = 1,
    sample = 2,
    mapping = 3,
    location = 4,
    function = 5,
    string_table = 6,
    time_nanos = 9,
    duration_nanos = 10,
    period_type = 11,
    period = 12,
    default_sample_type = 14,
  };

  std::uint64_t text(std::string_view string) {
    const auto [entry, is_new] = string_ids_.try_emplace(printable(string), strings_.size());
    if (is_new) strings_.push_back(&entry->first);
    return entry->second;
  }

  // A message whose fields are numbered from 1, and are all integers.
  static void add_numbers(Message& parent, std::uint32_t field,
                          std::initializer_list<std::uint64_t> numbers) {
    Message message(parent, field);
    std::uint32_t number = 0;
    for (const std::uint64_t value : numbers) message.add_uint64(++number, value);
  }

  void add_type(ProfileField field, std::string_view name, std::string_view unit) {
    add_numbers(out_, field, {text(name), text(unit)});
  }

  std::uint64_t mapping_of(const std::string& path) {
    const auto [entry, is_new] = mappings_.try_emplace(path, mappings_.size() + 1);
    if (!is_new) return entry->second;
    std::string build_id;
    if (report_.modules) {
      const auto module = std::ranges::find(*report_.modules, path, &Report::Module::path);
      if (module != report_.modules->end()) build_id = module->build_id;
    }
    // It has functions, files, lines and inlined frames, so pprof need not look for more.
    add_numbers(out_, mapping,
                {entry->second, 0, 1ULL << 47, 0, text(path), text(build_id), 1, 1, 1, 1});
    return entry->second;
  }

  std::uint64_t function_of(const Report::Frame& frame) {
    const std::string name = frame_name(frame);
    const std::array key = {text(name), text(frame.symbol.value_or(name)),
                            text(frame.file.value_or(""))};
    const auto [entry, is_new] = functions_.try_emplace(key, functions_.size() + 1);
    if (is_new) add_numbers(out_, function, {entry->second, key[0], key[1], key[2]});
    return entry->second;
  }

  // One address: the calls that were inlined there, and then the function that holds them.
  std::uint64_t location_of(std::span<const std::uint32_t> frames) {
    const auto [entry, is_new] =
        locations_.try_emplace({frames.begin(), frames.end()}, locations_.size() + 1);
    if (!is_new) return entry->second;
    const Report::Frame& outermost = report_.frames[frames.back()];
    const std::uint64_t module = outermost.module ? mapping_of(*outermost.module) : 0;
    std::vector<std::uint64_t> functions;
    for (const std::uint32_t frame : frames)
      functions.push_back(function_of(report_.frames[frame]));
    Message message(out_, location);
    message.add_uint64(1, entry->second);
    message.add_uint64(2, module);
    message.add_uint64(3, outermost.offset);
    for (std::size_t index = 0; index < frames.size(); ++index) {
      add_numbers(message, 4,
                  {functions[index],
                   static_cast<std::uint64_t>(report_.frames[frames[index]].line.value_or(0))});
    }
    return entry->second;
  }

  void add_sample(const Report::Site& site) {
    std::vector<std::uint64_t> locations;
    for (std::span rest(site.stack); !rest.empty();) {
      std::size_t count = 1;
      while (count < rest.size() && report_.frames[rest[count - 1]].inlined == true) ++count;
      locations.push_back(location_of(rest.first(count)));
      rest = rest.subspan(count);
    }
    const std::array values = {site.allocated_blocks, site.allocated_bytes, site.live_blocks,
                               site.live_bytes, site.peak_bytes.value_or(0)};
    Message message(out_, sample);
    message.add_packed_uint64(1, locations.begin(), locations.end());
    message.add_packed_uint64(2, values.begin(), values.end());
    add_numbers(message, 3, {text("verdict"), text(word_for(site.verdict))});
    if (site.holder) add_numbers(message, 3, {text("holder"), text(*site.holder)});
  }

  const Report& report_;
  std::string bytes_;
  Message out_{bytes_};
  std::unordered_map<std::string, std::uint64_t> string_ids_;
  std::vector<const std::string*> strings_;
  std::map<std::string, std::uint64_t> mappings_;
  std::map<std::array<std::uint64_t, 3>, std::uint64_t> functions_;
  std::map<std::vector<std::uint32_t>, std::uint64_t> locations_;
};

void write_gzipped(std::string bytes, const Writer& write) {
  constexpr int with_gzip_header = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, with_gzip_header, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, deflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  std::array<char, 16384> buffer{};
  for (int status = Z_OK; status == Z_OK;) {
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = buffer.size();
    status = deflate(&stream, Z_FINISH);
    write({buffer.data(), buffer.size() - stream.avail_out});
  }
}

}  // namespace

void write_pprof(const Report& report, const Writer& write) {
  write_gzipped(Profile(report).encode(), write);
}

void write_current_pprof(const Report& report, const Writer& write) {
  write_gzipped(Profile(report).encode(std::chrono::system_clock::now().time_since_epoch()), write);
}

}  // namespace heapspy
