#include "sampler/host_shared_pages.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "base/fd.hpp"
#include "sampler/host_text.hpp"
#include "sampler/proc_file.hpp"

namespace trainprof::sampler {
namespace {

constexpr std::uint64_t pages_in_run = 16;
constexpr std::uint64_t max_page_runs = 1024;

struct PageRange {
  std::uint64_t begin;
  std::uint64_t end;
};

// Those that are private and writable, with neighbours joined.
std::vector<PageRange> writable_ranges(std::string_view maps, std::uint64_t page_bytes) {
  std::vector<PageRange> ranges;
  while (!maps.empty()) {
    std::string_view line = take_until(maps, '\n');
    std::string_view first = take_until(line, '-');
    const std::uint64_t begin = take_number(first, 16) / page_bytes;
    const std::uint64_t end = take_number(line, 16) / page_bytes;
    if (!line.starts_with(" rw-p")) continue;
    if (ranges.empty() || ranges.back().end != begin) ranges.push_back({begin, end});
    ranges.back().end = end;
  }
  return ranges;
}

class PageMap {
 public:
  explicit PageMap(pid_t pid)
      : file_(::open(fmt::format("/proc/{}/pagemap", pid).c_str(), O_RDONLY | O_CLOEXEC)) {}

  // A bit for each page of the run that is anonymous, and mapped more than once.
  std::optional<std::uint32_t> shared_in(PageRange run) const {
    constexpr std::uint64_t present = std::uint64_t{1} << 63;
    constexpr std::uint64_t of_file = std::uint64_t{1} << 61;
    constexpr std::uint64_t exclusive = std::uint64_t{1} << 56;
    std::array<std::uint64_t, pages_in_run> entries{};
    if (::pread(file_.get(), entries.data(), (run.end - run.begin) * sizeof(entries[0]),
                static_cast<off_t>(run.begin * sizeof(entries[0]))) <= 0)
      return std::nullopt;
    std::uint32_t bits = 0;
    for (const std::uint64_t entry : entries)
      bits = bits << 1 | ((entry & (present | of_file | exclusive)) == present ? 1 : 0);
    return bits;
  }

 private:
  base::Fd file_;
};

// Each cell of the address space has one run. It is always the same, so that estimates change only
// when the pages do, and is at an uneven place, since allocators align their arenas.
PageRange run_in_cell(std::uint64_t cell, std::uint64_t runs_in_cell) {
  const std::uint64_t place = (cell * 0x9e3779b97f4a7c15U >> 32) * runs_in_cell >> 32;
  const std::uint64_t begin = (cell * runs_in_cell + place) * pages_in_run;
  return {begin, begin + pages_in_run};
}

}  // namespace

std::optional<std::int64_t> estimate_shared_kib(pid_t pid, pid_t parent, int forks) {
  const auto page_bytes = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  const std::vector<PageRange> ranges =
      writable_ranges(host_text(fmt::format("/proc/{}/maps", pid)), page_bytes);
  if (ranges.empty()) return std::nullopt;
  std::uint64_t pages = 0;
  for (const PageRange& range : ranges) pages += range.end - range.begin;
  const std::uint64_t runs_in_cell = std::bit_ceil(pages / pages_in_run / max_page_runs + 1);
  const std::uint64_t cell_pages = runs_in_cell * pages_in_run;

  const PageMap own(pid);
  const PageMap parents(parent);
  double shared = 0;
  for (const PageRange& range : ranges) {
    for (std::uint64_t cell = range.begin / cell_pages; cell * cell_pages < range.end; ++cell) {
      PageRange run = run_in_cell(cell, runs_in_cell);
      run = {std::max(run.begin, range.begin), std::min(run.end, range.end)};
      if (run.begin >= run.end) continue;
      const std::optional<std::uint32_t> bits = own.shared_in(run);
      if (!bits) return std::nullopt;
      if (*bits == 0) continue;
      const std::uint32_t left_by_parent = *bits & ~parents.shared_in(run).value_or(*bits);
      shared += std::popcount(*bits) - std::popcount(left_by_parent) / static_cast<double>(forks);
    }
  }
  return std::llround(shared * static_cast<double>(runs_in_cell * page_bytes) / 1024);
}

}  // namespace trainprof::sampler
