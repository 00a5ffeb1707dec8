#include "page/sampled_stacks.hpp"

#include <fmt/ranges.h>

#include <set>

#include "base/text.hpp"
#include "page/flame_writer.hpp"
#include "report/hotspot_output.hpp"

namespace trainprof::page {
namespace {

using analysis::Baseline;
using analysis::Hotspot;
using analysis::RankProfile;
using RankProfiles = std::span<const RankProfile>;

// The most frames in one graph, and in all graphs of a kind.
constexpr std::size_t max_job_frames = 4'000;
constexpr std::size_t max_other_frames = 1'500;
constexpr std::size_t max_frames_of_ranks = 16'000;
constexpr std::size_t max_frames_of_findings = 5'000;

// As a mean over the ranks.
std::vector<FlameBranch> branches_of(RankProfiles ranks) {
  std::array<std::array<std::vector<FlameSample>, model::thread_roles.size()>,
             analysis::job_phase_count>
      samples;
  for (const RankProfile& rank : ranks) {
    for (const auto& [key, count, thread_seconds, seconds] : rank.entries) {
      if (seconds <= 0) continue;
      samples.at(key.phase)
          .at(static_cast<std::size_t>(key.role))
          .push_back({key.stack, key.state, seconds / static_cast<float>(ranks.size())});
    }
  }
  std::vector<FlameBranch> branches;
  const auto add_phase = [&](analysis::JobPhase phase, std::vector<FlameHeading> above) {
    above.push_back(phase_heading(phase));
    for (const model::ThreadRoleRow& role : model::thread_roles) {
      branches.push_back({above, std::move(samples[phase][static_cast<std::size_t>(role.value)])});
      branches.back().headings.push_back(role_heading(role.value));
    }
  };
  add_phase(analysis::startup_phase, {job_heading});
  for (const model::Phase phase : model::stacked_phases)
    add_phase(phase, {job_heading, steps_heading});
  add_phase(analysis::shutdown_phase, {job_heading});
  return branches;
}

std::vector<FlameBranch> branches_of(const analysis::FindingProfile& profile) {
  std::vector<FlameBranch> branches;
  branches.reserve(model::thread_roles.size());
  for (const model::ThreadRoleRow& role : model::thread_roles)
    branches.push_back({{finding_heading, role_heading(role.value)}});
  for (const analysis::StackChange& change : profile.stacks) {
    branches.at(static_cast<std::size_t>(change.role))
        .samples.push_back({.stack = change.stack,
                            .seconds = change.seconds,
                            .usual_seconds = change.usual_seconds});
  }
  return branches;
}

std::string count_samples(RankProfiles ranks) {
  RankProfile sum;
  for (const RankProfile& rank : ranks) {
    sum.samples += rank.samples;
    sum.torn += rank.torn;
    sum.lost += rank.lost;
  }
  const auto some = [](std::uint64_t count) {
    return count == 0 ? "none" : base::format_count(count);
  };
  return fmt::format("{}; {} torn{}, and {} lost{}.", base::counted(sum.samples, "sample"),
                     some(sum.torn),
                     sum.torn > 0 ? " (dropped, as the stack changed during the read)" : "",
                     some(sum.lost), sum.lost > 0 ? " (not written, or damaged)" : "");
}

// Which ranks cannot be chosen, and why.
std::string describe_other_ranks(const analysis::Result& result, std::size_t graphed_count) {
  const std::vector<RankProfile>& sampled = result.profile.ranks;
  std::vector<int> elsewhere;
  std::vector<int> unsampled;
  for (const analysis::RankResult& rank : result.main.ranks) {
    if (rank.is_recorded() &&
        !std::ranges::binary_search(sampled, rank.rank, {}, &RankProfile::rank))
      (rank.is_summary_only ? elsewhere : unsampled).push_back(rank.rank);
  }
  std::vector<std::string> sentences;
  if (graphed_count < sampled.size()) {
    sentences.push_back(fmt::format(
        "{} of the {} have a graph of their own, first those that findings name. trainprof export "
        "RUN -o FILE.pprof has them all.",
        graphed_count, base::counted(sampled.size(), "rank")));
  }
  if (!elsewhere.empty()) {
    sentences.push_back(fmt::format("The samples of {} are in other nodes' folders.",
                                    base::ranks_named(elsewhere)));
  }
  if (!unsampled.empty())
    sentences.push_back(fmt::format("There are no samples of {}.", base::ranks_named(unsampled)));
  return fmt::format("{}", fmt::join(sentences, " "));
}

void write_place(JsonWriter& json, const model::Frame& frame) {
  write_text(json.key("place"), model::describe_line(frame), max_name_columns);
  write_text(json.key("file"), frame.file);
}

void write_hotspot_table(JsonWriter& json, const std::vector<Hotspot>& hotspots) {
  write_records(json, hotspots, [&](const Hotspot& hotspot) {
    write_place(json, hotspot.place);
    if (hotspot.calls)
      write_text(json.key("calls"), model::describe_line(*hotspot.calls), max_name_columns);
    json.key("phase").value(phase_heading(hotspot.phase));
    json.key("process").value(role_heading(hotspot.role));
    json.key("state").value(base::enum_row(hotspot.state).label);
    write_number(json.key("seconds"), hotspot.seconds);
    write_number(json.key("seconds_per_step"), hotspot.seconds_per_step);
    constexpr std::size_t max_ranks_columns = 16;
    const std::string ranks = base::format_ranks(hotspot.ranks);
    json.key("all_ranks").value(ranks);
    json.key("ranks").value(
        ranks.size() <= max_ranks_columns ? ranks : base::counted(hotspot.ranks.size(), "rank"));
  });
}

// What a differential graph compares with; empty for a plain one.
std::string_view baseline_words(Baseline baseline) {
  return baseline == Baseline::peers         ? "on the other ranks"
         : baseline == Baseline::other_steps ? "in the other steps"
                                             : "";
}

void write_scopes(JsonWriter& json, const analysis::Result& result, FlameWriter& graphs) {
  const std::vector<const RankProfile*> graphed = graphed_ranks(result);
  std::vector<RankProfiles> scopes{result.profile.ranks};
  for (const RankProfile* rank : graphed) {
    if (result.profile.ranks.size() > 1) scopes.emplace_back(rank, 1);
  }
  json.key("other_ranks").value(describe_other_ranks(result, graphed.size()));
  write_records(json.key("scopes"), scopes, [&](const RankProfiles& ranks) {
    json.key("label").value(ranks.size() == 1 ? base::ranks_as_subject({ranks.front().rank})
                                              : "Mean of " + base::counted(ranks.size(), "rank"));
    json.key("samples").value(count_samples(ranks));
    double steps = 0;
    for (const RankProfile& rank : ranks) steps += static_cast<double>(rank.steps);
    write_number(json.key("steps"), steps / static_cast<double>(ranks.size()));
    const std::size_t max_frames =
        &ranks == scopes.data() ? max_job_frames
                                : std::min(max_other_frames, max_frames_of_ranks / graphed.size());
    json.key("graph").value(graphs.add(branches_of(ranks), max_frames));
  });
}

void write_finding_stacks(JsonWriter& json, const std::vector<analysis::Finding>& findings,
                          FlameWriter& graphs) {
  const auto graphed = static_cast<std::size_t>(std::ranges::count_if(
      findings, [](const analysis::Finding& each) { return !each.profile.stacks.empty(); }));
  const std::size_t max_frames =
      std::min(max_other_frames, max_frames_of_findings / std::max<std::size_t>(graphed, 1));
  write_records(json, findings, [&](const analysis::Finding& finding) {
    write_hotspot_table(json.key("hotspots"), finding.profile.hotspots);
    json.key("first_line").value(report::hotspot_lines(finding, false));
    json.key("baseline").value(baseline_words(finding.profile.baseline));
    json.key("graph").value(graphs.add(branches_of(finding.profile), max_frames));
  });
}

}  // namespace

std::vector<const RankProfile*> graphed_ranks(const analysis::Result& result) {
  const std::vector<RankProfile>& sampled = result.profile.ranks;
  const std::size_t count = std::min(sampled.size(), max_graphed_ranks);
  std::set<const RankProfile*> chosen;
  // The findings take turns. One that names every rank tells nothing here, and one place is kept
  // for a rank to compare with.
  for (std::size_t turn = 0; turn < count; ++turn) {
    for (const analysis::Finding& finding : result.main.findings) {
      if (turn >= finding.ranks.size() || finding.ranks.size() >= sampled.size()) continue;
      const int rank = finding.ranks[turn];
      const auto found = std::ranges::lower_bound(sampled, rank, {}, &RankProfile::rank);
      if (found != sampled.end() && found->rank == rank && chosen.size() + 1 < count)
        chosen.insert(&*found);
    }
  }
  const std::size_t others = count - chosen.size();
  for (std::size_t other = 0; other < others; ++other) {
    std::size_t place = other * sampled.size() / others;
    while (!chosen.insert(&sampled[place % sampled.size()]).second) ++place;
  }
  return {chosen.begin(), chosen.end()};
}

void write_sampled_stacks(JsonWriter& json, const analysis::Result& result) {
  if (result.profile.ranks.empty()) return json.null();
  FlameWriter graphs(result.profile.stacks);
  json.record([&] {
    write_hotspot_table(json.key("hotspots"), result.profile.hotspots);
    write_scopes(json, result, graphs);
    write_finding_stacks(json.key("findings"), result.main.findings, graphs);
    graphs.write(json.key("flames"), max_flame_bytes);
  });
}

void write_changed_lines(JsonWriter& json, const analysis::Diff& diff) {
  if (!diff.lines) return json.null();
  json.record([&] {
    json.key("ranks").value(diff.named_ranks.empty() ? "" : base::ranks_named(diff.named_ranks));
    write_records(json.key("rows"), *diff.lines, [&](const analysis::LineShift& line) {
      write_place(json, line.place());
      json.key("phase").value(model::phase_names[line.phase]);
      json.key("where").value(base::enum_row(line.role).where);
      if (line.old_place) write_number(json.key("before"), line.before);
      if (line.new_place) write_number(json.key("after"), line.after);
      write_number(json.key("change"), line.change());
    });
  });
}

}  // namespace trainprof::page
