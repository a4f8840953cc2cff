// The answers to --holder, --type and --why.

#include <algorithm>
#include <functional>

#include "report/holder_phrases.h"
#include "report/inspection_phrases.h"
#include "report/phrases.h"
#include "report/render/text_writer.h"
#include "report/words.h"

namespace heapspy {
namespace {

constexpr std::size_t widest_type = 60;
constexpr std::size_t widest_key = 80;

// Its rows are the first of a list that the scan may have cut too, so it does not count the rest.
template <typename Item, typename Text>
void write_rows(const TextPage& page, std::string_view heading, const std::vector<Item>& items,
                const Text& text_of) {
  if (page.top(items).empty()) return;
  page.line("{}", heading);
  for (const Item& item : page.top(items)) {
    const std::string text = text_of(item);
    page.line("  {}", text.substr(0, text.find_last_not_of(' ') + 1));
  }
  if (page.top(items).size() < items.size()) page.line("  ... and more (--top N, or -v)");
  page.line("");
}

std::string key_text(const std::optional<std::string>& key) {
  return key ? "  key " + shortened(*key, widest_key) : "";
}

void write_elements(const TextPage& page, std::string_view heading,
                    const std::vector<HolderElement>& elements, bool with_types = true) {
  write_rows(page, heading, elements, [&](const HolderElement& element) {
    return fmt::format("{:>9}  {}{}{}{}{}", format_bytes(element.retained_bytes), element.address,
                       with_types ? "  " + shortened(element.type, widest_type) : "",
                       element.path ? "  " + *element.path : "", key_text(element.key),
                       element.shared_with ? "  shared with " + *element.shared_with : "");
  });
}

// The largest, each after the one that it lies within. A tree gets twice the rows of a list.
void write_parts(const TextPage& page, const Holder& holder, const std::vector<HolderPart>& parts) {
  std::vector<const HolderPart*> shown;
  shown.reserve(parts.size());
  for (const HolderPart& part : parts) shown.push_back(&part);
  std::ranges::stable_sort(shown, std::greater(), &HolderPart::bytes);
  shown.resize(std::min(parts.size(), 2 * page.top(parts).size()));
  std::ranges::sort(shown);
  if (shown.empty()) return;
  page.line("What is in it");
  for (const HolderPart* const each : shown) {
    const HolderPart& part = *each;
    constexpr std::uint32_t deepest = 8;
    page.line("  {:>9} {:>4}  {}{}{}{}", format_bytes(part.bytes),
              share_of(part.bytes, holder.bytes()),
              std::string(std::size_t{2} * std::min(part.depth, deepest), ' '), part.path,
              part.type.empty() || part.path.ends_with(part.type)
                  ? ""
                  : "  " + shortened(part.type, widest_type),
              part.certain || !holder.certain ? "" : ", guessed");
  }
  page.rest("  ", parts.size() - shown.size(), "part");
  page.line("");
}

void write_opened(const TextPage& page, const Holder& holder, const Report::Scan& scan) {
  page.line("{}", held_by_text(holder));
  page.line("    {} of the heap: {}", share_of(holder.bytes(), scan.in_use_bytes),
            holder_contents_text(holder, true));
  for (const std::string& remark : holder_remarks(holder)) page.line("    {}", remark);
  page.line("");
  if (holder.largest) write_elements(page, "Its largest elements", *holder.largest);
  if (holder.parts) write_parts(page, holder, *holder.parts);
  write_rows(page, "Its blocks, by type", holder.types.value_or(std::vector<TypeCount>()),
             [](const TypeCount& type) {
               return fmt::format("{:>9}  {:>17}  {}{}", format_bytes(type.bytes),
                                  format_count(type.blocks, "block"), type.name,
                                  type.inferred == true ? " (inferred)" : "");
             });
}

void write_inspected(const TextPage& page, const InspectedType& type) {
  page.line("{}", inspected_type_text(type));
  page.line("");
  write_rows(page, "Held by", type.holders, [](const HolderPart& holder) {
    return fmt::format("{:>9}  {:>17}  {}{}{}", format_bytes(holder.bytes),
                       format_count(holder.blocks, "block"), holder.path,
                       holder.certain ? "" : " (guessed)",
                       holder.address ? "  such as " + *holder.address : "");
  });
  write_elements(page, "The largest, with what they hold", type.largest, false);
}

// How many have its path, and the block that one is in.
std::string pointer_remark(const BlockPointer& pointer) {
  std::string block =
      pointer.address
          ? fmt::format("in {}{}", pointer.lost ? "the lost block " : "", *pointer.address)
          : "";
  if (pointer.count == 1) return block;
  return format_count(pointer.count, "pointer") + (block.empty() ? "" : ", one " + block);
}

void write_inspected(const TextPage& page, const InspectedBlock& block) {
  for (const std::string& sentence : block_sentences(block)) page.line("{}", sentence);
  page.line("");
  if (!block.steps.empty()) page.line("The path that keeps it");
  for (const BlockStep& step : block.steps) {
    page.line("  {:<8}  {}  {}  {}{}", word_for(step.basis), step.address, step.path,
              shortened(step.type, widest_type), key_text(step.key));
  }
  if (!block.steps.empty()) page.line("");
  write_rows(page, block.steps.empty() ? "Pointers to it" : "Other pointers to it",
             block.other_pointers, [](const BlockPointer& pointer) {
               return fmt::format("{:<8}  {}  {}", word_for(pointer.basis), pointer.path,
                                  pointer_remark(pointer));
             });
  write_elements(page, "What it holds", block.holds);
}

bool is_opened(const Holder& holder) {
  return holder.parts.has_value();
}

}  // namespace

bool has_answers(const Report::Process& process) {
  const auto& scan = process.scan;
  return scan && (scan->inspected_type || scan->inspected_block ||
                  (scan->holders && std::ranges::any_of(*scan->holders, is_opened)));
}

void write_answers(const TextPage& page, const Report::Process& process) {
  if (!process.scan) return;
  const Report::Scan& scan = *process.scan;
  page.line("heapspy: {}", title_text(page.report(), process));
  page.line("");
  for (const Holder& holder : scan.holders.value_or(std::vector<Holder>())) {
    if (is_opened(holder)) write_opened(page, holder, scan);
  }
  if (scan.inspected_type) write_inspected(page, *scan.inspected_type);
  if (scan.inspected_block) write_inspected(page, *scan.inspected_block);
}

}  // namespace heapspy
