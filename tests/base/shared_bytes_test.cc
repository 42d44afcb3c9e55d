#include "heatsink/base/shared_bytes.h"

#include <gtest/gtest.h>

namespace heatsink {
namespace {

TEST(SharedBytes, OutliveTheReferenceThatMadeThem) {
  SharedBytes kept;
  {
    const SharedBytes original = SharedBytes::copy_of("stock");
    kept = original;
    EXPECT_EQ(kept.data(), original.data());
  }
  const SharedBytes other = SharedBytes::copy_of("price");
  EXPECT_EQ(kept.view(), "stock");
}

TEST(SharedBytes, AtLeastFillsItsBlock) {
  for (const size_t size : {0U, 1U, 100U, 8000U, 300'000U}) {
    const size_t room = SharedBytes::at_least(size).size();
    EXPECT_GE(room, size);
    EXPECT_EQ(SharedBytes::footprint(room), SharedBytes::footprint(size));
  }
}

}  // namespace
}  // namespace heatsink
