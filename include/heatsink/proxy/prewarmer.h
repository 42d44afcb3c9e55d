#pragma once

#include "heatsink/proxy/context.h"
#include "heatsink/resp/owned_request.h"

namespace heatsink::proxy {

// Keeps the commands listed under `prewarm` cached, in both protocols, though no client asks.
class Prewarmer {
 public:
  explicit Prewarmer(Context& context);

  // Takes up the settings in force.
  void configure();

 private:
  void warm_all();
  void warm(const command::Spec& spec, const resp::Request& request);

  Context& context_;
  std::vector<resp::OwnedRequest> requests_;
  net::Event timer_;
  Time next_question_;
};

}  // namespace heatsink::proxy
