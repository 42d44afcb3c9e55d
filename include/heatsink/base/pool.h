// Free lists in front of the heap, so that a request in steady state allocates nothing.
// Each thread has its own lists, and each list is capped: memory from a burst goes back.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <new>
#include <vector>

namespace heatsink {

class Pool {
 public:
  // What a block of `bytes` really occupies.
  static constexpr size_t footprint(size_t bytes) {
    return bytes > kLargestBlock ? bytes : size_t{1} << size_class(bytes);
  }

  // What this thread has taken from the heap and not given back.
  static size_t held_bytes() { return held; }

  static void* take(size_t bytes) {
    if (bytes > kLargestBlock) return from_heap(bytes);
    FreeList& list = lists[size_class(bytes)];
    if (list.first == nullptr) return from_heap(bytes);
    FreeBlock* block = list.first;
    list.first = block->next;
    --list.count;
    return block;
  }

  static void give(void* block, size_t bytes) {
    if (bytes > kLargestBlock ||
        lists[size_class(bytes)].count >= kBytesKeptPerClass >> size_class(bytes))
      return to_heap(block, bytes);
    FreeList& list = lists[size_class(bytes)];
    list.first = new (block) FreeBlock{list.first};
    ++list.count;
  }

 private:
  struct FreeBlock {
    FreeBlock* next;
  };
  struct FreeList {
    FreeBlock* first;
    size_t count;
  };

  static constexpr size_t kLargestClass = 18;
  static constexpr size_t kLargestBlock = size_t{1} << kLargestClass;
#ifdef HEATSINK_SANITIZE
  static constexpr size_t kBytesKeptPerClass = 0;  // A reused block would hide a use after free.
#else
  static constexpr size_t kBytesKeptPerClass = size_t{4} << 20;
#endif

  static constexpr size_t size_class(size_t bytes) { return std::bit_width((bytes - 1) | 31); }

  [[gnu::noinline, gnu::cold]] static void to_heap(void* block, size_t bytes) {
    held -= footprint(bytes);
    ::operator delete(block);
  }
  [[gnu::noinline, gnu::cold]] static void* from_heap(size_t bytes) {
    held += footprint(bytes);
    return ::operator new(footprint(bytes));
  }

  static inline thread_local constinit size_t held = 0;
  static inline thread_local constinit std::array<FreeList, kLargestClass + 1> lists{};
};

// Derive from this to have `new` and `delete` use the pool.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized delete below is its match.
  static void* operator new(size_t bytes) { return Pool::take(bytes); }
  static void operator delete(void* block, size_t bytes) { Pool::give(block, bytes); }
};

template <typename T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <typename U>
  explicit PoolAllocator(const PoolAllocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(Pool::take(count * kElementBytes)); }
  void deallocate(T* block, size_t count) { Pool::give(block, count * kElementBytes); }
  bool operator==(const PoolAllocator&) const = default;

  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may well be a pointer.
  static constexpr size_t kElementBytes = sizeof(T);
};

template <typename T>
using PoolVector = std::vector<T, PoolAllocator<T>>;

template <typename T, typename... Args>
std::shared_ptr<T> make_pooled(Args&&... args) {
  return std::allocate_shared<T>(PoolAllocator<T>(), std::forward<Args>(args)...);
}

}  // namespace heatsink
