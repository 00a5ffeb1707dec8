#include "page/flame_graph.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace trainprof::page {

// Every box of a graph, before pruning. A box's number is higher than its parent's, and 0 is none.
class FlameBuilder::Tree {
 public:
  struct Entry {
    std::uint32_t depth = 0;
    std::uint32_t top = 0;  // the last heading above it, or itself if it is one
    bool hides_frames = false;
    FlameTime time;
  };

  Entry& operator[](std::uint32_t box) { return entries_[box]; }

  std::uint32_t add_heading(std::uint32_t parent, FlameHeading heading) {
    const std::uint32_t box = add_frame(parent, {.function = no_function, .line = heading});
    return entries_[box].top = box;
  }

  std::uint32_t add_frame(std::uint32_t parent, const model::StackTable::Node& frame) {
    const std::uint32_t box = shape_.add({parent, frame.function, frame.line});
    if (box == entries_.size())
      entries_.push_back({parent == 0 ? 0 : entries_[parent].depth + 1, entries_[parent].top});
    return box;
  }

  FlameGraph finish(std::size_t max_frames) {
    add_to_parents();
    Children children;
    for (std::uint32_t box = 1; box < entries_.size(); ++box) {
      if (is_heading(box) && entries_[box].time.seconds > 0)
        children[shape_.node(box).parent].emplace_back(box, 0);
    }
    for (std::uint32_t priority = 0; const std::uint32_t box : most_important(max_frames))
      children[shape_.node(box).parent].emplace_back(box, ++priority);
    FlameGraph graph;
    append_under(0, children, graph);
    return graph;
  }

 private:
  // By parent: each child with its priority.
  using Children = std::map<std::uint32_t, std::vector<std::pair<std::uint32_t, std::uint32_t>>>;
  static constexpr model::FunctionId no_function = UINT32_MAX;

  bool is_heading(std::uint32_t box) const { return entries_[box].top == box; }

  void add_to_parents() {
    for (auto box = static_cast<std::uint32_t>(entries_.size() - 1); box > 0; --box) {
      const FlameTime& own = entries_[box].time;
      FlameTime& sum = entries_[shape_.node(box).parent].time;
      sum.seconds += own.seconds;
      sum.usual_seconds += own.usual_seconds;
      std::ranges::transform(sum.by_state, own.by_state, sum.by_state.begin(), std::plus{});
    }
  }

  // A short branch gets more than its share, since it can be shown alone. A parent is at least as
  // important as its child, and wins a tie by its lower number.
  std::vector<std::uint32_t> most_important(std::size_t count) const {
    std::vector<std::pair<double, std::uint32_t>> frames;
    for (std::uint32_t box = 1; box < entries_.size(); ++box) {
      const Entry& entry = entries_[box];
      if (!is_heading(box) && entry.time.seconds > 0)
        frames.emplace_back(-entry.time.seconds / std::sqrt(entries_[entry.top].time.seconds), box);
    }
    const auto end = frames.begin() + static_cast<std::ptrdiff_t>(std::min(count, frames.size()));
    std::ranges::partial_sort(frames, end);
    std::vector<std::uint32_t> boxes;
    for (auto frame = frames.begin(); frame != end; ++frame) boxes.push_back(frame->second);
    return boxes;
  }

  void append_under(std::uint32_t parent, const Children& children, FlameGraph& graph) const {
    const auto found = children.find(parent);
    if (found == children.end()) return;
    for (const auto& [box, priority] : found->second) {
      const model::StackTable::Node& node = shape_.node(box);
      const Entry& entry = entries_[box];
      graph.push_back({.depth = entry.depth,
                       .heading = is_heading(box) ? std::optional(node.line) : std::nullopt,
                       .function = is_heading(box) ? 0 : node.function,
                       .line = is_heading(box) ? 0 : node.line,
                       .hides_frames = entry.hides_frames,
                       .priority = priority,
                       .time = entry.time});
      append_under(box, children, graph);
    }
  }

  model::StackTable shape_;  // a heading is a node without a function, whose line is its number
  std::vector<Entry> entries_{1};
};

FlameBuilder::FlameBuilder(const model::StackTable& stacks)
    : stacks_(stacks), placed_(stacks.size()) {
  for (model::FunctionId id = 0; id < stacks.function_count(); ++id)
    origins_.push_back(model::origin_of(stacks.function(id).file));
}

bool FlameBuilder::is_folded(model::StackId stack) const {
  const auto is_plumbing = [this](model::StackId each) {
    return each != model::empty_stack &&
           origins_[stacks_.node(each).function] < model::CodeOrigin::package;
  };
  return is_plumbing(stack) && is_plumbing(stacks_.node(stack).parent);
}

// Returns the box under which the frames that `stack` calls belong.
std::uint32_t FlameBuilder::place_callers(model::StackId stack, std::uint32_t top,
                                          FlameDetail detail, Tree& tree) {
  unplaced_.clear();
  for (; stack != model::empty_stack && placed_[stack].branch != branch_;
       stack = stacks_.node(stack).parent)
    unplaced_.push_back(stack);
  std::uint32_t box = stack == model::empty_stack ? top : placed_[stack].box;
  for (const model::StackId caller : std::views::reverse(unplaced_)) {
    if (tree[box].depth >= max_depth || (detail == FlameDetail::folded && is_folded(caller))) {
      tree[box].hides_frames = true;
    } else {
      box = tree.add_frame(box, stacks_.node(caller));
    }
    placed_[caller] = {branch_, box};
  }
  return box;
}

FlameGraph FlameBuilder::build(std::span<const FlameBranch> branches, FlameDetail detail,
                               std::size_t max_frames) {
  Tree tree;
  for (const FlameBranch& branch : branches) {
    ++branch_;
    std::uint32_t top = 0;
    for (const FlameHeading heading : branch.headings) top = tree.add_heading(top, heading);
    for (const FlameSample& sample : branch.samples) {
      const model::StackTable::Node& innermost = stacks_.node(sample.stack);
      const std::uint32_t box =
          sample.stack == model::empty_stack
              ? top
              : tree.add_frame(place_callers(innermost.parent, top, detail, tree), innermost);
      FlameTime& time = tree[box].time;
      time.seconds += sample.seconds;
      time.usual_seconds += sample.usual_seconds;
      time.by_state.at(static_cast<std::size_t>(sample.state)) += sample.seconds;
    }
  }
  return tree.finish(max_frames);
}

}  // namespace trainprof::page
