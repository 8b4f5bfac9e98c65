// Stands in for the two calls of libmlx5 that Data Direct takes.

#include <cerrno>
#include <cstdio>

#include "nic.h"

extern "C" {

int mlx5dv_get_data_direct_sysfs_path(ibv_context* context, char* path, size_t bytes) {
  const std::string function = stand_in::dma_function(context);
  if (function.empty()) return ENODEV;
  snprintf(path, bytes, "/devices/pci%.4s:00/%s", function.c_str(), function.c_str());
  return 0;
}

ibv_mr* mlx5dv_reg_dmabuf_mr(ibv_pd* domain, uint64_t, size_t bytes, uint64_t address, int fd, int access,
                             int mlx5_access) {
  return stand_in::register_dmabuf(domain, bytes, address, fd, access, (mlx5_access & 1) != 0);
}
}
