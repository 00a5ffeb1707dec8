// Python stacks as a tree, in which stacks share their outer frames. A stack is the number of its
// innermost frame's node, which is higher than its parent's.
#pragma once

#include <map>

#include "model/activity.hpp"

namespace trainprof::model {

using StackId = std::uint32_t;
using FunctionId = std::uint32_t;
inline constexpr StackId empty_stack = 0;

// Both are users' text.
struct Function {
  std::string file;
  std::string name;

  auto operator<=>(const Function&) const = default;
};

class StackTable {
 public:
  struct Node {
    StackId parent = empty_stack;
    FunctionId function = 0;
    std::uint32_t line = 0;  // 0 if unknown

    bool operator==(const Node&) const = default;
  };

  // These return the number that an equal one has already, if there is one.
  FunctionId add(const Function& function);
  StackId add(const Node& node);
  StackId add(const Stack& stack);

  const Node& node(StackId stack) const { return nodes_[stack]; }
  const Function& function(FunctionId id) const { return functions_[id]; }
  // The innermost one. The stack must not be empty.
  Frame frame(StackId stack) const;
  Stack frames(StackId stack) const;

  // With the empty stack.
  std::size_t size() const { return nodes_.size(); }
  std::size_t function_count() const { return functions_.size(); }

 private:
  StackId& slot_of(const Node& node);

  std::vector<Function> functions_;
  std::map<Function, FunctionId> function_ids_;
  std::vector<Node> nodes_{1};
  std::vector<StackId> index_;  // a hash table of `nodes_`, at most half full
};

// Adds stacks of one table to another. `from` may grow meanwhile.
class StackCopier {
 public:
  StackCopier(const StackTable& from, StackTable& to) : from_(from), to_(to) {}

  StackId copy(StackId stack);

 private:
  const StackTable& from_;
  StackTable& to_;
  std::vector<StackId> stacks_;        // 0 until it is copied
  std::vector<FunctionId> functions_;  // 1 + its number in `to_`, or 0
  std::vector<StackId> not_yet_copied_;
};

}  // namespace trainprof::model
