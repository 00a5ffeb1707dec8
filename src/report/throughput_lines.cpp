#include "report/throughput_lines.hpp"

#include <fmt/ranges.h>

#include "analysis/throughput.hpp"
#include "base/text.hpp"
#include "report/mfu_output.hpp"

namespace trainprof::report {
namespace {

std::string layout_line(const model::FoundLayout& layout) {
  if (!layout.topology) return "";
  std::vector<std::string> parts;
  for (const model::Module& each : layout.topology->modules) {
    parts.push_back(each.name.empty()
                        ? describe(each.layout)
                        : fmt::format("{} on {} as {}", each.name, base::format_ranks(each.ranks),
                                      describe(each.layout)));
  }
  return base::wrapped(base::printable(fmt::format("Layout: {}, from {}.", fmt::join(parts, "; "),
                                                   base::shortened(layout.source, 120))));
}

std::string steps_counted(const analysis::Throughput& throughput) {
  if (!throughput.steps) return "";
  const auto [first, last] = *throughput.steps;
  const std::uint64_t warmup = throughput.warmup_steps.value_or(0);
  return fmt::format("{}{}",
                     first == last ? std::to_string(first) : fmt::format("{}-{}", first, last),
                     warmup == 0 ? "" : ", after " + base::counted(warmup, "warm-up step"));
}

}  // namespace

std::string throughput_lines(const analysis::Result& result) {
  const analysis::Throughput& throughput = result.main.throughput;
  return layout_line(result.main.layout) +
         mfu_lines(analysis::without_unasked_hints(throughput.figures), steps_counted(throughput));
}

}  // namespace trainprof::report
