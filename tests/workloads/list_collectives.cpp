// Prints the collectives that a run stores, a line of JSON each, since the report has only sums.
#include <fmt/format.h>

#include <map>

#include "recording/run_reader.hpp"

namespace {

using namespace trainprof::model;

std::string json(auto number) { return number ? std::to_string(*number) : "null"; }

class Lister : public EventSink {
 public:
  explicit Lister(int rank) : rank_(rank) {}
  void on_name(NameId id, std::string_view text, std::string_view) override { names_[id] = text; }
  void on_thread_name(std::uint32_t, std::string_view) override {}
  void on_step(const StepPart&) override {}
  void on_spans(std::uint32_t, std::span<const Span>) override {}
  void on_counter(const CounterSample&) override {}
  void on_collective(const Collective& call) override {
    fmt::print(R"([{}, "{}", {}, {}, {}, {}, {}])"
               "\n",
               rank_, name_of(call.kind), call.group ? '"' + names_[*call.group] + '"' : "null",
               json(call.group_size), json(call.sequence), json(call.bytes), json(call.peer));
  }

 private:
  static std::string_view name_of(CollectiveKind kind) {
    using enum CollectiveKind;
    const std::map<CollectiveKind, std::string_view> names{{all_reduce, "AllReduce"},
                                                           {all_gather, "AllGather"},
                                                           {reduce_scatter, "ReduceScatter"},
                                                           {all_to_all, "AlltoAll"},
                                                           {broadcast, "Broadcast"},
                                                           {reduce, "Reduce"},
                                                           {gather, "Gather"},
                                                           {scatter, "Scatter"},
                                                           {send, "Send"},
                                                           {recv, "Recv"}};
    return names.at(kind);
  }

  int rank_;
  std::map<NameId, std::string> names_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const RecordedJob run = trainprof::recording::open_run({argv[1]});
  for (const Process& process : run.processes) {
    Lister lister(process.identity.rank.value_or(0));
    run.replay(process, lister);
  }
}
