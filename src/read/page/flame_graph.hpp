// Adds up sampled stacks into the boxes of a flame graph of bounded size. A box's time includes
// that of the boxes under it, so what is folded or pruned stays in the box above, and no time is
// lost.
#pragma once

#include <span>

#include "model/code_origin.hpp"
#include "model/samples.hpp"

namespace trainprof::page {

struct FlameSample {
  model::StackId stack = model::empty_stack;
  model::ThreadState state = model::ThreadState::unknown;
  float seconds = 0;
  float usual_seconds = 0;  // in what a differential graph compares with
};

// The caller's number for a box that is no frame, such as a phase.
using FlameHeading = std::uint32_t;

struct FlameBranch {
  std::vector<FlameHeading> headings;  // above its stacks; all branches have the same first one
  std::vector<FlameSample> samples;
};

struct FlameTime {
  double seconds = 0;
  double usual_seconds = 0;
  std::array<float, model::thread_states.size()> by_state{};
};

struct FlameBox {
  std::uint32_t depth = 0;
  std::optional<FlameHeading> heading;  // or else it is a frame
  model::FunctionId function = 0;
  std::uint32_t line = 0;
  bool hides_frames = false;  // between it and the boxes under it
  // Its place in the order of importance; 0 for a heading. Those below any limit make a graph.
  std::uint32_t priority = 0;
  FlameTime time;
};

// Each box is followed by those under it: headings in the order of the branches, and frames with
// the longest first.
using FlameGraph = std::vector<FlameBox>;

// Of a run of frames of PyTorch and of Python itself, `folded` keeps the first, and the last if the
// stack ends there. Other packages stay whole, since the model may be in one.
enum class FlameDetail : std::uint8_t { folded, whole };

class FlameBuilder {
 public:
  // Of a deeper stack, only the innermost frame follows.
  static constexpr std::uint32_t max_depth = 150;

  // `stacks` must outlive this.
  explicit FlameBuilder(const model::StackTable& stacks);

  // Empty if the samples have no time.
  FlameGraph build(std::span<const FlameBranch> branches, FlameDetail detail,
                   std::size_t max_frames);

 private:
  class Tree;
  // The box that a stack leads to, within one branch.
  struct Placed {
    std::uint32_t branch = 0;
    std::uint32_t box = 0;
  };

  bool is_folded(model::StackId stack) const;
  std::uint32_t place_callers(model::StackId stack, std::uint32_t top, FlameDetail detail,
                              Tree& tree);

  const model::StackTable& stacks_;
  std::vector<model::CodeOrigin> origins_;  // by function
  std::vector<Placed> placed_;              // by stack
  std::uint32_t branch_ = 0;                // counts over all graphs, so `placed_` is never cleared
  std::vector<model::StackId> unplaced_;
};

}  // namespace trainprof::page
