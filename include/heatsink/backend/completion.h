#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <utility>

#include "heatsink/base/fifo.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/time.h"
#include "heatsink/resp/reply.h"

namespace heatsink::backend {

// What is to be done with one reply. It is answered exactly once: answering uses it up, and one
// that is destroyed unanswered gets an error. It may be answered during the call that it is passed
// to.
class [[nodiscard]] Completion {
 public:
  // The pooled object behind a completion. Only the most frequent completions need to derive from
  // this.
  class Target : public Pooled {
   public:
    // Called once. The target then disposes of itself.
    virtual void complete(const resp::Reply& reply) = 0;

    // Links this target into the queue that it is in.
    Target* next = nullptr;
    Time sent_at;
    uint32_t replies_to_skip = 0;
    uint32_t starts_at = 0;  // In its connection's Journal, if that has one.

   protected:
    ~Target() = default;
  };

  explicit Completion(Target& target) : target_(&target) {}
  template <std::invocable<const resp::Reply&> Callback>
  Completion(Callback callback) : target_(new Calling<Callback>(std::move(callback))) {}
  Completion(Completion&& other) noexcept : target_(std::exchange(other.target_, nullptr)) {}
  Completion& operator=(Completion&&) = delete;
  ~Completion() {
    if (target_ != nullptr) [[unlikely]]
      abandon(*target_);
  }

  void answer(const resp::Reply& reply) && { std::exchange(target_, nullptr)->complete(reply); }

 private:
  friend class CompletionQueue;

  template <typename Callback>
  struct Calling final : Target {
    explicit Calling(Callback function) : callback(std::move(function)) {}
    void complete(const resp::Reply& reply) override {
      const std::unique_ptr<Calling> self(this);
      callback(reply);
    }
    Callback callback;
  };

  [[gnu::noinline]] static void abandon(Target& target) {
    target.complete(resp::Reply::failure("-ERR heatsink gave this request up\r\n"));
  }

  Target* target_;
};

inline Completion ignore_reply() {
  return [](const resp::Reply& /*reply*/) {};
}

// Completions, first in and first out. It owns them.
class CompletionQueue {
 public:
  CompletionQueue() = default;
  CompletionQueue(CompletionQueue&&) = default;
  CompletionQueue& operator=(CompletionQueue&&) = delete;
  ~CompletionQueue() {
    while (!empty()) static_cast<void>(pop());
  }

  bool empty() const { return targets_.empty(); }
  Completion::Target& front() const { return targets_.front(); }

  Completion::Target& push(Completion completion) {
    Completion::Target& target = *std::exchange(completion.target_, nullptr);
    targets_.push(target);
    return target;
  }
  Completion pop() { return Completion(targets_.pop()); }

  // Answers every completion in the queue. Any that is pushed meanwhile stays in the queue.
  void answer_all(const resp::Reply& reply) {
    for (CompletionQueue all = std::move(*this); !all.empty();) all.pop().answer(reply);
  }

 private:
  Fifo<Completion::Target, &Completion::Target::next> targets_;
};

}  // namespace heatsink::backend
