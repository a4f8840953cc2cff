#include "symbols/symbol_cache.h"

#include <fcntl.h>

#include <map>
#include <tuple>

#include "base/file_id.h"
#include "symbols/elf_image.h"

namespace heapspy {
namespace {

using FileVersion = std::tuple<dev_t, ino_t, off_t, time_t, long>;

struct CachedSymbols {
  std::string names;
  std::vector<Symbol> symbols;
};

std::map<FileVersion, CachedSymbols>& symbol_cache() {
  static auto& cache = *new std::map<FileVersion, CachedSymbols>;  // Threads may outlive main.
  return cache;
}

std::optional<FileVersion> version_of(const Descriptor& file) {
  const auto status = status_of(file);
  if (!status) return std::nullopt;
  return FileVersion{status->st_dev, status->st_ino, status->st_size, status->st_ctim.tv_sec,
                     status->st_ctim.tv_nsec};
}

}  // namespace

void cache_symbols_of(const std::string& path) {
  // Each fork copies the page tables.
  constexpr std::size_t most_bytes = 16 << 20;
  static std::size_t bytes_taken = 0;
  const Descriptor file = Descriptor::open_regular(path, O_RDONLY);
  const auto version = version_of(file);
  const auto image = version && !symbol_cache().contains(*version) ? ElfImage::open(file) : nullptr;
  if (!version || !image) return;
  std::size_t count = 0;
  std::size_t letters = 0;
  image->for_each_symbol([&](const Symbol& symbol) { ++count, letters += symbol.name.size() + 1; });
  const std::size_t bytes = letters + count * sizeof(Symbol);
  if (bytes > most_bytes - bytes_taken) return;
  bytes_taken += bytes;
  CachedSymbols& cached = symbol_cache()[*version];
  cached.names.reserve(letters);
  cached.symbols.reserve(count);
  image->for_each_symbol([&](Symbol symbol) {
    const std::size_t start = cached.names.size();
    // The file may be changing, and the names must not move.
    if (start + symbol.name.size() >= letters) return;
    cached.names.append(symbol.name).push_back(0);
    symbol.name = std::string_view(cached.names).substr(start, symbol.name.size());
    cached.symbols.push_back(symbol);
  });
}

const std::vector<Symbol>* cached_symbols_of(const Descriptor& file) {
  const auto version = symbol_cache().empty() ? std::nullopt : version_of(file);
  const auto found = version ? symbol_cache().find(*version) : symbol_cache().end();
  return found != symbol_cache().end() ? &found->second.symbols : nullptr;
}

}  // namespace heapspy
