#pragma once

#include <utility>

namespace heatsink {

// A first-in, first-out list threaded through its items. It owns none of them.
template <typename T, T* T::*kNext>
class Fifo {
 public:
  Fifo() = default;
  Fifo(Fifo&& other) noexcept : first_(std::exchange(other.first_, nullptr)), last_(other.last_) {}
  Fifo& operator=(Fifo&&) = delete;
  ~Fifo() = default;

  bool empty() const { return first_ == nullptr; }
  T& front() const { return *first_; }
  T& back() const { return *last_; }

  void push(T& item) {
    item.*kNext = nullptr;
    (empty() ? first_ : last_->*kNext) = &item;
    last_ = &item;
  }
  T& pop() { return *std::exchange(first_, first_->*kNext); }
  // Puts all of `other` ahead of what is here.
  void take_ahead(Fifo& other) {
    if (other.empty()) return;
    other.last_->*kNext = first_;
    if (empty()) last_ = other.last_;
    first_ = std::exchange(other.first_, nullptr);
  }
  Fifo take_all() { return std::move(*this); }

 private:
  T* first_ = nullptr;
  T* last_ = nullptr;
};

}  // namespace heatsink
