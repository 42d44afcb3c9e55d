#include "heatsink/resp/lane.h"

#include <map>
#include <vector>

namespace heatsink::resp {

struct Lane::Table {
  std::map<Terms, Record> records;
  std::vector<uint32_t> free_numbers;
};

Lane::Table& Lane::table() {
  static Table the_table;
  return the_table;
}

Lane::Lane(const Terms& terms) {
  auto& [records, free_numbers] = table();
  const auto [entry, is_new] =
      records.try_emplace(terms, Record{terms, static_cast<uint32_t>(records.size())});
  record_ = &entry->second;
  ++record_->references;
  if (!is_new || free_numbers.empty()) return;
  record_->number = free_numbers.back();
  free_numbers.pop_back();
}

[[gnu::noinline]] void Lane::forget() {
  table().free_numbers.push_back(record_->number);
  table().records.erase(Terms(record_->terms));
}

Lane Lane::with_db(int db) const {
  Terms terms = record_->terms;
  terms.db = db;
  return Lane(terms).on(track_);
}

Lane Lane::with_login(std::shared_ptr<const Login> login) const {
  Terms terms = record_->terms;
  terms.login = std::move(login);
  return Lane(terms).on(track_);
}

Lane Lane::with_protocol(Protocol protocol) const {
  Terms terms = record_->terms;
  terms.protocol = protocol;
  return Lane(terms).on(track_);
}

}  // namespace heatsink::resp
