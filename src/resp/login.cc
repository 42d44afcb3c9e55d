#include "heatsink/resp/login.h"

#include <map>

namespace heatsink::resp {
namespace {

// By user and password. Never destroyed, since a lane with static storage may outlast it.
auto& all_logins() {
  static auto& all = *new std::map<std::pair<std::string, std::string>, std::weak_ptr<const Login>>;
  return all;
}

}  // namespace

std::shared_ptr<const Login> Login::of(std::string_view user, std::string_view password) {
  static uint64_t last_number = 0;
  std::weak_ptr<const Login>& known = all_logins()[{std::string(user), std::string(password)}];
  if (std::shared_ptr<const Login> login = known.lock()) return login;
  std::shared_ptr<const Login> login(
      new Login{std::string(user), std::string(password), ++last_number}, [](const Login* unused) {
        all_logins().erase({unused->user, unused->password});
        delete unused;
      });
  known = login;
  return login;
}

bool Login::is_known(std::string_view user) {
  const auto first = all_logins().lower_bound({std::string(user), ""});
  return first != all_logins().end() && first->first.first == user;
}

std::shared_ptr<const Login> Login::sibling() const {
  std::shared_ptr<const Login> newest;
  for (auto at = all_logins().upper_bound({user, ""});
       at != all_logins().end() && at->first.first == user; ++at) {
    std::shared_ptr<const Login> other = at->second.lock();
    if (other.get() != this && (!newest || other->number > newest->number))
      newest = std::move(other);
  }
  return newest;
}

}  // namespace heatsink::resp
