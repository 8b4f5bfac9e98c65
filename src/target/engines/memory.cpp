#include "target/engines/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstring>

#include "base/clock.h"
#include "base/units.h"

namespace railcheck::engines {
namespace {

constexpr uint64_t kHugePage = 2 * kMiB;
constexpr uint64_t kWord = sizeof(uint64_t);
constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// No byte is zero, so even a one-byte message that never arrived shows.
uint64_t pattern_word(uint64_t seed, uint64_t index) {
  const uint64_t mixed = (seed + index) * kGoldenRatio;
  const uint64_t word = mixed ^ (mixed >> 29);
  return index % 2 == 0 ? word | 0x0101010101010101 : word | 0x8080808080808080;
}

std::byte pattern_byte(uint64_t seed, uint64_t position) {
  static_assert(std::endian::native == std::endian::little);
  return static_cast<std::byte>(pattern_word(seed, position / kWord) >> (8 * (position % kWord)));
}

}  // namespace

Result<Memory> allocate_host(uint64_t bytes) {
  const uint64_t mapped = bytes + kHugePage;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return fail_errno("cannot allocate " + format_bytes(bytes), errno);
  std::byte* aligned = static_cast<std::byte*>(start) + (-reinterpret_cast<uintptr_t>(start) % kHugePage);
  madvise(aligned, bytes, MADV_HUGEPAGE);
  return Memory(aligned, [start, mapped](std::byte*) { munmap(start, mapped); });
}

uint64_t fresh_seed() {
  return (std::bit_cast<uint64_t>(monotonic_seconds()) ^ (static_cast<uint64_t>(getpid()) << 32)) *
         kGoldenRatio;
}

void fill_pattern(std::span<std::byte> bytes, uint64_t seed, uint64_t offset) {
  std::byte* const data = bytes.data();
  const uint64_t size = bytes.size();
  for (uint64_t at = 0; at < size;) {
    if ((offset + at) % kWord == 0 && size - at >= kWord) {
      const uint64_t word = pattern_word(seed, (offset + at) / kWord);
      std::memcpy(data + at, &word, kWord);
      at += kWord;
    } else {
      data[at] = pattern_byte(seed, offset + at);
      ++at;
    }
  }
}

std::optional<uint64_t> first_mismatch(std::span<const std::byte> bytes, uint64_t seed, uint64_t offset) {
  const std::byte* const data = bytes.data();
  const uint64_t size = bytes.size();
  for (uint64_t at = 0; at < size;) {
    if ((offset + at) % kWord == 0 && size - at >= kWord) {
      uint64_t word = 0;
      std::memcpy(&word, data + at, kWord);
      if (word == pattern_word(seed, (offset + at) / kWord)) {
        at += kWord;
        continue;
      }
    }
    if (data[at] != pattern_byte(seed, offset + at)) return offset + at;
    ++at;
  }
  return std::nullopt;
}

}  // namespace railcheck::engines
