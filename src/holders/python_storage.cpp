#include "holders/python_storage.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/clock.h"
#include "base/fault_point.h"

namespace heapspy {
namespace {

// A thread may lose its processor in the middle of a resize. The waits before these add up to half
// a second, and the last copy is taken as it is.
constexpr int most_retries = 12;
constexpr Seconds first_wait{125e-6};

}  // namespace

PythonStorage::PythonStorage(const ProcessImage& image, RecordReader& memory,
                             const python::Dicts& dicts, const python::ObjectLayout& layout,
                             std::function<void()> tick, std::function<void(const Copy&)> deliver)
    : image_(image),
      memory_(memory),
      dicts_(dicts),
      layout_(layout),
      tick_(std::move(tick)),
      deliver_(std::move(deliver)) {}

void PythonStorage::add(const Container& container) {
  constexpr std::uint64_t weight_of_job = sizeof(Job) / word_size;
  constexpr std::uint64_t full_batch = 1 << 18;
  const Head head = read_head(container);
  batch_.push_back({container, head});
  batch_weight_ += weight_of_job + std::min(head.count, full_batch);
  if (batch_weight_ >= full_batch) read_batch();
}

bool PythonStorage::catch_up() {
  if (batch_.empty() && unsettled_.empty()) return false;
  if (batch_.empty()) {
    nap(first_wait * (1 << retries_++));
    memory_.forget();
    for (const Container& container : std::exchange(unsettled_, {})) add(container);
  }
  read_batch();
  return true;
}

PythonStorage::Head PythonStorage::read_head(const Container& container) const {
  namespace field = python::field;
  const Address object = container.address;
  Head head{.type = pointer(object + python::type_field)};
  switch (container.form) {
    case Form::list:
      head.table = pointer(object + field::list_items);
      head.slots = number(object + field::list_items + word_size);
      head.count = number(object + python::length_field);
      break;
    case Form::set:
      head.table = pointer(object + field::set_table);
      head.slots = number(object + field::set_mask) + 1;
      head.count = number(object + field::set_used);
      break;
    case Form::deque:
      head.table = pointer(object + field::deque_first_block);
      head.slots = number(object + field::deque_first_index);
      head.count = number(object + python::length_field);
      break;
    case Form::dict:
    case Form::attributes:
      head.table = pointer(object + field::dict_keys);
      head.values = pointer(object + field::dict_values);
      head.count = number(object + field::dict_used);
      break;
    case Form::ordered_nodes:
      head.table = pointer(object + field::ordered_dict_nodes);
      head.slots = number(object + field::ordered_dict_nodes + word_size);
      head.count = head.table ? number(object + field::dict_used) : 0;
      break;
  }
  return head;
}

// No page may be older than the heads that were read before, or newer than those read after.
void PythonStorage::read_batch() {
  fault_point("scan.containers");
  if (image_.is_running) memory_.forget();
  for (Job& job : batch_) {
    job.found = copy(job.container.form, job.head);
    job.blocks_end = blocks_.size();
    job.entries_end = entries_.size();
  }
  if (image_.is_running) memory_.forget();
  // Delivering is slow, so all are checked first.
  std::vector<bool> counts;
  counts.reserve(batch_.size());
  for (const Job& job : batch_)
    counts.push_back(!image_.is_running || retries_ == most_retries || is_sound(job));

  Job before{};
  for (std::size_t index = 0; const Job& job : batch_) {
    if (counts[index++]) {
      deliver_({job.container, job.head.count, static_cast<bool>(job.head.values),
                std::span(blocks_).first(job.blocks_end).subspan(before.blocks_end),
                std::span(entries_).first(job.entries_end).subspan(before.entries_end)});
    } else if (number(job.container.address) != 0 &&
               pointer(job.container.address + python::type_field) == job.head.type) {
      unsettled_.push_back(job.container);
    }
    before = job;
  }
  batch_.clear();
  batch_weight_ = 0;
  blocks_.clear();
  entries_.clear();
}

bool PythonStorage::is_sound(const Job& job) const {
  const Form form = job.container.form;
  // A busy queue has a new first block at each look. Its blocks vouch for each other by their
  // links.
  if (form == Form::deque) return job.found == job.head.count;
  const Head now = read_head(job.container);
  const bool has_moved = now.table != job.head.table || now.values != job.head.values;
  // A list hides its items while it is sorted.
  const bool is_hidden = form == Form::list && job.head.slots > UINT32_MAX;
  // Entries that come and go in a hash table may be missed, and are no reason to wait.
  const std::uint64_t count = std::min(job.head.count, now.count);
  return !has_moved && !is_hidden && job.found >= count - count / 16;
}

std::uint64_t PythonStorage::copy(Form form, const Head& head) {
  if (head.slots > UINT32_MAX || head.count > UINT32_MAX) return 0;
  if (form == Form::deque) return copy_deque(head);
  if (form == Form::dict || form == Form::attributes) return copy_dict(head);
  if (form == Form::list ? head.count > head.slots : !std::has_single_bit(head.slots)) return 0;
  blocks_.push_back(head.table);
  if (form == Form::list) return copy_slots(entries_, head.table, head.count);
  if (form == Form::ordered_nodes) return copy_slots(blocks_, head.table, head.slots);
  // Each slot of a set is a key and its hash.
  return copy_slots(entries_, head.table, head.slots, 2 * word_size);
}

std::uint64_t PythonStorage::copy_slots(LargeArray<Address>& into, Address first,
                                        std::uint64_t count, std::uint64_t stride) {
  const std::size_t before = into.size();
  for_each_slot_in(memory_, image_.map, first, count, stride, tick_,
                   [&](Address /*place*/, Address value) { into.push_back(value); });
  return into.size() - before;
}

// Each block has a link to the one before, 64 items, and a link to the next.
std::uint64_t PythonStorage::copy_deque(const Head& head) {
  constexpr std::uint64_t block_items = 64;
  std::uint64_t found = 0;
  std::uint64_t left = head.count;
  std::uint64_t index = head.slots;
  for (Address block = index <= block_items ? head.table : Address(); block; index = 0) {
    const std::uint64_t count = std::min(left, block_items - index);
    blocks_.push_back(block);
    found += copy_slots(entries_, block + (1 + index) * word_size, count);
    left -= count;
    const Address next = left > 0 ? pointer(block + (1 + block_items) * word_size) : Address();
    block = next && pointer(next) == block ? next : Address();
  }
  return found;
}

std::uint64_t PythonStorage::copy_dict(const Head& head) {
  const auto table = dicts_.table(memory_, head.table);
  if (!table) return 0;
  blocks_.push_back(head.values ? head.values : head.table);
  const std::size_t before = entries_.size();
  for_each_slot_in(memory_, image_.map, table->first_key, table->count, table->stride, tick_,
                   [&](Address place, Address key) {
                     const Address value = pointer(
                         head.values ? head.values + layout_.values_header +
                                           (place - table->first_key) / table->stride * word_size
                                     : place + word_size);
                     if (value) entries_.insert(entries_.end(), {key, value});
                   });
  return (entries_.size() - before) / 2;
}

}  // namespace heapspy
