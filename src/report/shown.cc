#include "heatsink/report/shown.h"

#include "heatsink/base/hash.h"
#include "heatsink/base/text.h"

namespace heatsink::report {
namespace {

bool reads_as_escape(std::string_view text) {
  return text.size() >= 4 && text.starts_with("\\x") &&
         text.substr(2, 2).find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos;
}

}  // namespace

std::string shown(std::string_view bytes, size_t max_bytes) {
  std::string text;
  size_t done = 0;
  for (size_t at = 0; at < bytes.size() && at < max_bytes; ++at) {
    if (!reads_as_escape(bytes.substr(at))) continue;
    text += printable(bytes.substr(done, at - done), SIZE_MAX) + "\\x5c";
    done = at + 1;
  }
  return text + printable(bytes.substr(done), max_bytes - done);
}

Label label_of_key(std::string_view key, int db, std::string backend) {
  return {.key = shown(key, Label::kShownKeyBytes),
          .db = db,
          .backend = std::move(backend),
          .key_id = id_of_key(key, db),
          .is_key_cut = key.size() > Label::kShownKeyBytes};
}

Json::Value describe_key(const Label& label) {
  Json::Value item;
  item["key"] = label.key;
  item["db"] = label.db;
  if (label.key_id != 0) item["key_id"] = hex_of(label.key_id);
  if (label.is_key_cut) item["cut"] = true;
  return item;
}

}  // namespace heatsink::report
