#include "heatsink/resp/tree.h"

#include <hiredis/hiredis.h>

namespace heatsink::resp {

bool Node::is(int type) const { return reply_ != nullptr && reply_->type == type; }
size_t Node::size() const { return is(REDIS_REPLY_ARRAY) ? reply_->elements : 0; }
Node Node::at(size_t i) const { return Node(i < size() ? reply_->element[i] : nullptr); }
int64_t Node::integer() const { return is(REDIS_REPLY_INTEGER) ? reply_->integer : 0; }

std::string_view Node::text() const {
  if (!is(REDIS_REPLY_STRING) && !is(REDIS_REPLY_STATUS)) return "";
  return {reply_->str, reply_->len};
}

Node Node::field(std::string_view name) const {
  for (size_t i = 0; i < size(); i += 2) {
    if (at(i).text() == name) return at(i + 1);
  }
  return Node(nullptr);
}

bool Node::lists(std::string_view word) const {
  for (size_t i = 0; i < size(); ++i) {
    if (at(i).text() == word) return true;
  }
  return false;
}

Tree::Tree(std::string_view reply) : root_(nullptr, freeReplyObject) {
  const std::unique_ptr<redisReader, void (*)(redisReader*)> reader(redisReaderCreate(),
                                                                    redisReaderFree);
  void* parsed = nullptr;
  redisReaderFeed(reader.get(), reply.data(), reply.size());
  redisReaderGetReply(reader.get(), &parsed);
  root_.reset(static_cast<redisReply*>(parsed));
}

}  // namespace heatsink::resp
