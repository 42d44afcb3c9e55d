// Preloaded into heatsink, this counts the reactor thread's heap allocations in the file that
// ALLOCATION_COUNT names.
#include <fcntl.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): these are glibc's names.
extern "C" void* __libc_malloc(size_t);
extern "C" void* __libc_calloc(size_t, size_t);
extern "C" void* __libc_realloc(void*, size_t);
extern "C" void* __libc_memalign(size_t, size_t);

namespace {

[[gnu::tls_model("initial-exec")]] thread_local uint64_t* counter = nullptr;

[[gnu::constructor]] void map_counter_for_main_thread() {
  const char* path = std::getenv("ALLOCATION_COUNT");
  if (path == nullptr) return;
  const int fd = open(path, O_RDWR);
  counter = static_cast<uint64_t*>(mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
}

void* counted(void* block) {
  if (counter != nullptr) ++*counter;
  return block;
}

}  // namespace

extern "C" void* malloc(size_t size) { return counted(__libc_malloc(size)); }
extern "C" void* calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
extern "C" void* realloc(void* block, size_t size) { return counted(__libc_realloc(block, size)); }
extern "C" void* aligned_alloc(size_t alignment, size_t size) {
  return counted(__libc_memalign(alignment, size));
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)
