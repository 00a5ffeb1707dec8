// All that `top` shows: the session's latest answer and the page that the user chose, and the
// phrases made from them.
#pragma once

#include "control/messages.hpp"

namespace trainprof::commands {

enum class TopPage : std::uint8_t { ranks, lines, findings, stacks };

struct TopState {
  std::string session;  // its name, or before the first answer what it was asked for by
  std::optional<control::Status> status;  // none before the first answer
  double silent_seconds = 0;              // since that answer
  std::string last_error;                 // why the last request failed

  TopPage page = TopPage::ranks;
  std::size_t scroll = 0;  // rows of the page that are above the screen
  std::string stacks;
  std::string message;  // the outcome of the last key

  // The metrics are then too old to show as the present ones.
  bool is_stale() const { return silent_seconds > 4; }
};

// The most important first. What is unknown is left out.
std::vector<std::string> speed_phrases(const TopState& state);
std::vector<std::string> state_phrases(const TopState& state);

// Where the time went; empty if that is unknown, or no longer how the job is doing.
std::string time_sentence(const TopState& state);

// Sentences on what is wrong at this moment, other than findings.
std::vector<std::string> warnings(const TopState& state);

const std::vector<control::Finding>& findings_of(const TopState& state);

// How `start` or `stop` went.
std::string describe_outcome(const control::Request& request, const control::Status& answer);

}  // namespace trainprof::commands
