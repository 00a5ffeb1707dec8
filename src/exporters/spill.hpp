// Lists that may be longer than memory. They touch the disk only when they outgrow their share.
#pragma once

#include <algorithm>
#include <filesystem>
#include <queue>
#include <span>
#include <vector>

#include "base/fd.hpp"

namespace trainprof::exporters {

struct Scratch {
  std::filesystem::path folder = ".";
  std::size_t memory_bytes = 32 << 20;  // for each list
};

// A file without a name, made when it is first needed. Throws Error.
class ScratchFile {
 public:
  explicit ScratchFile(std::filesystem::path folder) : folder_(std::move(folder)) {}
  void append(std::span<const std::byte> bytes);
  void read(std::span<std::byte> into, std::uint64_t offset) const;

 private:
  std::filesystem::path folder_;
  base::Fd file_;
};

template <typename T>
requires std::is_trivially_copyable_v<T>
class SpillList {
 public:
  explicit SpillList(const Scratch& scratch)
      : file_(scratch.folder),
        capacity_(std::max<std::size_t>(1, scratch.memory_bytes / sizeof(T))) {}

  void push_back(const T& item) {
    if (is_full()) spill();
    tail_.reserve(capacity_);  // doubling would need half as much again
    tail_.push_back(item);
  }
  T operator[](std::size_t index) const {
    if (index >= spilled_) return tail_[index - spilled_];
    T item;
    read({&item, 1}, index);
    return item;
  }
  std::size_t size() const { return spilled_ + tail_.size(); }

 protected:
  bool is_full() const { return tail_.size() == capacity_; }
  void spill() {
    file_.append(std::as_bytes(std::span(tail_)));
    spilled_ += tail_.size();
    tail_.clear();
  }
  void read(std::span<T> into, std::size_t index) const {
    file_.read(std::as_writable_bytes(into), index * sizeof(T));
  }

  ScratchFile file_;
  std::size_t capacity_;
  std::size_t spilled_ = 0;
  std::vector<T> tail_;
};

// A merge sort: every full memory becomes a sorted run on disk.
template <typename T, typename Less>
class Sorter : private SpillList<T> {
 public:
  using SpillList<T>::SpillList;

  void add(const T& item) {
    if (this->is_full()) std::sort(this->tail_.begin(), this->tail_.end(), Less{});
    this->push_back(item);
  }

  // Gives up the items in order. Call it once.
  template <typename Visit>
  void drain(Visit visit) {
    std::sort(this->tail_.begin(), this->tail_.end(), Less{});
    if (this->spilled_ == 0) {
      for (const T& item : std::exchange(this->tail_, {})) visit(item);
      return;
    }
    this->spill();
    this->tail_ = std::vector<T>();
    merge(visit);
  }

 private:
  struct Run {
    std::size_t unread;
    std::size_t end;
    std::vector<T> items;
    std::size_t next = 0;
  };

  bool refill(Run& run, std::size_t count) const {
    run.items.resize(std::min(count, run.end - run.unread));
    this->read(run.items, run.unread);
    run.unread += run.items.size();
    run.next = 0;
    return !run.items.empty();
  }

  template <typename Visit>
  void merge(Visit visit) {
    std::vector<Run> runs;
    for (std::size_t first = 0; first < this->spilled_; first += this->capacity_) {
      runs.push_back({first, std::min(first + this->capacity_, this->spilled_)});
    }
    const std::size_t share = std::max<std::size_t>(1, this->capacity_ / runs.size());
    const auto is_later = [](const Run* one, const Run* other) {
      return Less{}(other->items[other->next], one->items[one->next]);
    };
    std::priority_queue<Run*, std::vector<Run*>, decltype(is_later)> heads;
    for (Run& run : runs) {
      if (refill(run, share)) heads.push(&run);
    }
    while (!heads.empty()) {
      Run& run = *heads.top();
      heads.pop();
      visit(run.items[run.next]);
      if (++run.next < run.items.size() || refill(run, share)) heads.push(&run);
    }
  }
};

}  // namespace trainprof::exporters
