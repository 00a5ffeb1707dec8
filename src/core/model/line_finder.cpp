#include "model/line_finder.hpp"

namespace trainprof::model {

StackId LineFinder::find(StackId stack) {
  while (origins_.size() < stacks_.function_count())
    origins_.push_back(origin_of(stacks_.function(static_cast<FunctionId>(origins_.size())).file));
  for (auto next = static_cast<StackId>(found_.size()); next <= stack; ++next) {
    const StackTable::Node& node = stacks_.node(next);
    const Found outer = found_[node.parent];
    CodeOrigin origin = origins_[node.function];
    // The script of `python -c`, or from standard input.
    const std::string& file = stacks_.function(node.function).file;
    if ((file == "<string>" || file == "<stdin>") &&
        (node.parent == empty_stack ||
         (outer.origin == CodeOrigin::user &&
          stacks_.function(stacks_.node(outer.stack).function).file == file)))
      origin = CodeOrigin::user;
    found_.push_back(origin >= outer.origin ? Found{next, origin} : outer);
  }
  return found_[stack].stack;
}

}  // namespace trainprof::model
