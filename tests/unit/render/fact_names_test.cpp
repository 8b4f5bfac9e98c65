#include "render/fact_names.h"

#include <gtest/gtest.h>

namespace railcheck::render {
namespace {

TEST(FactName, IsInWords) {
  EXPECT_EQ(fact_name("network.interfaces.mtu"), "interface MTU");
  EXPECT_EQ(fact_name("box.boot_options"), "machine boot options");
  EXPECT_EQ(fact_name("rdma.ports.1.gids.3"), "RDMA port 1 GID 3");
  EXPECT_EQ(fact_name("nvml.gpus.nvlinks.2.active"), "NVML GPU NVLink 2 active");
  EXPECT_EQ(fact_name("workload.topology_file.devices.0000:19:00.0.numa_node"),
            "workload topology file device 0000:19:00.0 NUMA node");
}

TEST(FactName, KeepsWhatAPersonWouldType) {
  EXPECT_EQ(fact_name("workload.variables.NCCL_IB_TC"), "workload variable NCCL_IB_TC");
  EXPECT_EQ(fact_name("details.ports.hardware.packet_seq_err"), "port counter packet_seq_err");
  EXPECT_EQ(fact_name("network.ipv4_conf.all.rp_filter"), "sysctl net.ipv4.conf.all.rp_filter");
  EXPECT_EQ(fact_name("drivers.modules.nvidia_peermem"), "kernel module nvidia_peermem");
}

}  // namespace
}  // namespace railcheck::render
