#include "model/stack_table.hpp"

#include <algorithm>
#include <ranges>

namespace trainprof::model {

FunctionId StackTable::add(const Function& function) {
  const auto [place, is_new] =
      function_ids_.try_emplace(function, static_cast<FunctionId>(functions_.size()));
  if (is_new) functions_.push_back(function);
  return place->second;
}

StackId& StackTable::slot_of(const Node& node) {
  constexpr std::uint64_t golden = 0x9E3779B97F4A7C15;
  const std::uint64_t hash =
      ((std::uint64_t{node.parent} << 32 | node.function) * golden + node.line) * golden;
  for (std::size_t place = hash >> 32;; ++place) {
    StackId& slot = index_[place & (index_.size() - 1)];
    if (slot == empty_stack || nodes_[slot] == node) return slot;
  }
}

StackId StackTable::add(const Node& node) {
  if (2 * nodes_.size() > index_.size()) {
    index_.assign(std::max<std::size_t>(256, 2 * index_.size()), empty_stack);
    for (StackId known = 1; known < nodes_.size(); ++known) slot_of(nodes_[known]) = known;
  }
  StackId& slot = slot_of(node);
  if (slot == empty_stack) {
    slot = static_cast<StackId>(nodes_.size());
    nodes_.push_back(node);
  }
  return slot;
}

StackId StackTable::add(const Stack& stack) {
  StackId id = empty_stack;
  for (const Frame& each : stack) {
    id = add(Node{id, add(Function{each.file, each.function}),
                  static_cast<std::uint32_t>(each.line.value_or(0))});
  }
  return id;
}

Frame StackTable::frame(StackId stack) const {
  const Node& innermost = nodes_[stack];
  const auto& [file, name] = functions_[innermost.function];
  return {file, innermost.line == 0 ? std::nullopt : std::optional<int>(innermost.line), name};
}

Stack StackTable::frames(StackId stack) const {
  Stack all;
  for (; stack != empty_stack; stack = nodes_[stack].parent) all.push_back(frame(stack));
  std::ranges::reverse(all);
  return all;
}

StackId StackCopier::copy(StackId stack) {
  stacks_.resize(from_.size());
  functions_.resize(from_.function_count());
  not_yet_copied_.clear();
  for (StackId id = stack; id != empty_stack && stacks_[id] == 0; id = from_.node(id).parent)
    not_yet_copied_.push_back(id);
  for (const StackId id : std::views::reverse(not_yet_copied_)) {
    const StackTable::Node& node = from_.node(id);
    FunctionId& function = functions_[node.function];
    if (function == 0) function = 1 + to_.add(from_.function(node.function));
    stacks_[id] = to_.add(StackTable::Node{stacks_[node.parent], function - 1, node.line});
  }
  return stacks_[stack];
}

}  // namespace trainprof::model
