#include "sampler/stack_reader.hpp"

#include <algorithm>

namespace trainprof::sampler {
namespace {

constexpr std::size_t max_threads = 256;
constexpr std::size_t max_walked_frames = 4000;
constexpr std::size_t outer_frames_kept = 64;
constexpr std::size_t inner_frames_kept = 192;
constexpr std::size_t shortcut_count = 512;
constexpr Address pointer_tags = 3;  // from 3.14
constexpr int max_walks = 16;
constexpr int compared_walks = 5;
constexpr int max_checks = 4;

// Cuts `kept` to the outer frames that `other` has too. Both are outermost first.
void keep_common_frames(std::vector<RawFrame>& kept, const std::vector<RawFrame>& other) {
  auto [end, other_end] = std::ranges::mismatch(kept, other);
  if (end != kept.end() && other_end != other.end() && end->is_call(*other_end)) ++end;
  kept.erase(end, kept.end());
}

}  // namespace

std::vector<PythonThread> StackReader::threads() {
  const PythonLayout& layout = *runtime_.layout;
  thread_list_ = runtime_.thread_list(memory_);
  newest_thread_ = memory_.read(thread_list_, 0);
  std::vector<PythonThread> found;
  for (Address state = newest_thread_; state != 0 && found.size() < 16 * max_threads;) {
    const auto bytes = memory_.read<std::array<char, 192>>(state, 0);
    const Address pthread = load(bytes.data(), layout.thread_id);
    found.push_back({state, pthread,
                     layout.minor >= 11 ? load<pid_t>(bytes.data(), layout.thread_id + 8)
                                        : memory_.read<pid_t>(pthread, pthread_tid)});
    state = load(bytes.data(), thread_next);
  }
  std::ranges::reverse(found);
  found.resize(std::min(found.size(), max_threads));
  return found;
}

bool StackReader::has_new_thread() {
  return thread_list_ == 0 || memory_.read(thread_list_, 0) != newest_thread_;
}

RawFrame StackReader::decode(Address address, const char* bytes) const {
  const PythonLayout& layout = *runtime_.layout;
  return {.address = address,
          .code = load(bytes, layout.frame_code) & ~pointer_tags,
          .globals = load(bytes, layout.frame_globals),
          .instruction = layout.minor < 11 ? load<std::uint32_t>(bytes, layout.frame_instruction)
                                           : load(bytes, layout.frame_instruction),
          .previous = load(bytes, layout.frame_previous)};
}

bool StackReader::walk(const PythonThread& thread, LastStack& last, Walk& found) {
  constexpr int none = PythonLayout::none;
  const PythonLayout& layout = *runtime_.layout;
  // Before 3.11 frames lie all over the heap, and since then one after another.
  thread_local MemorySnapshot snapshot;
  snapshot.take(memory_, layout.minor < 11 ? 512 : 4096, last.blocks);
  found.frames.clear();
  found.pointers.clear();
  const char* id = snapshot.at(thread.state + layout.thread_id, sizeof(Address));
  last.has_ended = id == nullptr || load(id, 0) != thread.pthread;
  if (last.has_ended) return false;

  Address next = thread.state;
  for (const int offset : {layout.thread_frame, layout.cframe_frame}) {
    if (offset == none || next == 0) break;
    const char* pointer = snapshot.at(next + offset, sizeof(Address));
    if (pointer == nullptr) return false;
    next = found.pointers.emplace_back(next + offset, load(pointer, 0)).second;
  }

  if (layout.minor >= 12) shortcuts_.resize(shortcut_count);
  Shortcut* unknown_shortcut = nullptr;
  for (std::size_t walked = 0; next != 0; ++walked) {
    if (walked == max_walked_frames) {
      found.frames.emplace_back();
      return true;
    }
    const char* bytes = snapshot.at(next, layout.frame_bytes);
    if (bytes == nullptr) return false;
    const RawFrame frame = decode(next, bytes);
    const int owner =
        layout.frame_owner == none ? 0 : load<std::uint8_t>(bytes, layout.frame_owner);
    next = frame.previous;
    if (owner >= first_internal_owner) continue;
    if (frame.code == 0) return false;
    // A generator's frame can go on under another caller.
    const bool is_fixed = owner == owned_by_thread && !shortcuts_.empty();
    if (unknown_shortcut != nullptr && is_fixed && found.frames.back().previous != frame.address)
      *unknown_shortcut = {found.frames.back(), frame};
    unknown_shortcut = nullptr;
    found.frames.push_back(frame);
    if (!is_fixed) continue;
    Shortcut& shortcut =
        shortcuts_[((frame.address ^ frame.previous << 7) * 0x9E3779B97F4A7C15 >> 40) %
                   shortcut_count];
    const Address caller = shortcut.caller.address;
    bytes = shortcut.callee.is_call(frame) ? snapshot.at(caller, layout.frame_bytes) : nullptr;
    if (bytes != nullptr && decode(caller, bytes) == shortcut.caller) {
      next = caller;
    } else {
      unknown_shortcut = &shortcut;
    }
  }
  return true;
}

// A frame that has returned keeps its bytes, so a torn stack looks like a whole one. But while the
// innermost call lasts, no outer frame can change.
StackReader::Change StackReader::check(const Walk& found) {
  constexpr std::size_t max_joined_bytes = 768;
  const auto frame_bytes = static_cast<std::size_t>(runtime_.layout->frame_bytes);
  const auto frames = std::span(found.frames).first(std::min<std::size_t>(2, found.frames.size()));
  std::array<Range, 5> ranges;
  std::array<char, 2 * max_joined_bytes> bytes;
  std::size_t count = 0;
  std::size_t size = 0;
  const auto add = [&](Address begin, std::size_t length) {
    ranges.at(count++) = {begin, length};
    return &bytes.at(std::exchange(size, size + length));
  };
  std::array<const char*, 2> pointers_at{};
  std::array<const char*, 2> frames_at{};
  for (std::size_t index = 0; index < found.pointers.size(); ++index)
    pointers_at.at(index) = add(found.pointers[index].first, sizeof(Address));
  // Each range costs a walk of the page tables, and a callee often follows its caller.
  if (frames.size() == 2 && frames[0].address - frames[1].address < max_joined_bytes) {
    const std::size_t distance = frames[0].address - frames[1].address;
    frames_at[1] = add(frames[1].address, distance + frame_bytes);
    frames_at[0] = frames_at[1] + distance;
  } else {
    for (std::size_t index = 0; index < frames.size(); ++index)
      frames_at.at(index) = add(frames[index].address, frame_bytes);
  }
  const char* const pointer_after = add(found.pointers.back().first, sizeof(Address));
  if (memory_.read({ranges.data(), count}, {bytes.data(), size}) < size ||
      load(pointer_after, 0) != found.pointers.back().second)
    return Change::call;
  for (std::size_t index = 0; index < found.pointers.size(); ++index) {
    if (load(pointers_at.at(index), 0) != found.pointers[index].second) return Change::call;
  }
  if (frames.empty()) return Change::none;
  const RawFrame innermost = decode(frames[0].address, frames_at[0]);
  if (!innermost.is_call(frames[0]) ||
      (frames.size() == 2 && decode(frames[1].address, frames_at[1]) != frames[1]))
    return Change::call;
  return innermost == frames[0] ? Change::none : Change::instruction;
}

// A loop can be back at the same place by chance, so a thread that is seen to move is checked more.
bool StackReader::is_steady(const Walk& found, bool has_moved) {
  for (int checks = 0; checks < max_checks; ++checks) {
    const Change change = check(found);
    if (change == Change::call) return false;
    has_moved = has_moved || change == Change::instruction;
    if (!has_moved) break;
  }
  return true;
}

std::optional<model::StackId> StackReader::resolve(std::vector<RawFrame>& frames, LastStack& last,
                                                   std::int64_t now_ns) {
  if (frames.size() > outer_frames_kept + inner_frames_kept)
    frames.insert(
        frames.erase(frames.begin() + outer_frames_kept, frames.end() - inner_frames_kept),
        RawFrame{});
  const auto is_known = [&](const RawFrame& frame, const ResolvedFrame& known) {
    return frame == known.raw && now_ns < known.expiry_ns;
  };
  last.frames.erase(std::ranges::mismatch(frames, last.frames, is_known).in2, last.frames.end());
  model::StackId stack = last.frames.empty() ? model::empty_stack : last.frames.back().stack;
  for (const RawFrame& frame : std::span(frames).subspan(last.frames.size())) {
    const auto resolved = codes_.resolve(stack, frame, now_ns);
    if (!resolved) return std::nullopt;
    stack = last.frames.emplace_back(*resolved).stack;
  }
  return stack;
}

std::optional<model::StackId> StackReader::read(const PythonThread& thread, LastStack& last,
                                                std::int64_t now_ns) {
  thread_local Walk found;
  thread_local std::vector<RawFrame> common;
  constexpr int reads_in_doubt = 8;
  last.doubted_reads = std::max(last.doubted_reads - 1, 0);
  int whole_walks = 0;
  for (int walks = 0; walks < max_walks && !last.has_ended; ++walks) {
    if (walks == 2) last.doubted_reads = reads_in_doubt;
    if (!walk(thread, last, found)) continue;
    const bool is_whole = is_steady(found, walks > 0 || last.doubted_reads > 0);
    std::ranges::reverse(found.frames);
    if (is_whole) return resolve(found.frames, last, now_ns);
    // A frame that is being pushed or popped can lead anywhere, so only walks that end where the
    // last stack began are compared.
    if (found.frames.empty() ||
        (!last.frames.empty() && found.frames[0].address != last.frames[0].raw.address))
      continue;
    whole_walks++ == 0 ? common.swap(found.frames) : keep_common_frames(common, found.frames);
    if (whole_walks == compared_walks)
      return common.empty() ? std::nullopt : resolve(common, last, now_ns);
  }
  return std::nullopt;
}

std::optional<Address> StackReader::gil_holder(Address futex,
                                               std::span<const PythonThread> threads) {
  if (futex - runtime_.state.begin >= runtime_.state.size) return std::nullopt;
  using Words = std::array<Address, gil_bytes / sizeof(Address)>;
  const auto words = memory_.read<Words>((futex & ~Address{7}) - sizeof(Words), 0);
  const auto holder = std::find_if(words.rbegin(), words.rend(), [&](Address word) {
    return std::ranges::count(threads, word, &PythonThread::state) > 0;
  });
  return holder == words.rend() ? 0 : *holder;
}

}  // namespace trainprof::sampler
