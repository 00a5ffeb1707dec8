// Adds up one thread's waits for DataLoaders, apart for training and for evaluation.
//
// A wait is booked once the loop has used its batch. A batch that only goes through the model
// before the next is fetched was for evaluation. Loaders that are set up alike count as one, since
// a script may make a new one for each epoch. Iterators are only ever compared.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

namespace trainprof::python {

struct LoopPosition {
  std::uint64_t step;
  std::uint64_t model_calls;
  std::uint64_t backward_calls;
};

struct LoaderSetup {
  long workers;
  bool is_persistent;

  bool operator==(const LoaderSetup&) const = default;
};

struct LoaderTotals {
  LoaderSetup setup;
  std::int64_t wait_ns;
  std::int64_t steps;    // in which it gave a batch
  std::int64_t batches;  // other than each iterator's first
  std::int64_t batches_ns;
  // After step 1.
  std::int64_t unfinished_iterators;
  std::int64_t worker_starts;
  std::int64_t start_and_end_ns;  // of workers
  std::int64_t first_batches_ns;  // of new workers

  void add(const LoaderTotals& more) {
    wait_ns += more.wait_ns;
    steps += more.steps;
    batches += more.batches;
    batches_ns += more.batches_ns;
    unfinished_iterators += more.unfinished_iterators;
    worker_starts += more.worker_starts;
    start_and_end_ns += more.start_and_end_ns;
    first_batches_ns += more.first_batches_ns;
  }

  // Persistent workers would need a batch's usual time for the first one too.
  std::int64_t worker_startup_ns() const {
    const std::int64_t usual_ns = batches > 0 ? batches_ns / batches * setup.workers : 0;
    return start_and_end_ns +
           std::max<std::int64_t>(0, first_batches_ns - worker_starts * usual_ns);
  }

  // As with next(iter(loader)).
  bool has_new_iterator_each_step() const {
    return unfinished_iterators > 2 && 2 * unfinished_iterators > steps;
  }
};

struct LoaderCall {
  const void* iterator;
  std::int64_t ns;
  bool is_in_evaluation;  // for certain
};

class LoaderWaits {
 public:
  // Books the waits so far, by what the loop has done since. It is due before each of the others.
  void move_to(const LoopPosition& position) {
    const bool has_stepped = position.step != position_.step;
    const bool has_trained = has_stepped || position.backward_calls != position_.backward_calls;
    if (!has_trained && position.model_calls == position_.model_calls) return;
    for (Iterator& each : iterators_) {
      if (!each.has_unused_batch) continue;
      // What follows an evaluation's last batch is training on some other data.
      const bool was_evaluating = std::exchange(each.is_evaluating, !has_trained);
      each.is_for_training = has_trained && !was_evaluating;
      book(each);
    }
    // Findings leave out step 1, and what follows the last step.
    if (has_stepped && std::exchange(has_evaluated_in_step_, false)) {
      for (const LoaderTotals& each : std::exchange(evaluation_in_step_, {})) {
        if (each.wait_ns > 0 && position_.step > 1) add_to(evaluation_, each);
      }
    }
    position_ = position;
  }

  bool knows(const void* iterator) { return find(iterator) != nullptr; }

  // For an iterator whose start was not seen.
  void introduce(const void* iterator, LoaderSetup setup) {
    Iterator* place = find(iterator);
    if (!place) place = std::ranges::min_element(iterators_, {}, &Iterator::last_call);
    if (place->has_unused_batch) book(*place);
    *place = {.address = iterator, .waits = {.setup = setup}, .last_call = ++calls_};
  }

  void started(const LoaderCall& call, LoaderSetup setup, bool starts_workers) {
    introduce(call.iterator, setup);
    Iterator& iterator = *find(call.iterator);
    iterator.waits.wait_ns = call.ns;
    if (position_.step <= 1) return;
    iterator.is_counted = true;
    iterator.waits.unfinished_iterators = 1;
    if (!starts_workers) return;
    iterator.has_new_workers = true;
    iterator.waits.worker_starts = 1;
    iterator.waits.start_and_end_ns = call.ns;
  }

  void fetched(const LoaderCall& call) {
    Iterator* const iterator = find(call.iterator);
    if (!iterator) return;
    LoaderTotals& waits = iterator->waits;
    waits.wait_ns += call.ns;
    const std::uint64_t last_step = std::exchange(iterator->last_step, position_.step);
    if (last_step != position_.step) ++waits.steps;
    if (last_step != 0) {
      ++waits.batches;
      waits.batches_ns += call.ns;
    } else if (iterator->has_new_workers) {
      waits.first_batches_ns = call.ns;
    }
    iterator->last_call = ++calls_;
    iterator->has_unused_batch = true;
    if (!call.is_in_evaluation) return;
    iterator->is_for_training = false;
    book(*iterator);
  }

  // It has run out, or else the job has dropped it.
  void ended(const LoaderCall& call, bool has_run_out) {
    Iterator* const iterator = find(call.iterator);
    if (!iterator) return;
    LoaderTotals& waits = iterator->waits;
    waits.wait_ns += call.ns;
    if (has_run_out && iterator->is_counted) --waits.unfinished_iterators;
    const bool ends_workers =
        waits.setup.workers > 0 && !(has_run_out && waits.setup.is_persistent);
    if (ends_workers && position_.step > 1) waits.start_and_end_ns += call.ns;
    if (!iterator->has_unused_batch && iterator->last_step != 0) book(*iterator);
    if (has_run_out) iterator->is_counted = false;
  }

  // Each is the loader that was waited for longest. A job that never trains has only the first.
  std::optional<LoaderTotals> of_training() const {
    const std::optional<LoaderTotals> found = longest_in(training_);
    return found || position_.backward_calls > 0 ? found : longest_in(evaluation_in_step_);
  }
  std::optional<LoaderTotals> of_evaluation() const { return longest_in(evaluation_); }

 private:
  using Accounts = std::array<LoaderTotals, 8>;

  struct Iterator {
    const void* address;
    LoaderTotals waits;  // that are not booked yet
    std::uint64_t last_call;
    std::uint64_t last_step;  // in which it gave a batch, or 0
    bool is_counted;          // as unfinished
    bool has_new_workers;
    bool has_unused_batch;
    bool is_evaluating;  // its previous batch only went through the model
    bool is_for_training = true;
  };

  static void add_to(Accounts& accounts, const LoaderTotals& waits) {
    auto* const alike = std::ranges::find(accounts, waits.setup, &LoaderTotals::setup);
    if (alike != accounts.end()) return alike->add(waits);
    *std::ranges::min_element(accounts, {}, &LoaderTotals::wait_ns) = waits;
  }

  static std::optional<LoaderTotals> longest_in(const Accounts& accounts) {
    const LoaderTotals& longest = *std::ranges::max_element(accounts, {}, &LoaderTotals::wait_ns);
    return longest.wait_ns > 0 ? std::optional(longest) : std::nullopt;
  }

  Iterator* find(const void* address) {
    auto* const found = std::ranges::find(iterators_, address, &Iterator::address);
    return found == iterators_.end() ? nullptr : found;
  }

  void book(Iterator& iterator) {
    add_to(iterator.is_for_training ? training_ : evaluation_in_step_, iterator.waits);
    if (!iterator.is_for_training) has_evaluated_in_step_ = true;
    iterator.waits = {.setup = iterator.waits.setup};
    iterator.has_unused_batch = false;
  }

  std::array<Iterator, 8> iterators_{};
  std::uint64_t calls_ = 0;
  LoopPosition position_{};
  Accounts training_{};
  Accounts evaluation_{};
  Accounts evaluation_in_step_{};
  bool has_evaluated_in_step_ = false;
};

}  // namespace trainprof::python
