#include "commands/status_text.hpp"
#include "commands/top/draw.hpp"
#include "commands/top/terminal.hpp"
#include "live_support.hpp"
#include "session/live_metrics.hpp"

namespace trainprof::commands {
namespace {

using test::contains;

control::Status status_with_straggler(int ranks, int slow_rank) {
  control::Status status = test::running_status(ranks);
  status.metrics = session::figures_of(
      session::analyse_latest_steps(test::stepping_job(ranks, slow_rank, 1, 12)));
  return status;
}

std::string text_of(const Frame& frame) {
  std::string text;
  for (const Line& line : frame) {
    for (const Span& span : line) text += span.text;
    text += '\n';
  }
  return text;
}

}  // namespace

TEST_CASE("status and stop of 1,024 ranks fit one screen, and show those that matter") {
  control::Status status = status_with_straggler(1024, 777);
  CHECK(is_all_saved(status));
  CHECK(stop_text(status, {})
            .starts_with("1,024 of 1,024 ranks complete, with 5,120,000 events on disk.\n128 of "
                         "128 nodes reached.\n"));

  status.ranks[900].dropped = 7;
  status.ranks[900].complete = false;
  status.ranks[1000].state = model::RankState::failed;
  status.nodes[3].hostname = test::unruly;
  for (std::size_t node = 3; node < 80; node += 2) test::lose_node(status, node);
  status.notes.assign(50, test::unruly + " is a note.");
  const std::string shown = status_text(status, "", {});
  const std::string stopped = stop_text(status, {});
  for (const std::string& text : {shown, stopped}) {
    test::check_fits_screen(text);
    CHECK(contains(text, "89 of 128 nodes reached."));
    CHECK(contains(text, "5 (host-5)"));
  }
  CHECK(contains(shown, "\n 777  1777  running"));
  CHECK(contains(shown, "\n1000  2000  failed"));
  CHECK(
      contains(stopped, "rank 900: 5,000 events on disk, now at step 500, incomplete: 7 dropped"));
  CHECK(contains(stop_text(status, {.is_full = true}),
                 "node 79 (host-79): unreachable, ranks 632-639"));
  CHECK(contains(status_text(status, "", {.is_full = true}), "\n1023  2023  running"));
}

TEST_CASE("stop names each of a few nodes, and one that was not reached is a no") {
  control::Status status = test::running_status(8);
  status.nodes.push_back({.name = "1", .state = control::NodeState::absent});
  CHECK(contains(stop_text(status, {}), "node 0 (host-0): reached, ranks 0-7\nnode 1: absent\n"));
  CHECK_FALSE(is_all_saved(status));
}

TEST_CASE("top stays within any window, on every page, whatever the names are") {
  TopState state{.session = "demo", .status = status_with_straggler(40, 33)};
  state.status->ranks[33].hostname = state.message = state.stacks = test::unruly;
  state.status->metrics->findings.resize(9, {.message = test::unruly, .advice = test::unruly});
  state.status->ranks[33].present_line = {test::unruly + test::unruly, 123456, test::unruly};
  test::lose_node(*state.status, 1);
  for (const TopPage page : {TopPage::ranks, TopPage::lines, TopPage::findings, TopPage::stacks}) {
    state.page = page;
    for (const std::size_t columns : {1, 2, 7, 20, 41, 80, 200}) {
      for (const std::size_t rows : {1, 2, 3, 6, 12, 24, 70}) {
        state.scroll = rows % 2 * 1000;
        const bool has_utf8 = rows != 12;
        const Frame frame = draw_top(state, {columns, rows, has_utf8}).frame;
        REQUIRE(frame.size() == rows);
        const std::string text = text_of(frame);
        test::check_is_text(text, columns);
        REQUIRE((has_utf8 || std::ranges::all_of(text, isascii)));
      }
    }
  }
}

TEST_CASE("top puts the straggler first, and scrolls to the last rank") {
  TopState state{.session = "demo", .status = status_with_straggler(200, 137)};
  const std::string text = text_of(draw_top(state, {}).frame);
  CAPTURE(text);
  CHECK(contains(text, "wait\n> 137  host-17"));
  CHECK(contains(text, "DDDDDDDDDDDDDDDDDDDD"));
  CHECK(contains(text, "10 steps/s"));
  state.scroll = 5000;
  CHECK(contains(text_of(draw_top(state, {}).frame), "\n  199  host-24"));

  state.silent_seconds = 9;
  const std::string stale = text_of(draw_top(state, {}).frame);
  CHECK(contains(stale, "No answer for 9 s."));
  CHECK_FALSE(contains(stale, "steps/s"));
}

TEST_CASE("top leads with where the time went, unless the job hangs") {
  TopState state{.session = "demo", .status = status_with_straggler(4, 2)};
  control::LiveMetrics& metrics = *state.status->metrics;
  const std::string text = text_of(draw_top(state, {}).frame);
  CAPTURE(text);
  CHECK(contains(text, "\n\n12 steps in 1.2 s so far: 45% compute, "));
  CHECK(text.find("45% compute") < text.find("Rank 2"));
  CHECK_FALSE(contains(text, "eval"));

  for (const model::Phase phase : {model::eval, model::generate, model::checkpoint, model::compile})
    metrics.ranks[1].phases[phase] = 0.02;
  const std::string busy = text_of(draw_top(state, {}).frame);
  CHECK(contains(busy, "o opt e eval g gen S ckpt c compile = other . wait\n"));
  CHECK(contains(busy, "eegg"));

  metrics.findings.insert(metrics.findings.begin(),
                          {.kind = model::FindingKind::hang, .message = "The job hangs."});
  CHECK_FALSE(contains(text_of(draw_top(state, {}).frame), "compute"));
}

TEST_CASE("top shows each rank's present line, and keeps its file and number longest") {
  control::Status sent = status_with_straggler(4, 2);
  sent.ranks[2].present_line = {"/job/dataset.py", 88, "collate"};
  sent.ranks[0].present_line = {"/env/site-packages/torch/autograd/graph.py", 825, "_engine_run"};
  TopState state{.session = "demo", .status = control::decode_status(control::to_json(sent))};
  const auto text_at = [&](std::size_t columns) {
    return text_of(draw_top(state, {columns, 24}).frame);
  };
  CHECK(contains(text_at(140), "  torch/autograd/graph.py:825 in _engine_run\n"));
  CHECK(contains(text_at(80), ".  graph.py:825 in _engine_run\n"));
  CHECK(contains(text_at(80), ".  dataset.py:88 in collate\n"));
  CHECK_FALSE(contains(text_at(40), "dataset.py"));
  CHECK(contains(text_at(40), "l lines"));

  state.page = TopPage::lines;
  CHECK(contains(text_at(40), "ms  dataset.py:88 in collate\n"));
  CHECK(contains(text_at(40), "ms  graph.py:825 in _engin...\n"));
  CHECK(contains(text_at(18), "  datas...:88\n"));

  state.page = TopPage::ranks;
  state.status->metrics->ranks[2] = {.since_last_step = 12, .stalled = true};
  CHECK(contains(text_at(80), "no step for 12 s              dataset.py:88 in collate\n"));
  state.silent_seconds = 9;
  CHECK_FALSE(contains(text_at(80), "dataset.py"));
}

TEST_CASE("only what has changed is sent to the terminal") {
  const Frame before{{{"step "}, {"9"}, {" of many"}}, {{"a long line"}}};
  CHECK(redraw(before, before, {}).empty());
  CHECK(redraw(before, {{{"step "}, {"8"}, {" of many"}}, {{"short"}}}, {}) ==
        "\x1b[1;6H8\x1b[2;1Hshort\x1b[K");
}

TEST_CASE("no part of an unknown key's escape sequence is taken for a key") {
  CHECK(parse_keys("j\x1b[6~\x1bOA\x1b[1;5c\x1bOQ\x1b") ==
        std::vector<std::string>{"j", "page down", "up", "escape"});
  CHECK(parse_keys("\x1b[").empty());
}

}  // namespace trainprof::commands
