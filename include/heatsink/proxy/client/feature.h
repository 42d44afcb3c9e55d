#pragma once

#include <memory>
#include <string_view>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/base/pool.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// Something that a client's command has set up for those that follow: a transaction, a watch, a
// subscription and so on. It owns its state and its loans, and hears of what may concern them. A
// client has at most one of each class, and RESET ends them all.
class Feature : public Pooled {
 public:
  enum Trait : uint8_t {
    kSeesEveryCommand = 1,   // No command may skip the dispatcher.
    kKeepsPrivateLinks = 2,  // All of the client's commands take its private connections.
    kBlocks = 4,             // The client's one request in flight may take any time.
    kListens = 8,            // The client waits for messages, so it is never idle.
    kTracksKeys = 16,        // Redis tells the client of changes to the keys that it reads.
  };

  explicit Feature(uint8_t traits) : traits_(traits) {}
  Feature(const Feature&) = delete;
  Feature& operator=(const Feature&) = delete;
  virtual ~Feature() = default;

  // Asked after each command that the feature sees, and when the last reply that held the client is
  // in.
  virtual bool is_over() const { return false; }
  virtual size_t bytes_held() const { return 0; }

  // No feature may be started or ended during any of these.
  virtual void after_command() {}
  virtual void on_client_leaving() {}
  // The client's lane is another user's now.
  virtual void on_login() {}
  virtual void on_servers_changed(routing::Topology::Change /*change*/) {}
  virtual void on_keys_moved() {}
  // These four are about the client's private connections.
  virtual void before_request(backend::Connection& /*link*/) {}
  virtual void on_push(std::string_view /*message*/) {}
  virtual void on_redirect() {}
  virtual void on_link_lost(bool /*had_requests*/) {}

 private:
  friend class Features;

  uint8_t traits_;
  const void* kind_ = nullptr;
};

// The features that one client has.
class Features {
 public:
  bool any(uint8_t traits) const { return (traits_ & traits) != 0; }

  template <typename Kind>
  Kind* find() const {
    for (const auto& feature : all_) {
      if (feature->kind_ == &kind_mark<Kind>) return static_cast<Kind*>(feature.get());
    }
    return nullptr;
  }
  // Makes the feature from the arguments, unless the client has one of this class.
  template <typename Kind, typename... Args>
  Kind& start(Args&&... args) {
    if (Kind* known = find<Kind>()) return *known;
    Feature& feature = *all_.emplace_back(std::make_unique<Kind>(std::forward<Args>(args)...));
    feature.kind_ = &kind_mark<Kind>;
    traits_ |= feature.traits_;
    return static_cast<Kind&>(feature);
  }
  // Removes the feature and returns it, or returns null if the client has none.
  template <typename Kind>
  std::unique_ptr<Kind> take() {
    std::unique_ptr<Kind> taken;
    for (auto& feature : all_) {
      if (feature->kind_ == &kind_mark<Kind>) taken.reset(static_cast<Kind*>(feature.release()));
    }
    remove_if([](const auto& feature) { return !feature; });
    return taken;
  }
  void end_those_over() {
    remove_if([](const auto& feature) { return feature->is_over(); });
  }

  template <typename... Params, typename... Args>
  void tell(void (Feature::*event)(Params...), Args&&... args) const {
    for (const auto& feature : all_) ((*feature).*event)(args...);
  }
  size_t bytes_held() const {
    size_t bytes = 0;
    for (const auto& feature : all_) bytes += feature->bytes_held();
    return bytes;
  }

 private:
  // This variable's address stands for the class, and is quicker to compare than a typeid.
  template <typename Kind>
  static inline char kind_mark = 0;

  template <typename Test>
  void remove_if(Test test) {
    std::erase_if(all_, test);
    traits_ = 0;
    for (const auto& feature : all_) traits_ |= feature->traits_;
  }

  PoolVector<std::unique_ptr<Feature>> all_;
  uint8_t traits_ = 0;
};

}  // namespace heatsink::proxy
