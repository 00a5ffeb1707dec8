#include "exporters/stack_export.hpp"

#include <fmt/ranges.h>

#include "analysis/profile/sample_reader.hpp"
#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "exporters/choice.hpp"
#include "exporters/stack_formats.hpp"
#include "exporters/survey.hpp"

namespace trainprof::exporters {
namespace {

struct ProcessStacks {
  RankStacks chosen;
  model::StackTable stacks;
  analysis::RankProfile counts;  // of all its steps
  StackSummary summary;
};

ProcessStacks read_stacks(const model::RecordedJob& run, int rank, const RankProcess& life,
                          const StepWindows& steps) {
  ProcessStacks found{{rank, life.attempt}};
  analysis::SampleReader reader(*life.process, found.stacks, [&](const auto& sample) {
    if (!is_chosen(steps, sample.step.value_or(no_step))) return;
    StackTime& time = found.chosen.times[sample.key];
    ++time.count;
    time.thread_seconds += sample.thread_seconds;
    time.seconds += sample.seconds;
    found.summary.include(wall_ns(*life.process, sample.time_ns));
  });
  run.replay(*life.process, reader);
  reader.finish();
  reader.count(found.counts);
  return found;
}

[[noreturn]] void refuse_without_samples(const model::Job& job) {
  const auto rate =
      std::ranges::find(job.settings, "sample_rate", &base::NamedValues::value_type::first);
  const char* reason =
      job.is_imported ? "the input is traces. Record the job with `trainprof run`"
      : rate == job.settings.end()
          ? "the run is of a version of trainprof that took none. Record the job again"
      : rate->second == base::Value{std::int64_t{0}}
          ? "the run had --sample-rate 0. Record the job again without that"
          : "the ranks ran no Python, ended too soon, or could not be read. The report's notes say "
            "if they could not, and `trainprof doctor` how to allow it";
  throw base::Error("there are no stack samples to export: {}", reason);
}

// Puts the processes' stacks in one table, and passes them to the writer.
class StackMerger {
 public:
  StackMerger(Format format, OutputFile& file)
      : writer_(format == Format::pprof ? make_pprof_writer(file, stacks_)
                                        : make_folded_writer(file, stacks_)) {}

  void add(const ProcessStacks& process) {
    recorded_ += process.counts.samples;
    torn_ += process.counts.torn;
    lost_ += process.counts.lost;
    std::uint64_t& samples = samples_by_rank_[process.chosen.rank];
    if (process.chosen.times.empty()) return;
    summary_.include(process.summary.first_wall_ns);
    summary_.include(process.summary.last_wall_ns);
    RankStacks merged{process.chosen.rank, process.chosen.attempt};
    model::StackCopier copier(process.stacks, stacks_);
    for (const auto& [own_key, time] : process.chosen.times) {
      analysis::SampleKey key = own_key;
      key.stack = copier.copy(key.stack);
      merged.times.emplace(key, time);
      samples += time.count;
    }
    writer_->write(merged);
  }

  void finish(const model::Job& job, WrittenStacks& written) {
    if (recorded_ + lost_ + torn_ == 0) refuse_without_samples(job);
    if (recorded_ == 0) throw base::Error("there are no stack samples to export: {}", losses());
    std::vector<int> without;
    for (const auto& [rank, samples] : samples_by_rank_) {
      (samples > 0 ? written.ranks : without).push_back(rank);
      written.samples += samples;
    }
    if (written.samples == 0)
      throw base::Error("no stack sample was taken in those steps; give --steps more of them");
    if (!without.empty())
      written.notes.push_back(fmt::format("No samples of {}.", base::ranks_named(without)));
    if (lost_ + torn_ > 0) written.notes.push_back(fmt::format("Left out: {}.", losses()));
    summary_.notes = written.notes;
    writer_->finish(summary_);
  }

 private:
  std::string losses() const {
    std::vector<std::string> parts;
    if (torn_ > 0)
      parts.push_back(base::counted(torn_, "sample") + " whose stack changed as it was read");
    if (lost_ > 0) parts.push_back(base::counted(lost_, "sample") + " that the recording lost");
    return fmt::format("{}", fmt::join(parts, ", and "));
  }

  model::StackTable stacks_;
  std::unique_ptr<StackWriter> writer_;
  StackSummary summary_;
  std::map<int, std::uint64_t> samples_by_rank_;  // in the chosen steps
  std::uint64_t recorded_ = 0;
  std::uint64_t torn_ = 0;
  std::uint64_t lost_ = 0;
};

}  // namespace

WrittenStacks export_stacks(const model::RecordedJob& run, const Request& request) {
  WrittenStacks written;
  const std::vector<Rank> ranks = choose_ranks(run, request, written.notes);
  OutputFile file(request.output);
  StackMerger merger(format_of(request.output), file);
  base::Progress progress("Exporting", ranks.size(), base::counted(ranks.size(), "rank"));
  base::for_each_in_parallel(ranks.size(), [&](std::size_t place) {
    for (const RankProcess& life : ranks[place].processes) {
      base::in_order([&merger, found = read_stacks(run, ranks[place].number, life, request.steps)] {
        merger.add(found);
      });
    }
    ++progress.done;
  });
  merger.finish(run.job, written);
  written.bytes = file.commit();
  return written;
}

}  // namespace trainprof::exporters
