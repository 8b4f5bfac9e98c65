#pragma once

// Buffers, and the pattern by which their bytes are checked.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "base/result.h"

namespace railcheck::engines {

// Host or GPU memory, which knows how to free itself.
using Memory = std::shared_ptr<std::byte>;

// Zeroed, and in huge pages where the kernel has them, which spares the IOMMU and the NIC's address cache.
Result<Memory> allocate_host(uint64_t bytes);

// Differs from process to process and from call to call.
uint64_t fresh_seed();

// The pattern depends on the seed and the position, so misplaced, stale and missing bytes all show.
// `offset` is the position of the first byte.
void fill_pattern(std::span<std::byte> bytes, uint64_t seed, uint64_t offset = 0);
// The position of the first byte that differs.
std::optional<uint64_t> first_mismatch(std::span<const std::byte> bytes, uint64_t seed, uint64_t offset = 0);

}  // namespace railcheck::engines
