#include "heatsink/config/secrets.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/config/conf_file.h"

namespace heatsink::config {
namespace {

struct Secret {
  const char* name;
  std::string Config::*value;
  std::string Config::*file;
};

constexpr std::array<Secret, 4> kSecrets{
    {{"http_password", &Config::http_password, &Config::http_password_file},
     {"backend_password", &Config::backend_password, &Config::backend_password_file},
     {"sentinel_password", &Config::sentinel_password, &Config::sentinel_password_file},
     {"fleet_password", &Config::fleet_password, &Config::fleet_password_file}}};

// The passwords in a file, one for each line that isn't empty. Throws Mistake.
Words passwords_in(const std::string& path, const std::string& name, bool is_given_too) {
  const std::string key = name + "_file";
  if (is_given_too) throw Mistake{key, "give this or " + name + ", not both"};
  std::string text;
  try {
    text = read_text_file(path);
  } catch (const Error& error) {
    throw Mistake{key, error.what()};
  }
  std::ranges::replace(text, '\r', '\n');
  Words passwords;
  for (std::string_view rest = text; !rest.empty();) {
    if (const std::string_view line = take_until(rest, "\n"); !line.empty())
      passwords.emplace_back(line);
  }
  // An empty file may be halfway through being written, and must not be taken to mean no password.
  if (passwords.empty()) throw Mistake{key, path + " holds no password"};
  return passwords;
}

bool looks_like_a_variable(std::string_view value) {
  return value.starts_with("${") && value.ends_with('}');
}

}  // namespace

std::optional<Mistake> read_password_files(Config& config) {
  try {
    if (!config.password_file.empty())
      config.passwords = passwords_in(config.password_file, "password", !config.passwords.empty());
    for (const auto& [name, value, file] : kSecrets) {
      if ((config.*file).empty()) continue;
      const Words lines = passwords_in(config.*file, name, !(config.*value).empty());
      if (lines.size() > 1)
        return Mistake{concat({name, "_file"}), config.*file + " has more than one line"};
      config.*value = lines.front();
    }
    return std::nullopt;
  } catch (const Mistake& mistake) {
    return mistake;
  }
}

std::vector<std::string> secret_warnings(const Config& config) {
  std::vector<std::string> warnings;
  const auto warn = [&](std::string_view name) {
    warnings.push_back(concat({name,
                               " looks like ${NAME}, but heatsink expands no variables, so that "
                               "very text is the password; to keep it out of the conf file, use ",
                               name, "_file"}));
  };
  if (std::ranges::any_of(config.passwords, looks_like_a_variable)) warn("password");
  for (const Secret& secret : kSecrets) {
    if (looks_like_a_variable(config.*secret.value)) warn(secret.name);
  }
  return warnings;
}

}  // namespace heatsink::config
