// A trace of torch.profiler, which is read in pieces that are cut between events by guessing.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "importers/import.hpp"
#include "targets.hpp"

namespace trainprof::fuzz {
namespace {

constexpr std::size_t first_piece_bytes = 128 << 10;  // TextWindow's

// All that was read, in a form to compare.
struct Transcript final : model::EventSink {
  void on_name(model::NameId, std::string_view name, std::string_view) override { text += name; }
  void on_thread_name(std::uint32_t, std::string_view name) override { text += name; }
  void on_step(const model::StepPart& part) override { add(part); }
  void on_spans(std::uint32_t, std::span<const model::Span> spans) override {
    for (const model::Span& span : spans) add(span);
  }
  void on_counter(const model::CounterSample&) override { text += 'c'; }
  void on_gpu_events(std::span<const model::GpuEvent> events) override {
    for (const model::GpuEvent& event : events) add(event);
  }
  void add(const auto& event) { text += fmt::format("[{} {}]", event.begin_ns, event.end_ns); }

  std::string text;
};

std::string read_trace(std::string_view bytes, bool is_reported) {
  const auto file = empty_folder() / "trace.json";
  write(file, bytes);
  Transcript transcript;
  try {
    const model::RecordedJob run = importers::open_traces({file}, importers::Detail::timeline);
    for (const model::Process& process : run.processes) run.replay(process, transcript);
    if (is_reported) report_on(run);
  } catch (const base::Error&) {
    return transcript.text;
  }
  return transcript.text;
}

void run_trace(std::string_view input) {
  const std::string whole = read_trace(input, true);
  if (input.empty() || input.size() > first_piece_bytes) return;
  // Blanks in front move the end of the first piece into the text.
  const std::size_t cut = std::hash<std::string_view>()(input) % input.size();
  const std::string moved =
      read_trace(std::string(first_piece_bytes - cut, ' ').append(input), false);
  if (input[0] == '{' && input.find('\0') == std::string_view::npos &&
      nlohmann::json::accept(input))
    require(moved == whole, "where valid JSON is cut changes nothing");
}

Seeds trace_seeds() {
  const std::string trace = contents(source_folder / "tests/fuzz/trace.json");
  const std::string start = trace.substr(0, trace.rfind(']'));
  const std::string unescaped =
      R"(,{"ph":"X","cat":"cpu_op","name":"a "b" \q","ts":5,"dur":1,"args":{"x": ,"y":nan,}})";
  return {trace, start, start + unescaped + "]}", start.substr(start.find("[\n")) + ']'};
}

}  // namespace

const Target trace_target{"trace", run_trace, trace_seeds};

}  // namespace trainprof::fuzz
