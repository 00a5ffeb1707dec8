// Writes pprof's profile.proto, gzipped. Repeated fields may come in any order, so each string,
// function and location is written just before its first use, and no rank is held for long.
#include <fmt/format.h>

#include "base/clock.hpp"
#include "exporters/formats.hpp"
#include "exporters/protobuf.hpp"
#include "exporters/stack_formats.hpp"
#include "model/code_origin.hpp"

namespace trainprof::exporters {
namespace pprof {

// The numbers of the fields that we write.
enum class Profile : std::uint8_t {
  sample_type = 1,
  sample = 2,
  mapping = 3,
  location = 4,
  function = 5,
  string_table = 6,
  time_nanos = 9,
  duration_nanos = 10,
  comment = 13,
  default_sample_type = 14,
};
enum class ValueType : std::uint8_t { type = 1, unit = 2 };
enum class Sample : std::uint8_t { location_id = 1, value = 2, label = 3 };
enum class Label : std::uint8_t { key = 1, str = 2, num = 3, num_unit = 4 };
enum class Mapping : std::uint8_t {
  id = 1,
  has_functions = 7,
  has_filenames = 8,
  has_line_numbers = 9
};
enum class Location : std::uint8_t { id = 1, mapping_id = 2, line = 4 };
enum class Line : std::uint8_t { function_id = 1, line = 2 };
enum class Function : std::uint8_t { id = 1, name = 2, filename = 4 };

}  // namespace pprof

namespace {

// "torch/nn/modules/linear.forward". By default pprof merges functions that have one name.
std::string qualified_name(const model::Function& function) {
  std::string_view module = model::short_path(function.file);
  if (module.ends_with(".py")) module.remove_suffix(3);
  return module.empty() ? function.name : fmt::format("{}.{}", module, function.name);
}

class PprofWriter final : public StackWriter {
 public:
  PprofWriter(OutputFile& file, const model::StackTable& stacks) : file_(file), stacks_(stacks) {
    string_id("");
    add_comment(fmt::format("{} {}", export_mark, export_version));
    add_sample_type("samples", "count");
    add_sample_type("thread_wall", "nanoseconds");
    add_sample_type("wall", "nanoseconds");
    profile_.add_integer(pprof::Profile::default_sample_type, string_id("wall"));
    // Without this, pprof looks for a program in which to find the names.
    using enum pprof::Mapping;
    protobuf::Message<pprof::Mapping> mapping(profile_, pprof::Profile::mapping);
    mapping.add_integer(id, only_mapping);
    for (const auto flag : {has_functions, has_filenames, has_line_numbers})
      mapping.add_integer(flag, true);
  }

  void write(const RankStacks& rank) override {
    for (const auto& [key, time] : rank.times) {
      add_sample(locations_of(key.stack), labels_of(rank, key), time);
      if (bytes_.size() >= piece_bytes) flush(false);
    }
  }

  void finish(const StackSummary& summary) override {
    profile_.add_integer(pprof::Profile::time_nanos, summary.first_wall_ns);
    profile_.add_integer(pprof::Profile::duration_nanos,
                         static_cast<std::uint64_t>(summary.last_wall_ns) -
                             static_cast<std::uint64_t>(summary.first_wall_ns));
    for (const std::string& note : summary.notes) add_comment(note);
    flush(true);
  }

 private:
  static constexpr std::size_t piece_bytes = 1 << 20;
  static constexpr int only_mapping = 1;

  struct Label {
    std::size_t key = 0;
    std::size_t text = 0;  // or else it is a number
    int number = 0;
    std::size_t unit = 0;
  };

  void flush(bool is_last) {
    file_.write(deflater_.add(bytes_, is_last));
    bytes_.clear();
  }

  // These three write what is new, so no inner message may be open.
  std::size_t string_id(std::string_view text) {
    if (const auto found = strings_.find(text); found != strings_.end()) return found->second;
    profile_.add_bytes(pprof::Profile::string_table, valid_utf8(text));
    return strings_.emplace(text, strings_.size()).first->second;
  }

  std::size_t function_id(const model::Function& function) {
    const auto [entry, is_new] = functions_.try_emplace(function, functions_.size() + 1);
    if (!is_new) return entry->second;
    // With no system name, pprof does not take "<module>" for a C++ template and drop it.
    const std::size_t name = string_id(qualified_name(function));
    const std::size_t file = string_id(function.file);
    protobuf::Message<pprof::Function> message(profile_, pprof::Profile::function);
    message.add_integer(pprof::Function::id, entry->second);
    message.add_integer(pprof::Function::name, name);
    message.add_integer(pprof::Function::filename, file);
    return entry->second;
  }

  std::size_t location_id(const model::Function& function, std::uint32_t line) {
    const std::size_t owner = function_id(function);
    const auto [entry, is_new] = locations_.try_emplace({owner, line}, locations_.size() + 1);
    if (!is_new) return entry->second;
    protobuf::Message<pprof::Location> location(profile_, pprof::Profile::location);
    location.add_integer(pprof::Location::id, entry->second);
    location.add_integer(pprof::Location::mapping_id, only_mapping);
    protobuf::Message<pprof::Line> place(location, pprof::Location::line);
    place.add_integer(pprof::Line::function_id, owner);
    place.add_integer(pprof::Line::line, line);
    return entry->second;
  }

  // Packed, the innermost first.
  std::string locations_of(model::StackId stack) {
    std::string ids;
    if (stack == model::empty_stack)
      protobuf::append_varint(ids, location_id({.name = "[no Python frame]"}, 0));
    node_locations_.resize(stacks_.size());
    for (; stack != model::empty_stack; stack = stacks_.node(stack).parent) {
      const model::StackTable::Node& node = stacks_.node(stack);
      std::size_t& id = node_locations_[stack];
      if (id == 0) id = location_id(stacks_.function(node.function), node.line);
      protobuf::append_varint(ids, id);
    }
    return ids;
  }

  std::vector<Label> labels_of(const RankStacks& rank, const analysis::SampleKey& key) {
    std::vector<Label> labels;
    // pprof drops a 0 that has no unit, and prints no unit for "count".
    const auto add_number = [&](std::string_view name, int number) {
      labels.push_back({.key = string_id(name), .number = number, .unit = string_id("count")});
    };
    const auto add_text = [&](std::string_view name, std::string_view text) {
      if (!text.empty()) labels.push_back({string_id(name), string_id(text)});
    };
    const model::ThreadStateRow& state = base::enum_row(key.state);
    add_number("rank", rank.rank);
    if (rank.attempt > 0) add_number("attempt", rank.attempt);
    add_text("phase", analysis::job_phase_name(key.phase));
    add_text("process", base::enum_name(key.role));
    add_text("state", state.name);
    add_text("blocked_on", state.blocked_on);
    return labels;
  }

  void add_sample(std::string_view locations, const std::vector<Label>& labels,
                  const StackTime& time) {
    protobuf::Message<pprof::Sample> sample(profile_, pprof::Profile::sample);
    sample.add_bytes(pprof::Sample::location_id, locations);
    sample.add_integer(pprof::Sample::value, time.count);
    for (const double seconds : {time.thread_seconds, time.seconds})
      sample.add_integer(pprof::Sample::value, whole_units(seconds, base::ns_per_second));
    for (const Label& each : labels) {
      protobuf::Message<pprof::Label> label(sample, pprof::Sample::label);
      label.add_integer(pprof::Label::key, each.key);
      if (each.text != 0) {
        label.add_integer(pprof::Label::str, each.text);
      } else {
        label.add_integer(pprof::Label::num, each.number);
        label.add_integer(pprof::Label::num_unit, each.unit);
      }
    }
  }

  void add_sample_type(std::string_view name, std::string_view unit) {
    const std::array ids{string_id(name), string_id(unit)};
    protobuf::Message<pprof::ValueType> type(profile_, pprof::Profile::sample_type);
    type.add_integer(pprof::ValueType::type, ids[0]);
    type.add_integer(pprof::ValueType::unit, ids[1]);
  }

  void add_comment(std::string_view text) {
    profile_.add_integer(pprof::Profile::comment, string_id(text));
  }

  OutputFile& file_;
  const model::StackTable& stacks_;
  Deflater deflater_{Deflater::gzip};
  std::string bytes_;
  protobuf::Message<pprof::Profile> profile_{bytes_};
  std::map<std::string, std::size_t, std::less<>> strings_;
  std::map<model::Function, std::size_t> functions_;
  std::map<std::pair<std::size_t, std::uint32_t>, std::size_t> locations_;  // by function and line
  std::vector<std::size_t> node_locations_;                                 // 0 until it is known
};

}  // namespace

std::unique_ptr<StackWriter> make_pprof_writer(OutputFile& file, const model::StackTable& stacks) {
  return std::make_unique<PprofWriter>(file, stacks);
}

}  // namespace trainprof::exporters
