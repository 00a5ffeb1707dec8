#include <doctest/doctest.h>

#include "control/messages.hpp"

using namespace trainprof;

namespace {

control::Status with_activities(int count) {
  const model::Activity activity{
      .is_stopped = true,
      .idle = 1.5,
      .phase = "data",
      .timers = {"load"},
      .channels = {{"world", "0-999", "send", 3, true, 9, 8, {"a", "b"}, 9}},
      .stack = {{"train.py", 3, "main"}, {"lib.py", std::nullopt, "only_once"}},
      .other_threads = {{{"helper.py", 1, "run"}}}};
  control::Status status;
  for (int rank = 0; rank < count; ++rank)
    status.ranks.push_back({.rank = rank, .activity = activity});
  return status;
}

}  // namespace

TEST_CASE("activities survive the trip between nodes, and a shared stack is sent once") {
  const control::Status sent = with_activities(50);
  const std::string text = control::to_json(sent);
  CHECK(text.find("only_once") == text.rfind("only_once"));
  CHECK(control::decode_status(text).value().ranks.at(49).activity == sent.ranks[49].activity);
}

TEST_CASE("a stack's index that leads nowhere gives none, and a wrong type is refused") {
  const std::string text = control::to_json(with_activities(1));
  const auto changed = [&](const std::string& from, const std::string& to) {
    return control::decode_status(std::string(text).replace(text.find(from), from.size(), to));
  };
  CHECK(changed("\"stack\": 0", "\"stack\": 77").value().ranks[0].activity->stack.empty());
  CHECK_FALSE(changed("\"entered\": 9", "\"entered\": \"9\""));
}
