#include "loader_waits.hpp"

#include <doctest/doctest.h>

namespace loader_waits {

using namespace trainprof::python;

// Starting workers takes 100 ns, their first batch 50 more than any other's 10, and ending them 20.
struct Script {
  LoaderWaits waits;
  LoopPosition position{.step = 1};
  std::array<char, 2> iterators{};

  void start(int which, LoaderSetup setup) {
    waits.move_to(position);
    waits.started({&iterators.at(which), 100}, setup, setup.workers > 0);
  }
  void fetch(int which, bool is_first, bool is_in_evaluation = false) {
    waits.move_to(position);
    waits.fetched({&iterators.at(which), is_first ? 60 : 10, is_in_evaluation});
  }
  void end(int which, bool has_run_out) {
    waits.move_to(position);
    waits.ended({&iterators.at(which), 20}, has_run_out);
  }
  void train() {
    position = {position.step + 1, position.model_calls + 1, position.backward_calls + 1};
    waits.move_to(position);
  }

  void epoch(int batches) {
    start(0, {.workers = 1});
    for (int batch = 0; batch < batches; ++batch) {
      fetch(0, batch == 0);
      train();
    }
    end(0, true);
  }
  // A framework's function hides the calls of the model.
  void validate(bool is_in_framework) {
    start(1, {.workers = 1});
    for (int batch = 0; batch < 3; ++batch) {
      fetch(1, batch == 0, is_in_framework);
      if (!is_in_framework) ++position.model_calls;
    }
    end(1, true);
  }
};

TEST_CASE(
    "the starts of workers are booked to training or evaluation, between the first and last step") {
  for (const bool is_in_framework : {false, true}) {
    Script script;
    script.validate(is_in_framework);
    for (int epoch = 0; epoch < 4; ++epoch) {
      script.epoch(5);
      script.validate(is_in_framework);
    }
    const LoaderTotals training = script.waits.of_training().value();
    CHECK(training.worker_starts == 3);
    CHECK(training.worker_startup_ns() == 3 * 150 + 4 * 20);
    CHECK(training.wait_ns == 4 * 220);
    CHECK_FALSE(training.has_new_iterator_each_step());
    const LoaderTotals evaluation = script.waits.of_evaluation().value();
    CHECK(evaluation.worker_starts == 3);
    CHECK(evaluation.worker_startup_ns() == 3 * 170);
    CHECK(evaluation.wait_ns == 3 * 200);
  }
}

TEST_CASE("an iterator in each step is told from an epoch of one batch") {
  Script dropping;
  Script finishing;
  for (int step = 0; step < 10; ++step) {
    dropping.start(0, {.workers = 1});
    dropping.fetch(0, true);
    dropping.end(0, false);
    dropping.train();
    finishing.epoch(1);
  }
  CHECK(dropping.waits.of_training().value().has_new_iterator_each_step());
  CHECK(dropping.waits.of_training().value().worker_startup_ns() == 9 * 180);
  CHECK_FALSE(finishing.waits.of_training().value().has_new_iterator_each_step());
}

TEST_CASE("a loader that is only evaluated is the job's own until that trains") {
  Script script;
  script.validate(false);
  CHECK(script.waits.of_training().value().setup.workers == 1);
  script.train();
  CHECK_FALSE(script.waits.of_training());
}

}  // namespace loader_waits
