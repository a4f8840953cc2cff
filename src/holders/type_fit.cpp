#include "holders/type_fit.h"

#include <algorithm>
#include <cstring>

#include "base_arch/registers.h"
#include "scan/memory_window.h"
#include "types/relations.h"

namespace heapspy {

class TypeFit::Examination {
 public:
  Examination(TypeFit& fit, const Type& candidate, Depth depth, std::size_t samples)
      : fit_(fit), candidate_(candidate), depth_(depth), samples_(samples) {}

  // False once it is ruled out.
  bool add(const Sample& sample, std::uint64_t count) {
    sample_ = sample;
    ++serial_;
    const std::uint64_t size =
        std::min<std::uint64_t>(count * candidate_.size, sample.bytes.size());
    if (depth_ != Depth::check)
      marks_.resize(std::max<std::size_t>(marks_.size(), size / word_size));
    for (std::uint64_t index = 0; index < count && !is_ruled_out_; ++index)
      examine(candidate_, index * candidate_.size);
    for (std::size_t word = 0; word < std::min<std::size_t>(marks_.size(), size / word_size);
         ++word) {
      if (!marks_[word].may_point && place_of(word_at(word * word_size))) ++marks_[word].strays;
    }
    return !is_ruled_out_;
  }

  std::optional<double> total() const {
    constexpr double most_for_numbers = 0.5;
    const auto samples = static_cast<double>(samples_);
    double sum = std::min(most_for_numbers, static_cast<double>(plausible_numbers_) / samples);
    for (const Mark& mark : marks_) {
      sum += mark.score / samples;
      // A whole word may be an address in a number, and a buffer may have anything.
      if (mark.may_point || std::size_t{2} * mark.strays <= samples_) continue;
      if (mark.has_small_number) return std::nullopt;
      sum -= mark.has_number ? 1 : 0;
    }
    return sum;
  }

 private:
  using Score = std::optional<double>;  // Empty for a contradiction.
  static constexpr std::uint64_t largest_sentinel = 4096;

  // For one word of the type.
  struct Mark {
    double score = 0;
    std::uint16_t against = 0;
    std::uint16_t strays = 0;
    std::uint16_t serial = 0;  // Of the last sample that has counted.
    bool may_point = false;
    bool has_number = false;
    bool has_small_number = false;
  };
  struct Place {
    Node cell;
    AddressRange contents;
  };

  std::uint64_t number_at(std::uint64_t offset, std::uint64_t size) const {
    std::uint64_t value = 0;
    if (size <= sizeof value && offset + size <= sample_.bytes.size())
      std::memcpy(&value, &sample_.bytes[offset], size);
    return value;
  }
  Address word_at(std::uint64_t offset) const { return Address(number_at(offset, word_size)); }

  std::optional<Place> place_of(Address address) const {
    const auto place =
        address.value() > largest_sentinel ? fit_.index_.find(address) : std::nullopt;
    if (!place || !is_block(fit_.index_.state(place->cell))) return std::nullopt;
    return Place{place->cell, fit_.index_.contents(place->cell, address)};
  }

  Mark& mark_at(std::uint64_t offset) {
    return offset / word_size < marks_.size() ? marks_[offset / word_size] : spare_ = {};
  }

  void note(std::uint64_t offset, Score score) {
    Mark& mark = mark_at(offset);
    if (std::exchange(mark.serial, serial_) == serial_ && score) return;
    mark.score += score.value_or(0);
    if (!score && std::size_t{10} * ++mark.against > samples_) is_ruled_out_ = true;
  }
  void note_pointer(const Type& type, std::uint64_t offset, Score score) {
    note(offset, score);
    for (std::uint64_t at = offset; at < offset + type.size && at / word_size < marks_.size();
         at += word_size)
      mark_at(at).may_point = true;
  }

  void examine(const Type& type, std::uint64_t offset) {
    if (offset >= sample_.bytes.size() || is_ruled_out_ || nesting_ >= deepest_nesting) return;
    ++nesting_;
    std::visit([&](const auto& form) { visit(type, form, offset); }, *type.form);
    --nesting_;
  }

  void visit(const Type& type, const form::Plain& /*form*/, std::uint64_t offset) {
    const std::uint64_t value = number_at(offset, type.size);
    if (type.is_code) return note_pointer(type, offset, judge_code(Address(value)));
    if (type.largest) note(offset, value > *type.largest ? Score() : value != 0 ? 0.5 : 0);
    (type.size < word_size ? mark_at(offset).has_small_number : mark_at(offset).has_number) = true;
    // Counts and ids leave their top bytes empty, which text and random bytes do not.
    if (value != 0 && type.size >= 4 && type.size <= 8 && value >> (4 * type.size) == 0)
      ++plausible_numbers_;
  }

  void visit(const Type& type, const form::Record& form, std::uint64_t offset) {
    if (type.has_vtable) mark_at(offset).may_point = true;
    // A rule for a standard type may have put other fields in place of the declared ones.
    for (const Field& field : type.is_standard&& type.has_pointers ? form.fields : type.fields)
      examine(*field.type, offset + field.offset);
  }

  void visit(const Type& type, const form::Union& /*form*/, std::uint64_t offset) {
    if (type.has_pointers) note_pointer(type, offset, place_of(word_at(offset)) ? 0.5 : 0);
  }

  void visit(const Type& type, const form::Choice& form, std::uint64_t offset) {
    const Field* const chosen = form.chosen(number_at(offset + form.tag, form.tag_size));
    if (chosen != nullptr) examine(*chosen->type, offset + chosen->offset);
    // What the other alternatives have may be left over.
    note_pointer(type, offset, chosen == nullptr && type.is_rust ? Score() : 0);
  }

  void visit(const Type& /*type*/, const form::Array& form, std::uint64_t offset) {
    constexpr std::uint64_t most_elements = 8;
    constexpr std::size_t shortest_name = 3;
    if (form.element->kind == Type::Kind::character) {
      const ByteView rest = sample_.bytes.subspan(offset);
      const std::size_t length =
          depth_ == Depth::check
              ? 0
              : text_length(rest.first(std::min<std::uint64_t>({form.count, rest.size(), 64})));
      return note(offset, length >= shortest_name ? 0.5 : 0);
    }
    // Its later elements may be spare, and have whatever was there before.
    const std::uint64_t used =
        form.element->has_pointers ? std::max<std::uint64_t>((form.count + 1) / 2, 1) : 0;
    for (std::uint64_t index = 0; index < std::min(used, most_elements); ++index)
      examine(*form.element, offset + index * form.element->size);
  }

  void visit(const Type& type, const form::Pointer& form, std::uint64_t offset) {
    const Address address = word_at(offset + form.offset);
    const bool is_never_null = type.is_rust && form.hold > Hold::raw;
    note_pointer(
        type, offset,
        !address && is_never_null ? Score() : judge_pointer(*form.target, address, form.hold));
  }

  void visit(const Type& type, const form::Text& form, std::uint64_t offset) {
    const Address text = word_at(offset + form.pointer);
    if (form.is_flagged && number_at(offset, 1) % 2 == 0) return note_pointer(type, offset, 0);
    const bool is_short = text - (sample_.start + offset) < type.size;
    const Score score =
        judge_pointer(fit_.types_.store().unknown(), text, Hold::sole, !type.is_rust);
    if (is_short || !score || !place_of(text))
      return note_pointer(type, offset, is_short ? 3 : score);
    // Each kind of string has the length beside the pointer.
    const std::uint64_t room = place_of(text)->contents.end - text;
    bool has_length = false;
    for (std::uint64_t at = offset; at < offset + type.size; at += word_size)
      has_length |= word_at(at) && word_at(at).value() <= room;
    note_pointer(type, offset, !is_text(text) ? 1 : has_length ? 3 : 2);
  }

  void visit(const Type& type, const form::Span& form, std::uint64_t offset) {
    const Address start = word_at(offset + form.pointer);
    const std::uint64_t end = word_at(offset + form.end).value();
    const std::uint64_t size = std::max<std::uint64_t>(form.element->size, 1);
    const std::uint64_t count = form.is_counted ? end : (end - start.value()) / size;
    const auto place = place_of(start);
    if (!place) {
      const bool is_empty = count == 0 && start.value() <= largest_sentinel;
      return note_pointer(
          type, offset, is_empty || (is_mapped(start) && count <= UINT32_MAX) ? Score(0) : Score());
    }
    const bool fits = place->contents.start == start && count <= place->contents.size() / size &&
                      (form.is_counted || (end - start.value()) % size == 0);
    note_pointer(type, offset, fits ? Score(count > 0 ? 4 : 2) : Score());
  }

  // For the other containers, their first pointer has to do.
  template <typename Container>
  void visit(const Type& type, const Container& form, std::uint64_t offset) {
    std::uint64_t first = 0;
    if constexpr (requires { form.first; }) first = form.first;
    if constexpr (requires { form.map; }) first = form.map;
    if constexpr (requires { form.control; }) first = form.control;
    if constexpr (requires { form.root; }) first = form.root;
    if constexpr (requires { form.manager; }) first = form.manager;
    if constexpr (requires { form.pointer; }) first = form.pointer;
    const Address address = word_at(offset + first);
    note_pointer(type, offset,
                 !address             ? 0
                 : is_mapped(address) ? Score(2)
                 : type.is_rust       ? Score(0)
                                      : Score());
  }

  // A running process may have mapped it since.
  bool is_mapped(Address address) const {
    return find_mapping(fit_.image_.map, Address(address.value() & address_bits)) != nullptr;
  }

  bool is_text(Address address) {
    constexpr std::uint64_t enough = 16;
    if (depth_ == Depth::check) return false;
    const ByteView bytes = fit_.read({address, address + enough}).bytes;
    return text_length(bytes) >= 2 ||
           text_length(bytes.first(std::min<std::size_t>(bytes.size(), 8))) == 8;
  }

  // A buffer may have anything, but pointers at its start speak for a structure.
  double judge_characters(Address address, std::uint64_t room) {
    if (is_text(address)) return 2;
    if (depth_ != Depth::deep || room < 2 * word_size) return 1;
    const ByteView bytes = fit_.read({address, address + 2 * word_size}).bytes;
    const bool has_pointer = place_of(Address(MemoryWindow::word_at(bytes, 0))) ||
                             place_of(Address(MemoryWindow::word_at(bytes, word_size)));
    return has_pointer ? -1 : 1;
  }

  Score judge_code(Address address) const {
    const Mapping* const mapping = find_mapping(fit_.image_.map, address);
    return address.value() <= 1                        ? 0
           : mapping != nullptr && mapping->executable ? Score(2)
                                                       : Score();
  }

  Score judge_pointer(const Type& target, Address address, Hold hold, bool is_strict = false) {
    const bool is_void = target.kind == Type::Kind::unknown && !is_strict;
    if (!address) return 0;
    const auto place = place_of(address);
    if (place) return judge_block(target, address, *place, hold);
    if (!is_mapped(address)) {
      // A `void*` often carries a number, and Rust points an empty slice at its alignment.
      const bool is_small = address.value() <= (is_void ? UINT32_MAX : largest_sentinel) ||
                            address.value() == ~MachineWord{0};
      return is_small && (is_void || candidate_.is_rust) ? Score(0) : Score();
    }
    if (const auto freed = fit_.index_.find(address);
        freed && fit_.index_.state(freed->cell) == CellState::free)
      return 0;
    if (target.kind == Type::Kind::character) return is_text(address) ? 2 : 0.5;
    if (const auto is_own = fit_.is_table_for(candidate_, target, address))
      return *is_own ? Score(5) : Score();
    const bool is_static =
        target.kind == Type::Kind::record && fit_.types_.module_at(address) != nullptr;
    return is_static ? judge_contents(target, address, 1) : is_void ? 0.5 : 1;
  }

  // In depth, what a pointer leads to rules it out, or adds up to 2 with its own pointers.
  Score judge_contents(const Type& target, Address address, double least) {
    if (depth_ != Depth::deep) return least;
    const Sample inner = fit_.read({address, address + target.size});
    const Score score = fit_.score(target, {&inner, 1}, Depth::known);
    return score ? Score(least + std::clamp(*score / 2, 0.0, most_for_contents)) : score;
  }

  Score judge_block(const Type& target, Address address, const Place& place, Hold hold) {
    const std::uint64_t inside = address - place.contents.start;
    const std::uint64_t room = place.contents.end - address;
    if (target.kind == Type::Kind::character) return judge_characters(address, room);
    if (target.kind == Type::Kind::pointer && inside == 0)
      return judge_contents(target, address, 1);
    if (target.kind != Type::Kind::record) return 1;
    if (inside % word_size != 0) return 0.5;
    const bool has_tail = flexible_member(target, room) != nullptr;
    // A pointer to the end of an array has no room.
    if ((room < target.size && !has_tail && inside == 0) ||
        (inside != 0 && hold > Hold::raw && !target.has_vtable))
      return {};
    const bool fits = inside == 0 && (is_made_for(target.size, room) || has_tail);
    const KindFacts& known = fit_.graph_.kind_of(place.cell);
    if (depth_ != Depth::shape && known.type != nullptr && !known.is_storage &&
        known.type->kind == Type::Kind::record) {
      if (embeds(*known.type, target, inside)) return 3;
      const bool is_other = fits && !fit_.graph_[place.cell].is_inferred && !target.has_vtable &&
                            !embeds(target, *known.type, 0);
      return is_other ? Score() : 1;
    }
    if ((is_made_for(candidate_.size, place.contents.size()) ||
         (has_tail && is_same(candidate_, target))) &&
        embeds(candidate_, target, inside))
      return is_same(candidate_, target) && !judge_contents(target, address, 0) ? Score() : 3;
    return room < target.size ? 1 : judge_contents(target, address, fits ? 2 : 1);
  }

  TypeFit& fit_;
  const Type& candidate_;
  const Depth depth_;
  const std::size_t samples_;
  Sample sample_{};
  std::uint16_t serial_ = 0;
  std::vector<Mark> marks_;  // A check has none.
  Mark spare_;
  std::size_t plausible_numbers_ = 0;
  bool is_ruled_out_ = false;
  int nesting_ = 0;
};

std::optional<double> TypeFit::score(const Type& type, std::span<const Sample> samples, Depth depth,
                                     std::uint64_t count) {
  Examination examination(*this, type, depth, samples.size());
  for (const Sample& sample : samples) {
    if (!examination.add(sample, count)) return std::nullopt;
  }
  return examination.total();
}

// Reading a page that was never written would have the kernel give the process one.
TypeFit::Sample TypeFit::read(AddressRange contents) {
  const std::uint64_t size = std::min(contents.size(), most_examined);
  const auto [copy, is_new] = copies_.try_emplace({contents.start, size});
  if (is_new && types_.module_at(contents.start) != nullptr) {
    copy->second = image_.read_bytes(contents.start, size);
  } else if (is_new) {
    copy->second.resize(size);
    image_.occupied.for_each_part_of(
        {contents.start, contents.start + size}, [&](AddressRange part) {
          image_.read_some(
              part.start,
              std::as_writable_bytes(
                  std::span(copy->second).subspan(part.start - contents.start, part.size())));
        });
  }
  return {contents.start, contents.size(), copy->second};
}

// A template that erases its type keeps a static table of functions that are instances for the same
// arguments. Empty if this is no such table.
std::optional<bool> TypeFit::is_table_for(const Type& candidate, const Type& table,
                                          Address address) {
  if (!candidate.is_generic || table.fields.empty() || types_.module_at(address) == nullptr)
    return std::nullopt;
  const auto [known, is_new] = table_arguments_.try_emplace(address);
  const auto first =
      std::ranges::find_if(table.fields, [](const Field& field) { return field.offset == 0; });
  if (is_new && first != table.fields.end() && first->type->is_code)
    known->second = types_.arguments_of(image_.read_pointer(address));
  const std::vector<const Type*>& arguments = *candidate.arguments;
  if (known->second.empty() || known->second.size() != arguments.size()) return std::nullopt;
  return std::ranges::equal(known->second, arguments, [](const Type* one, const Type* other) {
    return is_same(*one, *other);
  });
}

std::size_t text_length(ByteView bytes) {
  constexpr std::uint8_t escape = 0x1b;
  const auto end = std::ranges::find_if(bytes, [](std::uint8_t byte) {
    return (byte < ' ' && (byte < '\t' || byte > '\r') && byte != escape) || byte == 0x7f;
  });
  // The bytes of a pointer or a hash pass for UTF-8 too often.
  const auto beyond_ascii =
      std::count_if(bytes.begin(), end, [](std::uint8_t byte) { return byte > 0x7f; });
  const auto length = end - bytes.begin();
  return (end == bytes.end() || *end == 0) && 8 * beyond_ascii <= length ? length : 0;
}

}  // namespace heapspy
