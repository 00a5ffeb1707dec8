// Finds the frame of a stack that the user can act on: the innermost of their own code; or else of
// a package, of PyTorch, or of Python itself.
#pragma once

#include "model/code_origin.hpp"
#include "model/stack_table.hpp"

namespace trainprof::model {

class LineFinder {
 public:
  // The table may grow meanwhile.
  explicit LineFinder(const StackTable& stacks) : stacks_(stacks) {}

  // The part of `stack` that ends in that frame.
  StackId find(StackId stack);

 private:
  const StackTable& stacks_;
  std::vector<CodeOrigin> origins_;  // by function
  struct Found {
    StackId stack = empty_stack;
    CodeOrigin origin = CodeOrigin::generated;
  };
  std::vector<Found> found_{1};  // by stack
};

}  // namespace trainprof::model
