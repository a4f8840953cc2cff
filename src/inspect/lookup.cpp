#include "inspect/lookup.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>

#include "base/heap_inspector.h"
#include "base/text.h"
#include "types/spelling.h"

namespace heapspy {
namespace {

constexpr std::size_t most_suggested = 5;

// Without the spaces, and with one spelling for all that leads to a field.
std::string plain_spelling(std::string_view name) {
  std::string plain;
  for (const char letter : name) {
    if (letter == '>' && plain.ends_with('-')) {
      plain.back() = '.';
    } else if (letter != ' ') {
      plain += letter == ';' ? '.' : letter;
    }
  }
  return plain;
}

// Whether `name` is `wanted` after its function, namespaces or modules.
bool is_unqualified(std::string_view wanted, std::string_view name) {
  if (wanted.empty() || !name.ends_with(wanted)) return false;
  name.remove_suffix(wanted.size());
  return (name.ends_with(':') || name.ends_with('.')) &&
         std::ranges::count(name, '<') == std::ranges::count(name, '>');
}

// The fewest letters to change, so that `wanted` is found somewhere in `name`. Each counts double,
// so that a name which ends with it can come before one that only has it inside.
std::size_t distance_within(std::string_view wanted, std::string_view name) {
  constexpr std::size_t longest = 120;
  wanted = wanted.substr(0, longest);
  name = name.substr(0, 2 * longest);
  std::vector<std::size_t> row(name.size() + 1);
  for (const unsigned char letter : wanted) {
    std::size_t diagonal = row[0]++;
    for (std::size_t index = 1; index <= name.size(); ++index) {
      const bool is_same =
          std::tolower(letter) == std::tolower(static_cast<unsigned char>(name[index - 1]));
      const std::size_t changed = diagonal + (is_same ? 0 : 1);
      diagonal = row[index];
      row[index] = std::min({changed, row[index] + 1, row[index - 1] + 1});
    }
  }
  const std::size_t fewest = std::ranges::min(row);
  return 2 * fewest + std::min<std::size_t>(row.back() - fewest, 2);
}

std::string quoted_names(std::span<const std::string> names) {
  const std::span shown = names.first(std::min(names.size(), most_suggested));
  return fmt::format(
      "'{}'{}", fmt::join(shown, "', '"),
      shown.size() < names.size() ? fmt::format(" and {} more", names.size() - shown.size()) : "");
}

// The end of an error. The names come largest first.
std::string nearest_text(std::string_view wanted, std::span<const std::string> names) {
  constexpr std::size_t most_compared = 4000;
  if (names.empty()) return "";
  const std::string plain = plain_spelling(wanted);
  std::multimap<std::size_t, const std::string*> by_distance;
  for (const std::string& name : names.first(std::min(names.size(), most_compared)))
    by_distance.emplace(distance_within(plain, plain_spelling(name)), &name);
  const std::size_t farthest = std::min(by_distance.begin()->first + 1, plain.size());
  std::vector<std::string> nearest;
  for (const auto& [distance, name] : by_distance) {
    if (nearest.size() < most_suggested && distance <= farthest) nearest.push_back(*name);
  }
  if (!nearest.empty()) return "; nearest: " + quoted_names(nearest);
  return "; the largest: " + quoted_names(names.first(std::min(names.size(), most_suggested)));
}

// How well a name fits, the best first.
enum class Fit : std::uint8_t { exact, respelled, unqualified, without_arguments, none };

Fit fit_of(std::string_view wanted, std::string_view plain_wanted, std::string_view name) {
  if (name == wanted) return Fit::exact;
  const std::string plain = plain_spelling(name);
  if (plain == plain_wanted) return Fit::respelled;
  return is_unqualified(plain_wanted, plain) ? Fit::unqualified : Fit::none;
}

// The names that fit best, each once.
class BestFit {
 public:
  void offer(Fit fit, const std::string& name) {
    if (fit == Fit::none || fit > best_) return;
    if (std::exchange(best_, fit) != fit) {
      names_.clear();
      known_.clear();
    }
    if (known_.insert(name).second) names_.push_back(name);
  }
  // Empty if none fits.
  std::optional<std::string> only(std::string_view wanted) const {
    if (names_.size() > 1)
      throw NotInHeap(fmt::format("'{}' could be any of {}", wanted, quoted_names(names_)));
    return names_.empty() ? std::nullopt : std::optional(names_.front());
  }

 private:
  Fit best_ = Fit::none;
  std::vector<std::string> names_;
  absl::flat_hash_set<std::string> known_;
};

}  // namespace

std::vector<PathTree::Id> look_up_path(const PathTree& tree, std::string_view path) {
  std::vector<PathTree::Id> ids(tree.size() - 1);
  std::iota(ids.begin(), ids.end(), PathTree::top + 1);
  std::ranges::stable_sort(ids, std::greater(), [&](PathTree::Id id) { return tree[id].bytes; });
  path = trim(path);
  const std::string plain = plain_spelling(path);
  std::vector<std::string> paths;
  BestFit best;
  for (const PathTree::Id id : ids) {
    const std::string& each = paths.emplace_back(tree.path_of(id));
    // One that holds nothing, such as a variable that has been moved from, causes no doubt.
    if (const Fit fit = fit_of(path, plain, each); fit < Fit::unqualified || tree[id].bytes > 0)
      best.offer(fit, each);
  }
  const auto found = best.only(path);
  if (!found)
    throw NotInHeap(fmt::format("no holder has the path '{}'{}", path, nearest_text(path, paths)));
  std::vector<PathTree::Id> branches;
  for (std::size_t index = 0; index < ids.size(); ++index) {
    if (paths[index] == *found) branches.push_back(ids[index]);
  }
  return branches;
}

std::string look_up_type(std::span<const std::string> names, std::string_view name) {
  name = trim(name);
  for (const std::string_view keyword : {"struct ", "class ", "union ", "enum ", "::"}) {
    if (name.starts_with(keyword)) name = trim(name.substr(keyword.size()));
  }
  const std::string plain = plain_spelling(name);
  // A debugger spells out default arguments and inline namespaces.
  const std::string respelled = spell_type(name);
  BestFit best;
  for (const std::string& each : names) {
    best.offer(each == respelled ? Fit::exact : fit_of(name, plain, each), each);
    if (fit_of(name, plain, without_arguments(each)) != Fit::none)
      best.offer(Fit::without_arguments, each);
  }
  if (auto found = best.only(name)) return std::move(*found);
  throw NotInHeap(fmt::format("no block has the type '{}'{}", name, nearest_text(name, names)));
}

}  // namespace heapspy
