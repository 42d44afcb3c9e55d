#pragma once

#include <json/value.h>

#include <string>

namespace heatsink::config {

// A conf file, parsed: JSON with comments and trailing commas.
class ConfFile {
 public:
  // Both throw Error, naming the file and the line.
  static ConfFile read(const std::string& path);
  ConfFile(std::string path, std::string text);

  // Always an object.
  const Json::Value& root() const { return root_; }
  // "path:line", for an offset that a value under root() carries.
  std::string place(ptrdiff_t offset) const;

 private:
  void blank_comments();
  void parse();

  std::string path_;
  std::string text_;
  Json::Value root_;
};

// The whole of a small file, without any byte order mark. Throws Error.
std::string read_text_file(const std::string& path);

}  // namespace heatsink::config
