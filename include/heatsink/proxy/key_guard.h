#pragma once

#include <bitset>

#include "heatsink/command/call.h"
#include "heatsink/hot/access.h"

namespace heatsink::proxy {

class Client;

// While a slot migrates, a node may turn away a request that names several of its keys, and run the
// next. So in a cluster a client's request waits if it shares a key with such a one that is out.
class KeyGuard : public Pooled {
 public:
  // Whether the call must wait for the client's earlier requests.
  static bool holds_back(Client& client, const command::Call& call);
  // The call is on its way.
  static void note_sent(Client& client, const command::Call& call);

 private:
  static constexpr size_t kBits = 4000;
  static size_t bit_of(std::string_view key);

  std::bitset<kBits> keys_;
  hot::Ticket last_ = 0;
};

}  // namespace heatsink::proxy
