#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace heatsink::resp {

// A user of the backends, with a password that one of them has accepted. Logins are interned, so
// equal ones are at one address. All of them belong to the reactor's thread.
struct Login {
  static std::shared_ptr<const Login> of(std::string_view user, std::string_view password);
  // For a client that hasn't logged in.
  static std::shared_ptr<const Login> of_default_user() { return of("default", ""); }

  // Whether some client is logged in under this name.
  static bool is_known(std::string_view user);
  // The same user with another password: the one that came into use last. Null if there is none.
  std::shared_ptr<const Login> sibling() const;

  std::string user;
  std::string password;
  uint64_t number;  // No two logins ever have the same number.
};

}  // namespace heatsink::resp
