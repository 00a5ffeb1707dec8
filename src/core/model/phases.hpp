// The phases of a training step, declared once. The probe, the Python package, the recording and
// every output derive theirs from this table, so it may need nothing but libc.
//
// A phase's number is its `trainprof_phase` in the C API and its position in a stored step. So a
// new phase goes just before `other`, and none is ever moved or removed.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace trainprof::model {

enum Phase : std::uint8_t {
  data,
  forward,
  backward,
  optimizer,
  comm_wait,
  eval,
  generate,
  checkpoint,
  compile,
  other
};

// Backgrounds, and then colours of the letter alone, since a terminal has too few.
enum class TerminalColour : std::uint8_t {
  yellow,
  cyan,
  blue,
  green,
  white,
  magenta,
  red,
  magenta_letter,
  cyan_letter,
  none
};

struct PhaseInfo {
  Phase value;
  std::string_view name;         // the key in JSON, CSV, Prometheus and exports; NUL-terminated
  std::string_view label;        // in the page's legends
  std::string_view short_label;  // in `top`'s legend
  std::string_view abbreviation;
  std::string_view where;  // completes "Rank 3 is slow ...", and begins with "in "
  char letter;             // fills its part of a bar in `top`
  TerminalColour terminal_colour;
  std::string_view colour;  // on the page
  std::string_view dark_colour;
};

inline constexpr auto phases = std::to_array<PhaseInfo>({
    {data, "data", "data", "data", "data", "in data loading", 'D', TerminalColour::yellow,
     "#e69f00", "#e69f00"},
    {forward, "forward", "forward", "forward", "fwd", "in the forward pass", 'f',
     TerminalColour::cyan, "#56b4e9", "#56b4e9"},
    {backward, "backward", "backward", "backward", "bwd", "in the backward pass", 'B',
     TerminalColour::blue, "#0072b2", "#1a7fc1"},
    {optimizer, "optimizer", "optimizer", "optimizer", "opt", "in the optimizer", 'o',
     TerminalColour::green, "#009e73", "#009e73"},
    {comm_wait, "comm_wait", "waiting for other ranks", "wait", "wait", "in communication", '.',
     TerminalColour::none, "#e6c3d8", "#7d566e"},
    {eval, "eval", "evaluation", "eval", "eval", "in evaluation", 'e',
     TerminalColour::magenta_letter, "#f0e442", "#f5e663"},
    {generate, "generate", "generation", "generate", "gen", "in generation", 'g',
     TerminalColour::magenta, "#a6d96a", "#9be3b8"},
    {checkpoint, "checkpoint", "checkpoints", "checkpoint", "ckpt", "in saving checkpoints", 'S',
     TerminalColour::red, "#882255", "#f7c6e6"},
    {compile, "compile", "compiling", "compile", "compile", "in compiling", 'c',
     TerminalColour::cyan_letter, "#6b3f1d", "#9c5a2a"},
    {other, "other", "other", "other", "other", "in other code, outside the training phases", '=',
     TerminalColour::white, "#7b8591", "#7b8591"},
});

// Whether many jobs lack the phase, and most steps of the others do. Outputs show it only for a job
// that has it, and by its mean, since its median is often 0.
constexpr bool is_occasional(Phase phase) { return phase > comm_wait && phase < other; }

// `other` is not measured: it is the rest of the step.
inline constexpr std::size_t measured_phase_count = other;
using PhaseNs = std::array<std::int64_t, measured_phase_count>;

inline constexpr auto phase_names = [] {
  std::array<std::string_view, phases.size()> names{};
  for (const PhaseInfo& phase : phases) names[phase.value] = phase.name;
  return names;
}();

// The phases that interrupt training, and hold passes and data loading of their own.
inline constexpr std::array side_phases{eval, generate, checkpoint, compile};

constexpr bool is_side_phase(Phase phase) { return phase >= eval && phase <= compile; }

// A bit for each phase.
using PhaseSet = std::uint16_t;
constexpr PhaseSet bit_of(Phase phase) { return static_cast<PhaseSet>(1U << phase); }

// All but `comm_wait`: the phases in which a rank does its own work.
inline constexpr auto working_phases = [] {
  std::array<Phase, phases.size() - 1> working{};
  for (std::size_t count = 0; const PhaseInfo& phase : phases) {
    if (phase.value != comm_wait) working[count++] = phase.value;
  }
  return working;
}();

// The order of a stacked bar. Waiting comes last, so that the rest of the bar is the work.
inline constexpr auto stacked_phases = [] {
  std::array<Phase, phases.size()> stacked{};
  for (std::size_t count = 0; const Phase phase : working_phases) stacked[count++] = phase;
  stacked.back() = comm_wait;
  return stacked;
}();

static_assert(
    [] {
      for (std::size_t number = 0; number < phases.size(); ++number) {
        if (phases[number].value != number) return false;
      }
      return phases.back().value == other;
    }(),
    "the table has a row for each phase, in the enum's order");

}  // namespace trainprof::model
