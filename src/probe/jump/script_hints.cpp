#include "probe/jump/script_hints.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace heapspy {

CopiedState::CopiedState(const Delivery& delivery)
    : pieces_{{Address(delivery.record().sp), delivery.stack()}} {
  for (ByteView rest = delivery.state(); rest.size() >= sizeof(stub::StatePiece);) {
    stub::StatePiece piece{};
    std::memcpy(&piece, rest.data(), sizeof piece);
    rest = rest.subspan(sizeof piece);
    if (piece.size == 0 || piece.size > rest.size()) break;
    pieces_.emplace_back(Address(piece.address), rest.first(piece.size));
    rest = rest.subspan(piece.size);
  }
}

std::size_t CopiedState::read_some(Address address, std::span<std::byte> into) const {
  std::size_t most = 0;
  for (const auto& [start, bytes] : pieces_) {
    if (address - start >= bytes.size()) continue;
    const ByteView rest = bytes.subspan(address - start);
    if (rest.size() <= most) continue;
    most = std::min(rest.size(), into.size());
    std::memcpy(into.data(), rest.data(), most);
    if (most == into.size()) break;
  }
  return most;
}

void ScriptHints::announce(const Runtimes& runtimes) {
  const Runtime* const foremost = runtimes.foremost();
  if (foremost == nullptr) return;
  stub::Settings& settings = shared_.settings;
  settings.thread_shape = foremost->thread_shape();
  settings.frees_by_resizing = foremost->frees_by_resizing();
  stub::store(settings.runtime_start, runtimes.code().start.value());
  stub::store(settings.runtime_size, runtimes.code().size());
}

bool ScriptHints::learn_position(const Delivery& delivery, Address position) {
  using stub::Positions;
  const stub::Record& record = delivery.record();
  if (!position || record.kind != stub::Record::Kind::allocated_with_state) return false;
  // The fast path reads the word unchecked, so it has to be in the page of the return address.
  const ByteView stack = delivery.stack().first(
      std::min<std::size_t>(delivery.stack().size(), -record.sp % stub::page));
  const auto holds_it = [&](std::uint64_t place) {
    if (place < record.callee_saved.size())
      return record.callee_saved.at(place) == position.value();
    const std::uint64_t word = place - Positions::first_stack_word;
    return word < stack.size() / sizeof position &&
           std::memcmp(&stack[word * sizeof position], &position, sizeof position) == 0;
  };
  const std::uint64_t key = Positions::key_of(record.sp, record.return_address);
  std::uint64_t& entry = shared_.positions.places.at(Positions::slot_of_key(key));
  const std::uint64_t known = stub::load(entry) ^ key;
  const bool is_placed = known < Positions::place_count && holds_it(known);
  if (!is_placed) {
    // The outermost copy is the least likely to be a stale one.
    std::uint64_t place = Positions::place_count - 1;
    while (place > 0 && !holds_it(place)) --place;
    if (!holds_it(place)) return false;
    stub::store(entry, key | place);
  }
  std::uint64_t& value = shared_.positions.values.at(Positions::slot_of_value(position.value()));
  const bool is_new = (stub::load(value) != position.value() || !is_placed) &&
                      separated_.insert({key, position}).second;
  constexpr std::size_t most_remembered = 20000;
  if (separated_.size() > most_remembered) separated_.clear();
  stub::store(value, position.value());
  return is_new;
}

void ScriptHints::learn_line(const Delivery& delivery, const Callers& callers) {
  constexpr std::size_t most_lines = 20000;
  const stub::Record& record = delivery.record();
  const std::span<const Address> frames = callers.trace->frames();
  const auto script = std::ranges::find_if(
      frames, [](Address frame) { return (frame.value() & Backtrace::script_bit) != 0; });
  // A C module's own frames can differ under one line, and it has no collector.
  if (!callers.reading.position || !callers.reading.collector || script == frames.end() ||
      record.kind != stub::Record::Kind::allocated_with_state || lines_.size() >= most_lines)
    return;
  const std::uint64_t line =
      stub::Positions::key_of(record.sp, record.return_address) ^ callers.reading.position.value();
  lines_[line] = {{frames.begin(), script + 1}, callers.reading.collector};
  stub::store(shared_.positions.lines.at(stub::Positions::slot_of_line(line)), line);
  stub::store(shared_.positions.has_lines, 1);
}

const Callers* ScriptHints::recall_line(std::uint64_t line) {
  const auto known = lines_.find(line);
  if (known == lines_.end()) return nullptr;
  std::ranges::copy(known->second.frames, brief_trace_.addresses.begin());
  brief_trace_.depth = known->second.frames.size();
  brief_callers_ = {.trace = &brief_trace_, .reading = {.collector = known->second.collector}};
  return &brief_callers_;
}

bool ScriptHints::take_if_unread(Address code) {
  std::uint64_t* const slot = shared_.seen_code.find(code.value());
  return slot == nullptr ||
         stub::replace(*slot, code.value() | stub::SeenCode::unread, code.value());
}

void ScriptHints::learn_threads(const Delivery& delivery, const RuntimeReading& reading) {
  using stub::ThreadPlaces;
  const stub::Record& record = delivery.record();
  if (record.kind != stub::Record::Kind::allocated_with_state) return;

  const ByteView stack = delivery.stack();
  std::uint64_t& places = shared_.thread_places.at(
      ThreadPlaces::slot_of(record.return_address, static_cast<std::uint32_t>(stack.size())));
  if (reading.lacks_state) stub::store(places, ThreadPlaces::unknown);
  if (reading.lacks_state || !delivery.was_to_wait()) return;
  std::uint64_t found = 0;
  for (const Address thread : reading.threads) {
    if (std::ranges::count(record.callee_saved, thread.value()) != 0) continue;
    // The outermost copy of the pointer is the least likely to be a stale one.
    for (std::size_t word = std::min<std::size_t>(stack.size() / sizeof thread, 0xfff0); word > 0;
         --word) {
      if (std::memcmp(&stack[(word - 1) * sizeof thread], &thread, sizeof thread) != 0) continue;
      found = found << 16 | word;
      break;
    }
  }
  constexpr std::size_t most_places = 4;
  stub::store(places, reading.threads.empty()                ? ThreadPlaces::none
                      : reading.threads.size() > most_places ? ThreadPlaces::unknown
                                                             : found);
}

}  // namespace heapspy
