#include "page/page.hpp"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <array>
#include <ostream>
#include <sstream>

#include "analysis/analyse.hpp"
#include "analysis/failures/hang.hpp"
#include "base/clock.hpp"
#include "base/files.hpp"
#include "page/first_screen.hpp"
#include "page/host_series.hpp"
#include "page/sampled_stacks.hpp"
#include "page/tables.hpp"
#include "page/time_bar.hpp"
#include "page/timeline.hpp"
#include "report/diff_output.hpp"
#include "report/json.hpp"
#include "report/totals.hpp"

namespace trainprof::page {
namespace {

// The first bytes of every page. `recording` recognises a run's page by them too.
constexpr std::string_view mark = "<!doctype html><!-- trainprof -->";

constexpr std::string_view frame =
#include "page.html.inc"
    ;
constexpr std::string_view style =
#include "page.css.inc"
    ;
// Not constexpr: compilers limit the loop that would count its length.
const std::string_view script =
#include "page.js.inc"
    ;

std::string script_hash() {
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);  // openssl.cnf is not meant for us
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  ::SHA256(reinterpret_cast<const unsigned char*>(script.data()), script.size(), hash.data());
  return base64(std::as_bytes(std::span(hash)));
}

void write_values(JsonWriter& json, base::NamedValues values) {
  std::erase_if(values, [](const auto& each) { return each.second == base::Value{}; });
  write_records(json, values, [&](const auto& each) {
    write_text(json.key("name"), each.first);
    if (const auto* words = std::get_if<std::vector<std::string>>(&each.second))
      return write_text(json.key("value"), shell_line(*words), max_sentence_columns);
    const auto* text = std::get_if<std::string>(&each.second);
    text != nullptr ? write_text(json.key("value"), *text) : json.key("value").value(each.second);
  });
}

// What the section "The job" shows beyond the report. The facts are the lowest rank's that has any.
void write_about(JsonWriter& json, const Subject& subject) {
  constexpr std::size_t max_command_columns = 20'000;
  constexpr std::size_t max_facts = 100;
  constexpr std::int64_t year_2015_ms = 1'420'070'400'000;
  const model::Job& job = subject.result.job;
  json.key("paths").array(
      subject.paths, [&](const std::string& path) { write_text(json, path); }, compact);
  if (job.command) write_text(json.key("command"), shell_line(*job.command), max_command_columns);
  // A trace's clock may count from when its host was started.
  const std::int64_t started_ms = job.started_wall_ns / base::ns_per_ms;
  if (started_ms > (job.is_imported ? year_2015_ms : 0)) json.key("started_ms").value(started_ms);
  double seconds = 0;
  base::NamedValues facts;
  std::string versions = "trainprof " TRAINPROF_VERSION;
  for (const analysis::RankResult& rank : subject.result.main.ranks) {
    seconds = std::max(seconds, rank.total_time.value_or(0));
    if (!facts.empty()) continue;
    for (const auto& [key, value] : rank.facts) {
      if (facts.size() < max_facts) facts.emplace_back(key, value);
      if (key.ends_with(".version"))
        versions += fmt::format(", {} {}", key.substr(0, key.rfind('.')), value);
    }
  }
  if (seconds > 0) write_number(json.key("seconds"), seconds);
  json.key("state").value(job_state(subject.result));
  json.key("is_imported").value(job.is_imported);
  write_text(json.key("versions"), versions, max_sentence_columns);
  write_values(json.key("settings"), job.settings);
  write_values(json.key("facts"), std::move(facts));
}

// By hang, place and thread, the indices of the frames that are the user's.
void write_own_frames(JsonWriter& json, const model::Job& job) {
  json.array(job.hangs, [&](const auto& hang) {
    json.array(hang->diagnosis.places, [&](const model::Place& place) {
      std::vector<model::Stack> stacks{place.stack};
      stacks.insert(stacks.end(), place.other_threads.begin(), place.other_threads.end());
      json.array(
          stacks, [&](const auto& stack) { json.values(analysis::user_frames(stack)); }, compact);
    });
  });
}

// assets/data.js describes these members.
void write_job(JsonWriter& json, const Subject& subject) {
  const analysis::Result& result = subject.result;
  report::write_report(json.key("report"), result, {.is_for_page = true});
  write_rank_columns(
      json.key("ranks"), result.main,
      subject.series ? subject.series->work_by_rank() : std::map<int, analysis::Stats>());
  json.key("is_idle_waiting").value(std::ranges::any_of(result.main.ranks, [](const auto& rank) {
    return rank.gpu.is_idle_waiting;
  }));
  write_time_bar(json.key("time"), result);
  write_first_screen(json, result, subject.series != nullptr);
  json.key("about").record([&] { write_about(json, subject); });
  if (subject.series) subject.series->write(json);
}

using Subjects = std::initializer_list<const Subject*>;

void write_phase(JsonWriter& json, const model::PhaseInfo& phase, Subjects jobs) {
  const auto has_it = [&](const Subject* job) {
    return report::has_phase(job->result.main, phase.value);
  };
  json.key("is_shown")
      .value(!model::is_occasional(phase.value) || std::ranges::any_of(jobs, has_it));
  json.key("name").value(phase.name);
  json.key("label").value(phase.label);
  json.key("colour").value(phase.colour);
  json.key("dark_colour").value(phase.dark_colour);
}

void write_document(const std::filesystem::path& file, Subjects jobs,
                    const std::function<void(JsonWriter&)>& write_members) {
  std::ostringstream data;
  JsonWriter json(data);
  json.record([&] {
    write_records(json.key("phases"), model::stacked_phases,
                  [&](model::Phase phase) { write_phase(json, model::phases[phase], jobs); });
    write_members(json);
  });
  const std::string html =
      fmt::format(fmt::runtime(frame), fmt::arg("mark", mark), fmt::arg("hash", script_hash()),
                  fmt::arg("style", style), fmt::arg("data", escape_for_script(data.view())),
                  fmt::arg("script", script));
  base::replace_file(file, [&](std::ostream& out) { out << html; });
}

}  // namespace

bool is_page(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) &&
         base::read_file(file, mark.size()) == mark;
}

Subject analyse(const model::RecordedJob& run, std::vector<std::string> paths,
                const analysis::StepObserver& observer) {
  const auto series = std::make_shared<TimeSeries>(run);
  // Analysis reads this copy of the run, whose events pass through `series` on their way.
  const model::RecordedJob tapped{run.job, run.is_live, run.processes,
                                  std::bind_front(&TimeSeries::replay, series.get()),
                                  run.only_attempt};
  analysis::Result result = analysis::analyse(
      tapped, [&](int rank, const model::Step& step, const analysis::StepTimes& times) {
        series->add(rank, step, times);
        if (observer) observer(rank, step, times);
      });
  series->finish_rank();
  return {std::move(result), std::move(paths), series};
}

void write_page(const std::filesystem::path& file, const Subject& subject) {
  write_document(file, {&subject}, [&](JsonWriter& json) {
    write_records(json.key("jobs"), std::span(&subject, 1), [&](const Subject& job) {
      write_job(json, job);
      write_own_frames(json.key("own_frames"), job.result.job);
      write_totals(json.key("totals"), job.result);
      write_sampled_stacks(json.key("stacks"), job.result);
      write_host_series(json.key("host_series"), job.result.main);
      if (job.series) write_timeline(json.key("timeline"), job.result, *job.series, job.paths);
    });
  });
}

void write_diff_page(const std::filesystem::path& file, const Subject& before, const Subject& after,
                     const analysis::Diff& diff) {
  write_document(file, {&before, &after}, [&](JsonWriter& json) {
    report::write_diff(json.key("diff"), diff, max_table_rows);
    write_records(json.key("time_uses"), analysis::time_uses, [&](const analysis::TimeUseRow& use) {
      json.key("name").value(use.name);
      json.key("label").value(use.label);
    });
    write_changed_lines(json.key("changed_lines"), diff);
    json.key("diff_ranks").value(diff.ranks.size());
    write_diff_verdict(json.key("diff_verdict"), diff, after.result);
    write_records(json.key("jobs"), std::array{&before, &after},
                  [&](const Subject* job) { write_job(json, *job); });
  });
}

}  // namespace trainprof::page
