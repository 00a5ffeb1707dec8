#include "page/flame_writer.hpp"

#include <cmath>
#include <map>
#include <sstream>

#include "base/text.hpp"

namespace trainprof::page {
namespace {

struct HeadingName {
  std::string_view label;
  std::string_view kind;
  std::string colour;  // its name in page.css
};

std::vector<HeadingName> heading_names() {
  std::vector<HeadingName> names(finding_heading + 1);
  for (const model::PhaseInfo& phase : model::phases)
    names[phase_heading(phase.value)] = {phase.label, "phase", "phase-" + std::string(phase.name)};
  names[phase_heading(analysis::startup_phase)] = {"start-up", "phase", "idle-host"};
  names[phase_heading(analysis::shutdown_phase)] = {"shutdown", "phase", "idle-host"};
  names[job_heading] = {"whole job", "phase", "band"};
  names[steps_heading] = {"all steps", "steps", "band"};
  names[finding_heading] = {"the finding's phases", "phase", "band"};
  using enum model::ThreadRole;
  names[role_heading(rank)] = {"training thread", "process", "code-process"};
  names[role_heading(thread)] = {"other thread", "process", "code-process"};
  names[role_heading(loader_worker)] = {"loader worker", "process", "code-process"};
  names[role_heading(subprocess)] = {"child process", "process", "code-process"};
  return names;
}

std::string_view code_kind(model::CodeOrigin origin) {
  return origin == model::CodeOrigin::user      ? "user"
         : origin == model::CodeOrigin::package ? "package"
                                                : "library";
}

// Numbers keys in the order in which they are first used.
template <typename Key>
struct Numbering {
  std::uint32_t operator()(const Key& key) {
    const auto [entry, is_new] = numbers.try_emplace(key, static_cast<std::uint32_t>(keys.size()));
    if (is_new) keys.push_back(key);
    return entry->second;
  }

  std::map<Key, std::uint32_t> numbers;
  std::vector<Key> keys;
};

void write_boxes(JsonWriter& json, FlameGraph boxes, double max_priority,
                 Numbering<model::FunctionId>& functions) {
  std::erase_if(boxes, [&](const FlameBox& box) { return box.priority > max_priority; });
  const auto column = [&]<typename Value>(Value /*type*/, const auto& value_of) {
    std::vector<Value> values;
    values.reserve(boxes.size());
    for (const FlameBox& box : boxes) values.push_back(static_cast<Value>(value_of(box)));
    return values;
  };
  const auto write_if_any = [&](std::string_view key, const auto& values) {
    if (std::ranges::any_of(values, [](auto value) { return value > 0; }))
      write_packed(json.key(key), values);
  };
  json.record([&] {
    write_packed(json.key("depth"), column_of(boxes, &FlameBox::depth));
    write_packed(json.key("name"), column(0U, [&](const FlameBox& box) {
                   return box.heading ? *box.heading
                                      : finding_heading + 1 + functions(box.function);
                 }));
    write_packed(json.key("line"), column_of(boxes, &FlameBox::line));
    write_packed(json.key("seconds"),
                 column(0.0F, [](const FlameBox& box) { return box.time.seconds; }));
    write_if_any("usual_seconds",
                 column(0.0F, [](const FlameBox& box) { return box.time.usual_seconds; }));
    write_if_any("hides_frames", column(0U, [](const FlameBox& box) { return box.hides_frames; }));
    json.key("states").record([&] {
      for (const model::ThreadStateRow& state : model::thread_states) {
        if (state.label.empty()) continue;
        write_if_any(state.label, column(0U, [&](const FlameBox& box) {
                       const double seconds =
                           box.time.by_state[static_cast<std::size_t>(state.value)];
                       return std::round(100 * seconds / box.time.seconds);
                     }));
      }
    });
  });
}

}  // namespace

std::optional<std::size_t> FlameWriter::add(std::span<const FlameBranch> branches,
                                            std::size_t max_frames) {
  Graphs both{builder_.build(branches, FlameDetail::folded, max_frames), {}, max_frames};
  if (both.folded.empty()) return std::nullopt;
  if (std::ranges::any_of(both.folded, &FlameBox::hides_frames))
    both.whole = builder_.build(branches, FlameDetail::whole, max_frames);
  graphs_.push_back(std::move(both));
  return graphs_.size() - 1;
}

std::string FlameWriter::encode(double share) const {
  std::ostringstream text;
  JsonWriter json(text);
  Numbering<model::FunctionId> functions;
  Numbering<std::string_view> files;
  json.record([&] {
    write_records(json.key("graphs"), graphs_, [&](const Graphs& both) {
      const double max_priority = share * static_cast<double>(both.max_frames);
      write_boxes(json.key("folded"), both.folded, max_priority, functions);
      if (!both.whole.empty()) write_boxes(json.key("whole"), both.whole, max_priority, functions);
    });
    write_records(json.key("headings"), heading_names(), [&](const HeadingName& name) {
      json.key("label").value(name.label);
      json.key("kind").value(name.kind);
      json.key("colour").value(name.colour);
    });
    write_records(json.key("functions"), functions.keys, [&](model::FunctionId id) {
      write_text(json.key("label"), stacks_.function(id).name, max_name_columns);
      json.key("file").value(files(stacks_.function(id).file));
    });
    write_records(json.key("files"), files.keys, [&](std::string_view file) {
      write_text(json.key("path"), file);
      write_text(json.key("short_path"), model::short_path(file), max_name_columns);
      json.key("kind").value(code_kind(model::origin_of(file)));
    });
  });
  return std::string(text.view().substr(0, text.view().size() - 1));  // without the line's end
}

void FlameWriter::write(JsonWriter& json, std::size_t max_bytes) const {
  for (double share = 1;; share *= 0.7) {
    const std::string text = encode(share);
    const bool has_frames = std::ranges::any_of(graphs_, [&](const Graphs& both) {
      return share * static_cast<double>(both.max_frames) >= 1;
    });
    if (!has_frames || escape_for_script(text).size() <= max_bytes) return json.verbatim(text);
  }
}

}  // namespace trainprof::page
