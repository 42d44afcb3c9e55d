#include "heatsink/twemproxy/pool_file.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/config/conf_file.h"

namespace heatsink::twemproxy {
namespace {

constexpr size_t kTabWidth = 8;

// YAML forbids tabs in an indent, and yaml-cpp misreads them there without a word, so they become
// spaces. yaml-cpp also reads only the first document, which would hide the pools of a second.
std::string tidy(const std::string& path, std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    throw Error(path + ": holds a NUL byte, as UTF-16 does; save it as UTF-8");
  std::string tidied;
  bool has_content = false;
  for (size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    const bool starts_document = line == "---" || line.starts_with("--- ");
    if (starts_document && has_content) {
      throw Error(concat({path, ":", std::to_string(number),
                          ": a second YAML document starts here, and twemproxy takes only one"}));
    }
    size_t indent = 0;
    for (; line.starts_with(' ') || line.starts_with('\t'); line.remove_prefix(1))
      indent += line.front() == ' ' ? 1 : kTabWidth - indent % kTabWidth;
    has_content |= !starts_document && !line.empty() && line.front() != '#' && line.front() != '%';
    tidied.append(indent, ' ').append(line) += '\n';
  }
  return tidied;
}

std::string place_of(const std::string& path, const YAML::Mark& mark) {
  return path + ":" + std::to_string(std::max(mark.line, 0) + 1);
}

Entry read_entry(const std::string& key, const YAML::Node& value, const std::string& place) {
  Entry entry{key, value.Scalar(), place};
  if (!value.IsScalar())
    entry.refuse(R"(expected one value; put it in quotes if it is like "{}" or "null")");
  return entry;
}

Pool read_settings(const std::string& path, const YAML::Node& name, const YAML::Node& settings) {
  Pool pool{name.Scalar(), place_of(path, name.Mark())};
  std::set<std::string> seen;
  for (const auto& pair : settings) {
    const Entry entry{pair.first.Scalar(), "", place_of(path, pair.first.Mark())};
    if (!seen.insert(entry.key).second) entry.refuse("is given twice");
    if (entry.key != "servers") {
      pool.settings.push_back(read_entry(entry.key, pair.second, entry.place));
      continue;
    }
    if (!pair.second.IsSequence()) entry.refuse(R"(expected a list of "- host:port:weight" lines)");
    for (const YAML::Node& server : pair.second)
      pool.servers.push_back(read_entry(entry.key, server, place_of(path, server.Mark())));
  }
  return pool;
}

Pool choose_pool(const std::string& path, const YAML::Node& root,
                 const std::optional<std::string>& name) {
  if (!root.IsMap() || root.size() == 0)
    throw Error(path + ": has no pools; expected a pool's name and a colon, then its settings");
  std::set<std::string> seen;
  std::string listed;
  for (const auto& pair : root) {
    const Entry pool{pair.first.Scalar(), "", place_of(path, pair.first.Mark())};
    if (!seen.insert(pool.key).second) pool.refuse("two pools have this name");
    if (!pair.second.IsMap()) pool.refuse("expected a pool, with its settings indented below it");
    const bool is_memcached = pair.second["redis"].as<std::string>("false") == "false";
    listed += concat(
        {listed.empty() ? "" : ", ", printable(pool.key), is_memcached ? " (memcached)" : ""});
  }
  for (const auto& pair : root) {
    if (name ? pair.first.Scalar() == *name : root.size() == 1)
      return read_settings(path, pair.first, pair.second);
  }
  if (name) throw Error(concat({path, " has no pool \"", printable(*name), "\", only: ", listed}));
  throw Error(concat({path, " has several pools; choose one with --pool: ", listed}));
}

}  // namespace

void Entry::refuse(std::string_view problem) const {
  throw Error(concat({place, ": ", printable(key, 64), ": ", problem}));
}

const Entry* Pool::find(std::string_view key) const {
  const auto found = std::ranges::find(settings, key, &Entry::key);
  return found == settings.end() ? nullptr : &*found;
}

Pool read_pool(const std::string& path, const std::optional<std::string>& name) {
  try {
    return choose_pool(path, YAML::Load(tidy(path, config::read_text_file(path))), name);
  } catch (const YAML::Exception& error) {
    throw Error(concat({place_of(path, error.mark), ": not valid YAML: ", printable(error.msg)}));
  }
}

}  // namespace heatsink::twemproxy
