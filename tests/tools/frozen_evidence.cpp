#include "frozen_evidence.h"

#include <zlib.h>

#include <array>
#include <memory>
#include <nlohmann/json.hpp>
#include <sstream>

#include "json_text.h"
#include "report/json_reader.h"

template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& out, const std::optional<Value>& value) {
    out = value ? json(*value) : json();
  }
  static void from_json(const json& in, std::optional<Value>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<Value>());
  }
};

template <>
struct nlohmann::adl_serializer<heapspy::Seconds> {
  static void to_json(json& out, heapspy::Seconds time) { out = time.count(); }
  static void from_json(const json& in, heapspy::Seconds& time) {
    time = heapspy::Seconds(in.get<double>());
  }
};

namespace heapspy {

// NOLINTBEGIN(misc-use-internal-linkage): the JSON library looks these up beside their types.
void to_json(nlohmann::json& out, const Series::Point& point) {
  out = {std::llround(point.floor), std::llround(point.variance)};
}
void from_json(const nlohmann::json& in, Series::Point& point) {
  point = {in.at(0), in.at(1)};
}
void to_json(nlohmann::json& out, const Report& report) {
  out = nlohmann::json::parse(to_json(report));
}
void from_json(const nlohmann::json& in, Report& report) {
  std::istringstream text(in.dump());
  report = read_json(text, "frozen evidence");
}
// NOLINTEND(misc-use-internal-linkage)

#define FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT
FIELDS(Series, period, points)
FIELDS(Tally, bytes, blocks, variance, sampled_bytes, samples)
FIELDS(HolderGrowth, bytes, block_size, is_certain)
FIELDS(Report::Resident, heap_bytes, allocator_free_bytes, anonymous_bytes, stack_bytes, file_bytes,
       shared_bytes)
FIELDS(Evidence::Owner, kind, growth)
FIELDS(Evidence::Survivors, by_birth, samples, oldest_birth, horizon, collections,
       are_collections_enough, hides_garbage)
FIELDS(Evidence::Site, owner, head, head_size, live, allocated, lost_bytes, suspect_bytes,
       unknown_bytes, first_seen, oldest_birth, kept, touched, survivors, is_in_heap, live_by_class,
       first_class, last_class, usable_per_byte, resident_per_byte, rate_before_exit,
       is_placeholder)
FIELDS(Evidence::Counts, last_at, first_at, at_attach, last, lost_first, lost_last)
FIELDS(Evidence, report, sites, owners, counts, resident_before, room, now, min_age, anonymous,
       process_growth, process_resolution, interpreter_bytes)

std::string freeze(const Evidence& evidence) {
  return nlohmann::json(evidence).dump();
}

Evidence thaw(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  std::string text;
  std::array<char, 65536> buffer{};
  for (int count = 0; (count = gzread(file.get(), buffer.data(), buffer.size())) > 0;)
    text.append(buffer.data(), count);
  return nlohmann::json::parse(text).get<Evidence>();
}

}  // namespace heapspy
