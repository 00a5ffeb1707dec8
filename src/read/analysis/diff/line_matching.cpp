#include "analysis/diff/line_matching.hpp"

#include <functional>
#include <set>

#include "model/code_origin.hpp"

namespace trainprof::analysis {
namespace {

using FunctionLines = std::map<std::uint32_t, SampledLine>;
using FunctionNames = std::map<std::string_view, std::set<std::string_view>>;  // by file
using FileMatches = std::map<std::string_view, std::string_view>;

FunctionNames names_by_file(const SampledCode& times) {
  FunctionNames names;
  for (const auto& [function, lines] : times.functions) names[function.file].insert(function.name);
  return names;
}

// How many folders and names two paths end in alike.
std::size_t common_tail(std::string_view first, std::string_view second) {
  for (std::size_t parts = 0;; ++parts) {
    const std::size_t first_slash = first.rfind('/');
    const std::size_t second_slash = second.rfind('/');
    if (first.substr(first_slash + 1) != second.substr(second_slash + 1)) return parts;
    if (first_slash == first.npos || second_slash == second.npos) return parts + 1;
    first = first.substr(0, first_slash);
    second = second.substr(0, second_slash);
  }
}

// By their paths' ends, and then by their functions, which also finds a renamed copy of a script.
FileMatches match_files(const SampledCode& before, const SampledCode& after) {
  const FunctionNames old_files = names_by_file(before);
  const FunctionNames new_files = names_by_file(after);
  std::vector<std::tuple<std::size_t, std::ptrdiff_t, std::string_view, std::string_view>> offers;
  for (const auto& [old_file, old_names] : old_files) {
    for (const auto& [new_file, new_names] : new_files) {
      const std::size_t tail = common_tail(old_file, new_file);
      const std::ptrdiff_t shared = std::ranges::count_if(
          old_names, [&names = new_names](std::string_view name) { return names.contains(name); });
      const bool is_copy = 2 * shared > std::max(std::ssize(old_names), std::ssize(new_names)) &&
                           model::origin_of(old_file) == model::origin_of(new_file);
      if (tail > 0 || is_copy) offers.emplace_back(tail, shared, old_file, new_file);
    }
  }
  std::ranges::sort(offers, std::greater{});
  FileMatches matches;
  std::set<std::string_view> taken;
  for (const auto& [tail, shared, old_file, new_file] : offers) {
    if (!matches.contains(old_file) && taken.insert(new_file).second) matches[old_file] = new_file;
  }
  return matches;
}

class LineMatcher {
 public:
  LineMatcher(const SampledCode& before, const SampledCode& after, double step_seconds)
      : before_(before), after_(after), long_seconds_(0.01 * step_seconds) {}

  std::vector<LinePair> match() {
    const FileMatches files = match_files(before_, after_);
    for (const auto& [function, lines] : before_.functions) {
      const auto file = files.find(function.file);
      if (file == files.end()) continue;
      const auto found = after_.functions.find({std::string(file->second), function.name});
      if (found != after_.functions.end())
        align(longest_lines(function, lines), longest_lines(found->first, found->second));
    }
    pair_the_moved();
    for (const LineRef& line : unpaired(before_)) pairs_.push_back({.before = line});
    for (const LineRef& line : unpaired(after_)) pairs_.push_back({.after = line});
    std::erase_if(pairs_, [](const LinePair& pair) {
      return !(pair.before && pair.before.time->own > 0) &&
             !(pair.after && pair.after.time->own > 0);
    });
    return std::move(pairs_);
  }

 private:
  // In their order. Aligning them takes the fourth power of their number.
  static std::vector<LineRef> longest_lines(const model::Function& function,
                                            const FunctionLines& lines) {
    constexpr std::size_t max_lines = 64;
    std::vector<LineRef> chosen;
    for (const auto& [number, time] : lines) chosen.push_back({&function, &time});
    if (chosen.size() <= max_lines) return chosen;
    std::ranges::stable_sort(chosen, std::greater{},
                             [](const LineRef& each) { return each.time->inclusive; });
    chosen.resize(max_lines);
    std::ranges::sort(chosen, {}, [](const LineRef& each) { return each.time->line; });
    return chosen;
  }

  // 1 if only sampling noise tells them apart, and 0 if they have no activity in common.
  double likeness(const SampledLine& first, const SampledLine& second) const {
    double common = 0;
    for (const auto& [activity, seconds] : first.activities) {
      if (const auto found = second.activities.find(activity); found != second.activities.end())
        common += std::min(seconds, found->second);
    }
    if (common == 0) return 0;
    const double noise = 2 * sampling_error(first.inclusive, second.inclusive, before_, after_);
    return std::min(1.0, (common + noise) / (first.inclusive + second.inclusive - common));
  }

  // Chooses the pairs, in order on both sides, that score most: for being alike, and for having
  // moved as far as the pair before them.
  void align(const std::vector<LineRef>& old_lines, const std::vector<LineRef>& new_lines) {
    constexpr double same_move_score = 0.4;
    struct Chain {
      double score = 0;
      std::int64_t move = 0;
      std::optional<std::size_t> previous;
    };
    const std::size_t width = new_lines.size();
    std::vector<Chain> chains;  // the best that ends in each pair
    for (std::size_t row = 0; row < old_lines.size(); ++row) {
      for (std::size_t column = 0; column < width; ++column) {
        const SampledLine& first = *old_lines[row].time;
        const SampledLine& second = *new_lines[column].time;
        const double alike = likeness(first, second);
        const double weight =
            std::min(1.0, std::min(first.inclusive, second.inclusive) / long_seconds_);
        Chain best{.move = std::int64_t{second.line} - first.line};
        const auto consider = [&](const Chain& earlier, std::optional<std::size_t> place) {
          const double gain = weight * (alike + (earlier.move == best.move ? same_move_score : 0));
          if (gain > 0 && earlier.score + gain > best.score)
            best = {earlier.score + gain, best.move, place};
        };
        consider({}, std::nullopt);
        for (std::size_t start = 0; start < row * width; start += width) {
          for (std::size_t place = start; place < start + column; ++place) {
            if (chains[place].score > 0) consider(chains[place], place);
          }
        }
        chains.push_back(best);
      }
    }
    std::optional<std::size_t> place =
        std::ranges::max_element(chains, {}, &Chain::score) - chains.begin();
    for (; place && chains[*place].score > 0; place = chains[*place].previous)
      pair(old_lines[*place / width], new_lines[*place % width]);
  }

  // Lines that changed places, or went to another function, and do as they did.
  void pair_the_moved() {
    constexpr double least_likeness = 0.85;
    const auto is_long = [&](const LineRef& line) { return line.time->own >= long_seconds_ / 2; };
    std::vector<LineRef> arrivals = unpaired(after_);
    std::erase_if(arrivals, std::not_fn(is_long));
    for (const LineRef& gone : unpaired(before_)) {
      if (!is_long(gone) || arrivals.empty()) continue;
      const auto alike = [&](const LineRef& each) { return likeness(*gone.time, *each.time); };
      const auto best = std::ranges::max_element(arrivals, {}, alike);
      if (alike(*best) < least_likeness) continue;
      pair(gone, *best);
      arrivals.erase(best);
    }
  }

  void pair(const LineRef& before, const LineRef& after) {
    pairs_.push_back({before, after});
    paired_.insert({before.time, after.time});
  }

  std::vector<LineRef> unpaired(const SampledCode& times) const {
    std::vector<LineRef> found;
    for (const auto& [function, lines] : times.functions) {
      for (const auto& [number, time] : lines) {
        if (!paired_.contains(&time)) found.push_back({&function, &time});
      }
    }
    return found;
  }

  const SampledCode& before_;
  const SampledCode& after_;
  double long_seconds_;
  std::vector<LinePair> pairs_;
  std::set<const SampledLine*> paired_;
};

}  // namespace

std::vector<LinePair> match_lines(const SampledCode& before, const SampledCode& after,
                                  double step_seconds) {
  return LineMatcher(before, after, step_seconds).match();
}

}  // namespace trainprof::analysis
