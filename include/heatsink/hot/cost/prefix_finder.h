#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace heatsink::hot {

// Finds the start of a key that says what kind of key it is, such as "user:" in "user:42:cart".
//
// That is up to three words, each with its separator, and never the key's last part. It ends before
// the first id. A part with digits is an id, and so is a word in a place where many different words
// have been seen, as in "user:alice:cart".
class PrefixFinder {
 public:
  // The key's prefix, or empty if it has none.
  std::string_view prefix_of(std::string_view key);

 private:
  // The words that have followed one prefix, each as one bit.
  struct Followers {
    uint64_t prefix = 0;
    uint64_t words = 0;
  };

  bool is_one_of_many(std::string_view prefix, std::string_view word);

  std::vector<Followers> followers_{1024};
};

}  // namespace heatsink::hot
