#pragma once

#include <memory>
#include <string>
#include <utility>

#include "heatsink/base/hash.h"
#include "heatsink/report/party_row.h"

namespace heatsink::hot {

// Whom a request is put down to: a user and a client's name, or a user and a host if the client has
// no name. So a pool of connections counts as one.
struct Sender {
  Sender() = default;
  explicit Sender(report::Party who)
      : party(std::make_shared<const report::Party>(std::move(who))),
        name(party, &party->sender_name()),
        name_id(hash_bytes(*name, 0)),
        id(hash_bytes(party->user, name_id)) {}

  std::shared_ptr<const report::Party> party;
  std::shared_ptr<const std::string> name;
  uint64_t name_id = 0;  // Like `id` without the user, since /hotkeys doesn't tell users apart.
  uint64_t id = 0;
};

}  // namespace heatsink::hot
