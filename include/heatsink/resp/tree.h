#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

struct redisReply;

namespace heatsink::resp {

// A place in a Tree. One that doesn't exist, or is of another type, reads as empty or zero.
class Node {
 public:
  explicit Node(const redisReply* reply) : reply_(reply) {}

  size_t size() const;
  Node at(size_t i) const;
  // In a flat list of names and values.
  Node field(std::string_view name) const;
  bool lists(std::string_view word) const;
  std::string_view text() const;
  int64_t integer() const;

 private:
  bool is(int type) const;

  const redisReply* reply_;
};

// A RESP2 reply to a question of our own, taken apart. It is too slow for clients' replies.
class Tree {
 public:
  explicit Tree(std::string_view reply);
  Node root() const { return Node(root_.get()); }

 private:
  std::unique_ptr<redisReply, void (*)(void*)> root_;
};

}  // namespace heatsink::resp
