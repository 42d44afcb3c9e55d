#include "heatsink/command/plain_finder.h"

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "heatsink/resp/owned_request.h"

namespace heatsink::command {
namespace {

TEST(PlainFinder, AgreesWithTheCatalogWhateverCameBefore) {
  const std::vector<std::string> names{
      "GET",    "get",  "GETEX", "GETSET",    "GETRANGE",  "GETRANGEX", "SET", "SETX",
      "OBJECT", "PING", "BLPOP", "SISMEMBER", "SISMEMBEX", "GE",        "",    "DBSIZE"};
  const std::vector<std::string> words{"", "k", "FREQ", "HELP", "REFCOUNT", std::string(12, 'x')};
  const Catalog catalog;
  PlainFinder finder(catalog);
  std::mt19937 random(1);
  size_t plain = 0;
  for (int i = 0; i < 100'000; ++i) {
    std::vector<std::string> args{names[random() % names.size()]};
    for (size_t more = random() % 8 == 0 ? 9 + random() % 3 : random() % 4; more > 0; --more)
      args.push_back(words[random() % words.size()]);
    const resp::OwnedRequest owned(args);
    const Spec* spec = catalog.find(owned.get().args);
    if (spec != nullptr && (!spec->is_plain_data() || !spec->accepts(args.size()))) spec = nullptr;
    ASSERT_EQ(finder.find(owned.get()).spec, spec) << owned.get().bytes;
    plain += spec != nullptr ? 1 : 0;
  }
  EXPECT_GT(plain, 10'000);
}

}  // namespace
}  // namespace heatsink::command
