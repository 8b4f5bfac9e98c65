#pragma once

// What the stand-ins for libibverbs and libmlx5 share.

#include <infiniband/verbs.h>

#include <string>

namespace stand_in {

// The PCI address of the device's Data Direct function; empty if it has none.
std::string dma_function(const ibv_context* context);
ibv_mr* register_dmabuf(ibv_pd* domain, size_t bytes, uint64_t address, int fd, int access, bool data_direct);

}  // namespace stand_in
