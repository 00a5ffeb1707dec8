// What each module of a thread has done without gradients: in which steps, and on which inputs.
// A run is the passes since the thread last trained or fetched a batch.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace trainprof::python {

// Zeros where it is unknown.
struct InputShape {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  double elements = 0;
};
using InputShapes = std::array<InputShape, 2>;

// Objects are only ever compared.
struct ModulePass {
  const void* module;
  bool has_gradients;
  bool is_in_eval_mode;
  std::uint64_t step;
  InputShapes inputs{};
};

struct Inference {
  const void* module = nullptr;
  std::uint64_t step = 0;       // of its latest pass
  std::uint64_t steps_ago = 0;  // from there to the step before in which it ran; 0 in step 1
  bool ran_in_first_step = false;

  std::uint64_t position = 0;  // of its latest pass, among those of all modules
  int passes_in_run = 0;
  InputShapes inputs{};
  // How many passes in a row had one token more than the one before, or one alone after a prompt.
  int tokens_decoded = 0;
  bool has_same_inputs = false;  // as the pass before
  std::uint64_t prompt_position = 0;

  bool is_regular() const { return steps_ago <= 1; }
};

class InferenceHistory {
 public:
  void begin_run() { run_position_ = position_ + 1; }
  bool is_run_empty() const { return position_ < run_position_; }

  int passes_in_run_before(std::uint64_t position) const {
    return static_cast<int>(position - run_position_);
  }

  // Whether the module has made a pass since the one at `position`.
  bool has_run_since(const void* module, std::uint64_t position) const {
    const auto* const known = std::ranges::find(modules_, module, &Inference::module);
    return known != modules_.end() && known->position >= position;
  }

  const Inference& add(const ModulePass& pass) {
    auto* known = std::ranges::find(modules_, pass.module, &Inference::module);
    if (known == modules_.end()) {
      known = least_needed();
      *known = {pass.module, pass.step, pass.step == 1 ? 0 : UINT64_MAX, pass.step == 1};
    } else if (known->step != pass.step) {
      // Micro-batches count as steps until the first update.
      known->steps_ago = pass.step > known->step ? pass.step - known->step : 1;
      known->step = pass.step;
    }
    if (known->position < run_position_) {
      known->passes_in_run = known->tokens_decoded = 0;
      known->inputs = {};
    }
    known->position = ++position_;
    ++known->passes_in_run;
    follow_inputs(*known, pass.inputs);
    return *known;
  }

 private:
  // Where a script calls more layers than fit, the first ones stay, which take the batch.
  Inference* least_needed() {
    auto* const oldest = std::ranges::min_element(modules_, {}, &Inference::position);
    return oldest->position < run_position_ ? oldest : &modules_.back();
  }

  static void follow_inputs(Inference& known, const InputShapes& inputs) {
    bool has_next_token = false;
    known.has_same_inputs = true;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const InputShape& before = known.inputs[index];
      const InputShape& now = inputs[index];
      const std::int64_t more_rows = now.rows - before.rows;
      const std::int64_t more_columns = now.columns - before.columns;
      known.has_same_inputs = known.has_same_inputs && more_rows == 0 && more_columns == 0;
      if (before.columns == 0) continue;
      const bool has_grown = more_rows + more_columns == 1 && more_rows * more_columns == 0;
      const bool is_cached = index == 0 && more_rows == 0 && now.columns == 1 &&
                             (before.columns > 1 || known.tokens_decoded > 0);
      has_next_token = has_next_token || has_grown || is_cached;
    }
    known.tokens_decoded = has_next_token ? known.tokens_decoded + 1 : 0;
    if (!has_next_token) known.prompt_position = known.position;
    known.inputs = inputs;
  }

  std::array<Inference, 32> modules_{};
  std::uint64_t position_ = 0;
  std::uint64_t run_position_ = 1;  // of its first pass
};

}  // namespace trainprof::python
