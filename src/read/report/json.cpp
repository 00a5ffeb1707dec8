#include "report/json.hpp"

#include <utility>

#include "report/gpu_json.hpp"
#include "report/hang_output.hpp"
#include "report/hotspot_output.hpp"
#include "report/mfu_output.hpp"
#include "report/node_output.hpp"
#include "report/rank_json.hpp"
#include "report/topology_output.hpp"
#include "report/totals.hpp"

namespace trainprof::report {
namespace {

using namespace analysis;

void write_kind_and_cost(JsonWriter& json, const Finding& finding) {
  json.key("kind").value(finding.kind);
  json.key("ranks").values(finding.ranks);
  json.key("cause").value(finding.cause);
  json.key("lost_share").value(finding.lost_share);
  json.key("lost_seconds").value(finding.lost_seconds);
}

void write_finding(JsonWriter& json, const Finding& finding) {
  json.object([&] {
    write_kind_and_cost(json, finding);
    json.key("steps");
    finding.steps ? json.values(std::array{finding.steps->first, finding.steps->last})
                  : json.null();
    json.key("message").value(finding.message.text());
    json.key("advice").value(finding.advice);
    json.key("evidence").object([&] {
      for (const auto& [key, figure] : finding.evidence) json.key(key).value(figure);
    });
    write_hotspots(json.key("hotspots"), finding.profile.hotspots);
    json.key("marked_steps").values(finding.marked_steps);
    json.key("attempt").value(finding.attempt);
    json.key("attempts").values(finding.attempts);
  });
}

void write_modules(JsonWriter& json, const model::Topology& topology) {
  write_language_model(json, topology);
  json.key("modules").array(topology.modules, [&](const model::Module& each) {
    json.object([&] {
      json.key("name").value(each.name);
      json.key("ranks").values(each.ranks);
      write_sizes(json, each.layout);
    });
  });
}

void write_layout(JsonWriter& json, const model::FoundLayout& layout) {
  if (!layout.topology) return json.null();
  const model::Topology& topology = *layout.topology;
  json.object([&] {
    json.key("source").value(layout.source);
    topology.has_named_modules() ? write_modules(json, topology)
                                 : write_sizes(json, topology.modules.front().layout);
    json.key("one_per_stage").values(layout.one_per_stage());
  });
}

void write_throughput(JsonWriter& json, const analysis::Throughput& throughput) {
  write_mfu_members(json, throughput.figures);
  const std::optional<analysis::StepSpan>& steps = throughput.steps;
  json.key("warmup_steps").value(throughput.warmup_steps);
  json.key("first_step").value(steps ? std::optional(steps->first) : std::nullopt);
  json.key("last_step").value(steps ? std::optional(steps->last) : std::nullopt);
  json.key("profiled_steps")
      .array(
          throughput.profiled_steps,
          [&](const analysis::StepSpan& span) {
            json.values(std::array{span.first, span.last});
          },
          JsonWriter::one_line);
}

constexpr int schema_version = 1;

void write_job(JsonWriter& json, const Result& result) {
  json.object([&] {
    json.key("session").value(result.job.session);
    json.key("command").value(result.job.command);
    // Telemetry files that were named one by one need not be of all ranks.
    const std::vector<RankResult>& ranks = result.main.ranks;
    const bool are_all = !ranks.empty() && std::cmp_equal(ranks.back().rank + 1, ranks.size());
    json.key("world_size").value(are_all ? std::optional(ranks.size()) : std::nullopt);
    json.key("exit_code").value(result.job.exit_code);
    json.key("running").value(result.is_live);
    json.key("attempt").value(result.main.number);
    json.key("restart").value(result.main.restart);
  });
}

void write_findings(JsonWriter& json, const AttemptResult& attempt) {
  json.key("findings").array(attempt.findings, [&](const Finding& each) {
    write_finding(json, each);
  });
  json.key("straggler_search").object([&] {
    json.key("outcome").value(attempt.straggler_search.outcome);
    const std::optional<Message>& message = attempt.straggler_search.message;
    json.key("message").value(message ? std::optional(message->text()) : std::nullopt);
  });
}

void write_ranks(JsonWriter& json, const AttemptResult& attempt,
                 const std::map<int, std::string>& stored_entries = {}) {
  json.array(attempt.ranks, [&](const RankResult& each) {
    const auto stored = stored_entries.find(each.rank);
    stored == stored_entries.end() ? write_rank(json, each) : json.verbatim(stored->second);
  });
}

void write_captured_steps(JsonWriter& json, const CapturedSteps& steps) {
  json.key("first_step").value(steps.ended ? std::optional(steps.ended->first) : std::nullopt);
  json.key("last_step").value(steps.ended ? std::optional(steps.ended->last) : std::nullopt);
  json.key("partial_steps").values(steps.partial);
}

void write_kernel_steps(JsonWriter& json, const std::optional<model::KernelSteps>& traced) {
  if (!traced) return json.null();
  const bool has_any = traced->first <= traced->last;
  json.record([&] {
    json.key("first").value(has_any ? std::optional(traced->first) : std::nullopt);
    json.key("last").value(has_any ? std::optional(traced->last) : std::nullopt);
    json.key("ended_by").value(traced->end_name());
  });
}

void write_capture(JsonWriter& json, const CaptureResult& result, bool has_ranks) {
  const model::Capture& capture = result.capture;
  json.object([&] {
    json.key("id").value(capture.id);
    json.key("attempt").value(result.attempt);
    json.key("backend").value(capture.backend);
    json.key("opened_by").value(capture.opened_by);
    json.key("closed_by").value(capture.end_ns ? std::optional(capture.closed_by) : std::nullopt);
    write_captured_steps(json, result.steps);
    write_kernel_steps(json.key("kernel_steps"), capture.kernel_steps);
    if (!has_ranks) return;
    json.key("ranks").records(result.ranks, [&](const CaptureResult::Rank& rank) {
      json.key("rank").value(rank.rank);
      json.key("events").value(rank.events);
      json.key("complete").value(rank.complete);
      write_captured_steps(json, rank.steps);
    });
    json.key("network").object([&] {
      for (const auto& [port, traffic] : capture.network) {
        json.key(port).record([&, bytes = traffic] {
          json.key("received_bytes").value(bytes.received_bytes);
          json.key("sent_bytes").value(bytes.sent_bytes);
        });
      }
    });
  });
}

void write_attempts(JsonWriter& json, const Result& result) {
  json.records(result.attempts, [&](const AttemptOutline& attempt) {
    json.key("attempt").value(attempt.number);
    json.key("restart").value(attempt.restart);
    json.key("world_size").value(attempt.world_size);
    json.key("steps").value(attempt.steps);
    json.key("seconds").value(attempt.seconds);
    json.key("step_time").value(attempt.step_time);
    json.key("ending").value(attempt.ending);
    json.key("in_statistics").value(attempt.is_in_statistics);
  });
}

void write_others(JsonWriter& json, const Result& result) {
  json.key("other_attempts").array(result.other_attempts, [&](const AttemptResult& attempt) {
    json.object([&] {
      json.key("attempt").value(attempt.number);
      json.key("restart").value(attempt.restart);
      write_findings(json, attempt);
      write_ranks(json.key("ranks"), attempt);
    });
  });
  json.key("other_processes").records(result.other_processes, [&](const OtherProcess& process) {
    json.key("hostname").value(process.hostname);
    json.key("pid").value(process.pid);
    json.key("program").value(process.program);
    json.key("events").value(process.events);
    json.key("dropped").value(process.dropped);
  });
}

}  // namespace

void write_time_breakdown(JsonWriter& json, const std::optional<TimeBreakdown>& time) {
  if (!time) return json.null();
  json.object([&] {
    json.key("wall_seconds").value(time->wall_seconds);
    json.key("whole_job").value(time->is_whole_job);
    json.key("shares").object([&] {
      for (const TimeUseRow& use : time_uses) json.key(use.name).value(time->share(use.value));
    });
    json.key("startup_seconds").object([&] {
      for (const StartupPart& part : time->startup_parts) json.key(part.name).value(part.seconds);
    });
    json.key("redone_seconds").value(time->redone_seconds);
    json.key("stretches").records(time->stretches, [&](const TimeStretch& stretch) {
      json.key("use").value(stretch.use);
      json.key("seconds").value(stretch.seconds);
    });
  });
}

void write_brief_finding(JsonWriter& json, const Finding& finding) {
  json.object([&] {
    write_kind_and_cost(json, finding);
    json.key("message").value(finding.message.text());
  });
}

void write_report(JsonWriter& json, const Result& result, const JsonOptions& options) {
  const AttemptResult& attempt = result.main;
  const bool is_whole = !options.is_for_page;
  json.object([&] {
    json.key("schema_version").value(schema_version);
    write_job(json.key("job"), result);
    json.key("notes").values(result.notes, JsonWriter::tall);
    write_time_breakdown(json.key("time_breakdown"), result.time_breakdown);
    write_findings(json, attempt);
    write_sampling(json.key("sampling"), result.profile);
    if (is_whole) {
      write_hotspots(json.key("hotspots"), result.profile.hotspots);
      write_ranks(json.key("ranks"), attempt, options.stored_entries);
      write_cross_rank(json.key("cross_rank"), attempt.ranks, options.selection);
    }
    const auto captures = first_of(result.captures, is_whole ? SIZE_MAX : max_page_captures);
    json.key("captures").array(captures, [&](const CaptureResult& each) {
      write_capture(json, each, is_whole);
    });
    if (is_whole) {
      write_matched_collectives(json.key("collectives"), attempt);
      write_gpu_steps(json.key("gpu_steps"), attempt);
    }
    write_layout(json.key("layout"), attempt.layout);
    json.key("throughput").object([&] { write_throughput(json, attempt.throughput); });
    write_hangs(json, result);
    write_nodes(json, result);
    write_attempts(json.key("attempts"), result);
    if (is_whole) write_others(json, result);
  });
}

void write_json(std::ostream& out, const Result& result, const JsonOptions& options) {
  JsonWriter json(out);
  write_report(json, result, options);
}

void write_json(std::ostream& out, const RankResult& rank) {
  JsonWriter json(out);
  write_rank(json, rank);
}

}  // namespace trainprof::report
