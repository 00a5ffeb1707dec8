// Writes folded stacks: a line of "phase;process;frame;...;[state] microseconds" for each, over all
// ranks. speedscope knows the format by every line's ending in a number, so it has no comments.
#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <ranges>
#include <utility>

#include "base/text.hpp"
#include "exporters/stack_formats.hpp"
#include "model/code_origin.hpp"

namespace trainprof::exporters {
namespace {

// "collate (dataset.py:88)". It never ends in a digit, which flamegraph.pl would take for a count.
std::string folded_frame(const model::Frame& frame) {
  std::string text =
      base::printable(fmt::format("{} ({}{})", frame.function, model::short_path(frame.file),
                                  frame.line ? fmt::format(":{}", *frame.line) : ""));
  boost::replace_all(text, ";", "\\x3b");
  // These end a line in JavaScript.
  boost::replace_all(text, "\u2028", "\\u2028");
  boost::replace_all(text, "\u2029", "\\u2029");
  return text;
}

std::string folded_root(analysis::JobPhase phase, model::ThreadRole role) {
  return fmt::format("{};{}", analysis::job_phase_name(phase), base::enum_name(role));
}

class FoldedWriter final : public StackWriter {
 public:
  FoldedWriter(OutputFile& file, const model::StackTable& stacks) : file_(file), stacks_(stacks) {}

  void write(const RankStacks& rank) override {
    for (const auto& [key, time] : rank.times) seconds_[key] += time.seconds;
  }

  void finish(const StackSummary& /*summary*/) override {
    constexpr std::size_t piece_bytes = 1 << 20;
    frames_.resize(stacks_.size());
    std::string text;
    for (const auto& [key, seconds] : seconds_) {
      const std::int64_t microseconds = whole_units(seconds, 1e6);
      if (microseconds > 0) text += fmt::format("{} {}\n", path_of(key), microseconds);
      if (text.size() >= piece_bytes) file_.write(std::exchange(text, ""));
    }
    file_.write(text);
  }

 private:
  std::string path_of(const analysis::SampleKey& key) {
    std::vector<model::StackId> nodes;
    for (model::StackId id = key.stack; id != model::empty_stack; id = stacks_.node(id).parent)
      nodes.push_back(id);
    std::string path = folded_root(key.phase, key.role);
    for (const model::StackId id : std::views::reverse(nodes)) {
      if (frames_[id].empty()) frames_[id] = folded_frame(stacks_.frame(id));
      path.append(";").append(frames_[id]);
    }
    if (key.state != model::ThreadState::running && key.state != model::ThreadState::unknown)
      path += fmt::format(";[{}]", base::enum_row(key.state).label);
    return path;
  }

  OutputFile& file_;
  const model::StackTable& stacks_;
  std::map<analysis::SampleKey, double> seconds_;
  std::vector<std::string> frames_;  // by node; empty until it is needed
};

}  // namespace

std::unique_ptr<StackWriter> make_folded_writer(OutputFile& file, const model::StackTable& stacks) {
  return std::make_unique<FoldedWriter>(file, stacks);
}

bool begins_as_folded(std::string_view text) {
  for (std::size_t phase = 0; phase < analysis::job_phase_count; ++phase) {
    for (const model::ThreadRoleRow& role : model::thread_roles) {
      if (text.starts_with(folded_root(static_cast<analysis::JobPhase>(phase), role.value)))
        return true;
    }
  }
  return false;
}

}  // namespace trainprof::exporters
