// Recognises validation and decoding in one thread's calls, where no framework's function encloses
// them.
//
// A pass without gradients alone says little: teachers and reference models make one in every step.
// So validation takes one of three patterns, with no training in between:
// - A loader is started, a batch goes through a model without gradients, and the next is fetched.
//   For the training loader, whose batches some losses gather or skip in that way, it takes eval()
//   too. A loader that may be the training one counts only once it has ended without training.
// - eval() is called, and then a module in that mode makes a pass without gradients. If it did so
//   in the step before too, or there is no such step, it must make several on different batches.
// - A module makes several passes without gradients. The less usual that is, the fewer it takes.
// The last two leave out rollouts, and whatever else training feeds on. Training needs that from
// step 1 on, and either in every step or as small inputs that it gathers into its batches.
//
// The evaluation began at that start, call or first pass, or with a held-out batch that was fetched
// just before. It is over when the loader runs out, train() is called or training resumes.
//
// Decoding is a module that takes one more token in each pass. It lasts while the same modules run.
#pragma once

#include <trainprof/trainprof.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "inference_history.hpp"

namespace trainprof::python {

class EvaluationFinder {
 public:
  using Tell = void (*)(int change);  // a trainprof_evaluation

  explicit constexpr EvaluationFinder(Tell tell) : tell_(tell) {}

  bool is_evaluating() const { return is_evaluating_; }
  // If not, a pass with gradients need not be told.
  bool has_candidate() const {
    return is_evaluating_ || has_eval_call_ || has_inferred_ || started_;
  }
  // If so, a pass with gradients needs no `inputs`.
  bool knows_training_input() const { return trained_module_ != nullptr; }
  bool may_be_evaluating() const { return is_evaluating_ || doubtful_batches_ > 0; }

  // `switches`: the module was in training mode.
  void call_eval(bool switches) {
    has_switched_ = has_switched_ || switches;
    has_eval_call_ = true;
    if (may_be_evaluating() || has_held_out_batch_) return;
    history_.begin_run();
    is_marked_by_eval_call_ = true;
    tell_(TRAINPROF_EVALUATION_MAY_BEGIN);
  }

  // A call of train().
  void call_train() {
    if (is_evaluating_) end();
    has_eval_call_ = has_switched_ = is_marked_by_eval_call_ = has_held_out_batch_ = false;
    eval_mode_batches_ = 0;
  }

  void start_loader(bool has_gradients) {
    if (doubtful_batches_ > 0) begin();
    if (has_gradients || decoder_) end();
    has_inferred_ = has_held_out_batch_ = false;
    if (!is_evaluating_ && !is_marked_by_eval_call_) tell_(TRAINPROF_EVALUATION_MAY_BEGIN);
    is_marked_by_eval_call_ = false;
  }

  void loader_started(const void* loader, const void* iterator) {
    std::shift_right(starts_.begin(), starts_.end(), 1);
    starts_.front() = {loader, iterator};
    started_ = iterator;
  }

  void fetch(const void* iterator, bool has_gradients) {
    if (decoder_) end();
    history_.begin_run();
    const bool is_other_loader = starts_.front().loader != training_loader_;
    if (iterator == started_ && has_inferred_ && (has_eval_call_ || is_other_loader)) {
      if (is_evaluating_ || (is_other_loader && (has_eval_call_ || is_within_epoch_))) {
        begin();
      } else {
        ++doubtful_batches_;
      }
    } else if (iterator != started_ && iterator != fetched_) {
      if (doubtful_batches_ > 0) begin();
      if (has_gradients) end();
    }
    const bool is_held_out = iterator == started_ ? is_within_epoch_ && is_other_loader
                                                  : has_trained_ && iterator != training_iterator_;
    if (is_held_out && iterator != started_ && !has_held_out_batch_ && !is_evaluating_ &&
        !is_marked_by_eval_call_)
      tell_(TRAINPROF_EVALUATION_MAY_BEGIN);
    has_held_out_batch_ = is_held_out;
    fetched_ = iterator;
    is_batch_counted_ = false;
    has_evaluated_batch_ = is_evaluating_;
  }

  void loader_ran_out(const void* iterator) {
    if (iterator == training_iterator_) {
      training_iterator_ = nullptr;
      is_within_epoch_ = false;
    }
    fetched_ = nullptr;
    has_held_out_batch_ = false;
    if (iterator != started_) return;
    history_.begin_run();
    if (doubtful_batches_ > 0) begin();
    end();
    started_ = nullptr;
    has_inferred_ = false;
  }

  // Of a module with weights.
  void pass(const ModulePass& pass) {
    const bool follows_eval_call = has_eval_call_ && pass.is_in_eval_mode;
    // A script may validate without no_grad.
    if (pass.has_gradients && !(follows_eval_call && started_)) {
      train();
      if (!knows_training_input()) note_training_input(pass);
      return;
    }
    has_inferred_ = true;
    if (pass.has_gradients) return;
    if (decoder_ && !history_.has_run_since(pass.module, prompt_position_)) end();
    if (history_.is_run_empty()) begin_run(pass);
    const Inference* inference = &history_.add(pass);
    if (decoder_ == pass.module && inference->tokens_decoded == 0 && !inference->has_same_inputs) {
      end();
      begin_run(pass);
      inference = &history_.add(pass);
    }
    if (decoder_) return;
    if (inference->tokens_decoded >= tokens_of_decoding) return begin_decoding(*inference);
    if (!knows_training_input() && !fetched_ && inference->passes_in_run == several_batches &&
        early_elements_ == 0)
      early_elements_ = pass.inputs[0].elements;
    if (is_evaluating_ || is_acting_) return;
    if (follows_eval_call ? is_validation_after_eval_call(*inference) : is_validation(*inference))
      begin();
  }

  void generate() {
    has_inferred_ = true;
    note_generation();
  }

  // The job ends.
  void finish() {
    if (doubtful_batches_ == 0) return;
    begin();
    end();
  }

  // A backward pass, an update, or a forward pass that leads to them.
  void train() {
    call_train();
    const auto* const start = std::ranges::find(starts_, fetched_, &Start::iterator);
    if (fetched_ && start != starts_.end()) training_loader_ = start->loader;
    if (fetched_) training_iterator_ = fetched_;
    started_ = fetched_ = nullptr;
    has_inferred_ = is_acting_ = false;
    history_.begin_run();
    doubtful_batches_ = 0;
    has_trained_ = is_within_epoch_ = true;
  }

 private:
  static constexpr int several_batches = 8;
  static constexpr int tokens_of_decoding = 4;
  static constexpr std::uint64_t steps_between_rare_runs = 5;
  // How many times a training batch is larger than what a policy acts on: at least, and so much
  // that it tells by itself.
  static constexpr double gathering = 4;
  static constexpr double sure_gathering = 16;

  struct Start {
    const void* loader;
    const void* iterator;
  };

  void begin_run(const ModulePass& pass) {
    // A pass after the loader has run out does not claim the time between.
    if (!is_evaluating_ && !is_marked_by_eval_call_ && !has_held_out_batch_ && !started_)
      tell_(TRAINPROF_EVALUATION_MAY_BEGIN);
    if (!has_rollouts_ && training_loader_) return;
    const double elements = pass.inputs[0].elements;
    if (elements > 0 &&
        elements * (has_rollouts_ ? gathering : sure_gathering) <= training_elements_)
      is_acting_ = true;
  }

  void note_training_input(const ModulePass& pass) {
    trained_module_ = pass.module;
    training_elements_ = pass.inputs[0].elements;
    if (has_rollouts_ || early_elements_ == 0 || early_elements_ * gathering > training_elements_)
      return;
    has_rollouts_ = true;
    tell_(TRAINPROF_EVALUATION_WAS_NONE);
  }

  void note_generation() {
    has_rollouts_ = has_rollouts_ || !has_trained_;
    is_acting_ = has_rollouts_;
  }

  bool is_validation_after_eval_call(const Inference& inference) {
    // A frozen part stays in its mode, and may take each batch in many chunks.
    const bool is_chunk = fetched_ && std::exchange(is_batch_counted_, true);
    if (!is_chunk && (has_switched_ || inference.step == 1)) ++eval_mode_batches_;
    if (!inference.is_regular()) return true;
    return eval_mode_batches_ >= several_batches &&
           (inference.step == 1 || !inference.ran_in_first_step);
  }

  // With no call of eval().
  bool is_validation(const Inference& inference) const {
    const bool is_trained = inference.module == trained_module_;
    // The passes may be for a batch that waits to be trained on.
    const bool is_doubtful = inference.is_regular() || (fetched_ && !has_held_out_batch_);
    if (has_rollouts_ || (inference.ran_in_first_step && (is_doubtful || !is_trained)))
      return false;
    if (is_doubtful) return is_trained && inference.passes_in_run >= several_batches;
    const double size = is_trained && training_elements_ > 0
                            ? inference.inputs[0].elements / training_elements_
                            : 1;
    return inference.passes_in_run * std::max(size, 1.0) >=
           (inference.steps_ago >= steps_between_rare_runs ? 2 : 4);
  }

  void begin_decoding(const Inference& inference) {
    // What came before its prompt is no part of it.
    if (has_evaluated_batch_ || inference.passes_in_run > inference.tokens_decoded + 1 ||
        history_.passes_in_run_before(inference.prompt_position) >= several_batches) {
      tell_(is_evaluating_ ? TRAINPROF_EVALUATION_ENDS : TRAINPROF_EVALUATION_MAY_BEGIN);
    }
    tell_(TRAINPROF_EVALUATION_IS_GENERATION);
    is_evaluating_ = true;
    is_marked_by_eval_call_ = false;
    decoder_ = inference.module;
    prompt_position_ = inference.prompt_position;
    note_generation();
  }

  void begin() {
    if (!is_evaluating_) tell_(TRAINPROF_EVALUATION_HAS_BEGUN);
    is_evaluating_ = true;
    doubtful_batches_ = 0;
    is_marked_by_eval_call_ = false;
  }

  void end() {
    if (!is_evaluating_) return;
    tell_(TRAINPROF_EVALUATION_ENDS);
    is_evaluating_ = has_held_out_batch_ = has_evaluated_batch_ = false;
    history_.begin_run();
    eval_mode_batches_ = 0;
    // A batch of prompts may still be trained on.
    if (std::exchange(decoder_, nullptr) == nullptr) fetched_ = nullptr;
  }

  Tell tell_;
  bool is_evaluating_ = false;
  const void* decoder_ = nullptr;  // if the evaluation is a decoding loop
  std::uint64_t prompt_position_ = 0;
  InferenceHistory history_;
  const void* trained_module_ = nullptr;  // the first to make a pass with gradients
  double training_elements_ = 0;          // of its input then
  double early_elements_ = 0;             // of an input in a long run before that, with no loader
  bool has_rollouts_ = false;
  std::array<Start, 4> starts_{};  // the latest first
  const void* training_loader_ = nullptr;
  const void* training_iterator_ = nullptr;
  bool has_trained_ = false;
  bool is_within_epoch_ = false;  // it has trained, and that iterator has not run out since

  // Since the thread last trained.
  bool is_acting_ = false;  // in a rollout
  bool has_eval_call_ = false;
  bool has_switched_ = false;
  bool is_marked_by_eval_call_ = false;  // and no loader has been started since
  int eval_mode_batches_ = 0;
  int doubtful_batches_ = 0;         // that were inferred on, from what may be the training loader
  bool has_held_out_batch_ = false;  // the latest batch is one, and the mark lies before it
  bool is_batch_counted_ = false;
  bool has_evaluated_batch_ = false;  // the evaluation was under way when the latest one came
  const void* started_ = nullptr;     // the iterator of the latest loader to be started
  const void* fetched_ = nullptr;     // the one that gave the latest batch
  bool has_inferred_ = false;         // since that start
};

}  // namespace trainprof::python
