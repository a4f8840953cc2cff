#include "live/heap_pages.h"

#include <fmt/format.h>

#include "report/holder_phrases.h"
#include "report/inspection_phrases.h"
#include "report/phrases.h"
#include "report/words.h"

namespace heapspy {
namespace {

HeapLink link_to(const std::optional<std::string>& text, std::optional<std::string> key = {}) {
  const auto address = text ? parse_address(*text) : std::nullopt;
  return address ? HeapLink(BlockLink{*address, std::move(key)}) : HeapLink();
}

std::vector<HeapRow> rows_of(const std::vector<HolderPart>& parts, const std::string& above) {
  std::vector<HeapRow> rows;
  for (const HolderPart& part : parts) {
    if (part.depth > 0) continue;
    rows.push_back({.name = path_below(above, part.path) + (part.certain ? "" : " (guessed)"),
                    .detail = part.path.ends_with(part.type) ? "" : part.type,
                    .bytes = part.bytes,
                    .blocks = part.blocks,
                    .link = part.id});
  }
  return rows;
}

std::vector<HeapRow> rows_of(const std::vector<TypeCount>& types) {
  std::vector<HeapRow> rows;
  rows.reserve(types.size());
  for (const TypeCount& type : types) {
    rows.push_back({.name = type.name + (type.inferred == true ? " (inferred)" : ""),
                    .bytes = type.bytes,
                    .blocks = type.blocks,
                    .link = TypeLink{type.name}});
  }
  return rows;
}

// An element goes by its key, if that is shown. The blocks of one element go by their fields.
std::vector<HeapRow> rows_of(const std::vector<HolderElement>& elements,
                             const std::optional<std::string>& above = {}) {
  std::vector<HeapRow> rows;
  for (const HolderElement& element : elements) {
    const auto name =
        element.key || !above || !element.path ? element.key : path_below(*above, *element.path);
    std::string detail = !above && element.path ? *element.path : element.type;
    if (element.shared_with) detail += ", shared with " + *element.shared_with;
    rows.push_back({.name = name.value_or(element.address),
                    .detail = std::move(detail),
                    .remark = name ? element.address : "",
                    .bytes = element.retained_bytes,
                    .link = link_to(element.address, element.key)});
  }
  return rows;
}

HeapPage without_empty_lists(HeapPage page) {
  std::erase_if(page.lists, [](const HeapList& list) { return list.rows.empty(); });
  if (page.lists.empty()) page.lists.emplace_back();
  return page;
}

}  // namespace

HeapPage HeapPages::page_at(const HeapLink& link) const {
  if (const auto* const named = std::get_if<TypeLink>(&link))
    return without_empty_lists(type(*named));
  if (const auto* const place = std::get_if<BlockLink>(&link))
    return without_empty_lists(block(*place));
  const auto* const branch = std::get_if<BranchId>(&link);
  return without_empty_lists(branch != nullptr && *branch != BranchId::whole_heap ? holder(*branch)
                                                                                  : whole_heap());
}

HeapPage HeapPages::whole_heap() const {
  Holder all = inspector_.open(BranchId::whole_heap);
  const std::string losses =
      scan_.lost_blocks > 0 ? fmt::format("{} is lost.", format_bytes(scan_.lost_bytes))
      : scan_.unchecked_blocks > 0U
          ? fmt::format("{} may be lost.", format_bytes(scan_.unchecked_bytes.value_or(0)))
          : "Nothing is lost.";
  return {{title_text(report_, report_.processes.front()),
           fmt::format("{} of heap in use. {}", format_bytes(scan_.in_use_bytes), losses)},
          {{"Holders", rows_of(inspector_.holders(), ""), scan_.in_use_bytes},
           {"Variables", rows_of(all.parts.value_or(std::vector<HolderPart>()), ""),
            scan_.in_use_bytes},
           {"Types", rows_of(all.types.value_or(std::vector<TypeCount>())), scan_.in_use_bytes}}};
}

HeapPage HeapPages::holder(BranchId branch) const {
  Holder opened = inspector_.open(branch);
  opened.contents.clear();  // The elements' keys say more.
  HeapPage page{
      {held_by_text(opened),
       fmt::format("{} of the heap: {}", share_of(opened.bytes(), scan_.in_use_bytes),
                   holder_contents_text(opened, false))},
      {{"Largest", rows_of(opened.largest.value_or(std::vector<HolderElement>())), opened.bytes()},
       {"Parts", rows_of(opened.parts.value_or(std::vector<HolderPart>()), opened.path),
        opened.bytes()},
       {"Types", rows_of(opened.types.value_or(std::vector<TypeCount>())), opened.bytes()}}};
  std::ranges::move(holder_remarks(opened), std::back_inserter(page.heading));
  // Of a single object, its fields say more.
  if (page.lists[0].rows.size() <= 1) std::swap(page.lists[0], page.lists[1]);
  return page;
}

HeapPage HeapPages::type(const TypeLink& link) const {
  const InspectedType found = inspector_.inspect_type(link.name);
  return {{inspected_type_text(found)},
          {{"Held by", rows_of(found.holders, ""), found.bytes},
           {"Largest", rows_of(found.largest), scan_.in_use_bytes}}};
}

HeapPage HeapPages::block(const BlockLink& link) const {
  const InspectedBlock found = inspector_.inspect_block(link.address);
  HeapList paths{"Paths to it"};
  for (const BlockStep& step : found.steps) {
    paths.rows.push_back(
        {.name = step.path,
         .detail = step.type,
         .remark = step.address,
         .mark = word_for(step.basis),
         .link = &step != &found.steps.back() ? link_to(step.address) : HeapLink()});
  }
  for (const BlockPointer& pointer : found.other_pointers) {
    paths.rows.push_back({.name = (found.steps.empty() ? "" : "also ") + pointer.path,
                          .detail = pointer.count > 1 ? format_count(pointer.count, "pointer")
                                    : pointer.lost    ? "lost"
                                                      : "",
                          .remark = pointer.address ? "in " + *pointer.address : "",
                          .mark = word_for(pointer.basis),
                          .link = link_to(pointer.address)});
  }
  HeapPage page{
      block_sentences(found),
      {std::move(paths),
       {"What it holds", rows_of(found.holds, found.steps.empty() ? "" : found.steps.back().path),
        found.element ? found.element->retained_bytes : found.retained_bytes}}};
  if (link.key && !(found.element && found.element->key))
    page.heading.back() += ", under the key " + *link.key;
  return page;
}

}  // namespace heapspy
