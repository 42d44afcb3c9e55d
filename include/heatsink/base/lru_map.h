#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <unordered_map>

namespace heatsink {

// Values by 64-bit id, in the order of their last use. Its owner bounds it, with drop_oldest().
template <typename Value>
class LruMap {
 public:
  size_t size() const { return by_id_.size(); }
  // Returns null if the id is unknown. Both find() and put() count as a use.
  Value* find(uint64_t id) {
    const auto found = by_id_.find(id);
    if (found == by_id_.end()) return nullptr;
    order_.splice(order_.end(), order_, found->second);
    return &found->second->second;
  }
  Value& put(uint64_t id, Value value) {
    erase(id);
    return (by_id_[id] = order_.emplace(order_.end(), id, std::move(value)))->second;
  }
  void erase(uint64_t id) {
    if (const auto node = by_id_.extract(id)) order_.erase(node.mapped());
  }
  const Value& oldest() const { return order_.front().second; }
  void drop_oldest() { erase(order_.front().first); }

 private:
  using Order = std::list<std::pair<uint64_t, Value>>;
  Order order_;
  std::unordered_map<uint64_t, typename Order::iterator> by_id_;
};

}  // namespace heatsink
