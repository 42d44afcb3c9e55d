#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "heatsink/backend/completion.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/shared_bytes.h"

namespace heatsink::routing {

// Which failed replies can be left out without failing the whole. If all are left out, the whole
// fails.
enum class Tolerate : uint8_t { kNothing, kShardsDown, kErrors };

using Replies = std::span<const std::string_view>;

// Collects the replies to several requests and gives its completion one: the first error that isn't
// tolerated, or else what `merge` makes of the rest. That happens once every part has been answered
// and the Gather itself has gone out of scope.
class Gather {
 public:
  // `merge` takes Replies. It returns SharedBytes, which are empty if the replies are misshapen.
  template <typename Merge>
  Gather(backend::Completion done, Merge merge, Tolerate tolerate = Tolerate::kNothing)
      : parts_(make_pooled<Merging<Merge>>(std::move(done), std::move(merge), tolerate)) {}

  // The replies are merged in the order in which their parts were made.
  backend::Completion part();

 private:
  struct Part {
    SharedBytes reply;
    bool unanswered = false;
  };
  struct Parts {
    // Returns the replies to merge, unless it has answered with an error.
    std::optional<PoolVector<std::string_view>> check();
    void answer(const SharedBytes& merged);

    backend::Completion done;
    Tolerate tolerate;
    PoolVector<Part> all = {};
  };
  template <typename Merge>
  struct Merging final : Parts {
    Merging(backend::Completion whole, Merge function, Tolerate tolerated)
        : Parts{std::move(whole), tolerated}, merge(std::move(function)) {}
    Merging(const Merging&) = delete;
    Merging& operator=(const Merging&) = delete;
    ~Merging() {
      if (const auto replies = check()) answer(replies->empty() ? SharedBytes() : merge(*replies));
    }
    Merge merge;
  };

  std::shared_ptr<Parts> parts_;
};

}  // namespace heatsink::routing
