#include "probe/gate.hpp"

#include "probe/events.hpp"
#include "probe/gpu_port.hpp"
#include "probe/keep_errno.hpp"
#include "wire/board_reader.hpp"

namespace trainprof::probe {

constinit std::atomic<wire::Word> gate = 0;

namespace {

using wire::Backend;
using wire::StepNumber;
using wire::WindowId;
using wire::Word;

constinit wire::BoardReader board_reader;
constinit std::atomic<StepNumber> step = 1;  // or the batch
constinit std::atomic<bool> counts_batches = false;
constinit std::atomic<StepNumber> touched_step = 0;

WindowId if_chosen(WindowId id, Backend backend) {
  const wire::Window& window = connection.board->windows[id];
  const Word excluded =
      is_connected() ? connection.region.header().excluded.load(std::memory_order_relaxed) : 0;
  const bool is_chosen = (excluded >> window.selection % wire::max_selections & 1) == 0;
  return is_chosen && window.backend == backend ? id : 0;
}

// nsys takes a moment to start, and would miss the window's first events.
void wait_if_held(WindowId id) {
  wire::Window& window = connection.board->windows[id];
  if (id == 0 || window.is_held == 0) return;
  window.is_wanted = 1;
  wait_for_agent([&] { return window.is_held == 0 || window.is_cut != 0; });
  window.is_held = 0;
}

void publish_triggers() {
  wire::Header& header = connection.region.header();
  header.triggers_ended = board_reader.triggers_ended();
  header.is_in_trigger = board_reader.is_in_trigger() ? 1 : 0;
}

void choose_windows_for(StepNumber batch) {
  const KeepErrno keep;
  step = batch;
  gate.store(Word{batch & 0xFFFF} << 16);
  connection.board->advance({0, batch});
  enter_step_on_gpu(batch);
}

}  // namespace

WindowId refresh_gate() {
  const KeepErrno keep;
  wire::Board& board = *connection.board;
  Word before = gate.load();
  const StepNumber now = step.load();
  if (touched_step.exchange(now) != now) board.advance({now + 1, now});
  const Word revision = board.revision.load();
  const WindowId window = board_reader.window_at(board, now);
  wait_if_held(window);
  const WindowId capture = if_chosen(window, Backend::native);
  // This fails if another thread has ended the step meanwhile.
  gate.compare_exchange_strong(before, revision << 32 | Word{now & 0xFFFF} << 16 | capture);
  follow_on_gpu();
  return capture;
}

WindowId peek_capture() {
  if (connection.link.load() == Link::off) return 0;
  return if_chosen(board_reader.window_at(*connection.board, step.load()), Backend::native);
}

WindowId peek_kernel_capture() {
  const WindowId capture = peek_capture();
  if (capture == 0) return 0;
  return step.load() <= connection.board->windows[capture].last_kernel_step ? capture : 0;
}

StepNumber current_step() { return counts_batches.load() ? 1 : step.load(); }

void enter_step(std::uint64_t number, bool is_touched_soon) {
  const auto next = static_cast<StepNumber>(std::min<std::uint64_t>(number, wire::open_end - 1));
  drop_batches();
  if (step.exchange(next) == next) return;
  const KeepErrno keep;
  gate.store(Word{next & 0xFFFF} << 16);
  wire::Board& board = *connection.board;
  connection.region.header().step = next;
  if (board.has_steps == 0) board.has_steps = 1;
  // Kernels are recorded without asking the gate, so the step is marked as touched in advance.
  board.advance({has_gpu_tracer() && !is_touched_soon ? next + 1 : 0, next});
  if (board.backend == Backend::nsys) wait_if_held(board_reader.window_at(board, next));
  enter_step_on_gpu(next);
}

void enter_batch(std::uint64_t number) {
  wire::Board& board = *connection.board;
  const wire::Window& last = board.windows[board.count()];
  if (last.opener != wire::Opener::steps || last.backend != Backend::native ||
      number > last.last_step + std::uint64_t{1} || current_step() != 1)
    return;
  counts_batches = true;
  choose_windows_for(static_cast<StepNumber>(number));
}

void drop_batches() {
  if (!counts_batches.load(std::memory_order_relaxed)) return;
  if (step >= connection.board->windows[1].first_step)
    record_note(
        "The windows of --steps also hold the batches with their numbers that came before "
        "step 1 ended.");
  board_reader.rewind();
  choose_windows_for(1);
  counts_batches = false;
}

void settle_batches() {
  if (counts_batches) connection.region.header().step = step.load();
}

void begin_trigger(Trigger trigger) {
  const KeepErrno keep;
  board_reader.begin(*connection.board, step.load(), trigger == Trigger::range);
  publish_triggers();
  wait_if_held(board_reader.window_at(*connection.board, step.load()));
  follow_on_gpu();
}

WindowId end_trigger(Trigger trigger) {
  const KeepErrno keep;
  const StepNumber now = step.load();
  const WindowId window = board_reader.end(*connection.board, touched_step == now ? now : now - 1,
                                           trigger == Trigger::range);
  publish_triggers();
  follow_on_gpu();
  return if_chosen(window, Backend::native);
}

WindowId torch_capture() {
  wire::Board& board = *connection.board;
  wire::Header& header = connection.region.header();
  if (board.has_steps == 0) board.has_steps = 1;
  board.advance({0, step.load()});
  const WindowId window = board_reader.window_at(board, step.load());
  if (window == 0 || board.windows[window].backend != Backend::torch) return 0;
  // Only the agent knows whether this rank is chosen.
  wait_for_agent([&] { return header.identified_as == header.named_rank + 1; });
  const WindowId capture = if_chosen(window, Backend::torch);
  if (capture != 0) header.torch_capture = capture;
  return capture;
}

void reset_gate() {
  gate = 0;
  step = 1;
  counts_batches = false;
  touched_step = 0;
  board_reader.reset();
}

}  // namespace trainprof::probe
