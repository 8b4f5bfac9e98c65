#include "hardware/nic_drivers.h"

#include <gtest/gtest.h>

#include <set>

#include "hardware/gpus.h"

namespace railcheck {
namespace {

TEST(NicDrivers, AreFoundByTheNameOfADriverOrADevice) {
  EXPECT_EQ(nic_driver("mlx5_core.sf").provider, "mlx5");
  EXPECT_EQ(nic_driver("bnxt_en").provider, "bnxt_re");
  EXPECT_EQ(nic_driver("ice").provider, "irdma");
  EXPECT_TRUE(nic_driver("rxe0").software);
  for (const char* name : {"", "virtio_net", "management"}) EXPECT_EQ(nic_driver(name).prefix, "") << name;
}

TEST(NicDrivers, ARenamedDeviceWithAHiddenDriverIsFoundByItsVendor) {
  RdmaDevice device{.name = "rdmap16s27"};
  EXPECT_EQ(nic_driver(device, nullptr).prefix, "");
  PciDevice pci;
  pci.vendor = kVendorAmazon;
  EXPECT_TRUE(nic_driver(device, &pci).efa);
  device.hca_type = std::string("MT4129");
  EXPECT_TRUE(nic_driver(device, nullptr).ibgda);
}

TEST(NicDrivers, TheModulesThatChecksAskAboutAreCollected) {
  for (const NicDriver& driver : nic_drivers()) {
    for (const std::string_view name : {driver.pci_driver, driver.rdma_module, driver.versioned_module})
      EXPECT_TRUE(name.empty() || is_nic_module(name)) << name;
  }
  EXPECT_TRUE(is_nic_module("mlx_compat"));
  EXPECT_FALSE(is_nic_module("ext4"));
}

TEST(CounterCatalogue, ListsNoCounterTwice) {
  std::set<std::pair<CounterSource, std::string>> seen;
  for (const CounterInfo& counter : counter_catalogue())
    EXPECT_TRUE(seen.emplace(counter.source, counter.name).second) << counter.name;
}

TEST(GpuModels, TheMostSpecificNameApplies) {
  EXPECT_EQ(describe_gpu("NVIDIA H100 PCIe").nvlinks, 12);
  EXPECT_EQ(describe_gpu("NVIDIA H200 NVL").links_gbs, 0);
  EXPECT_EQ(describe_gpu("NVIDIA H20").generation, &kHopper);
  EXPECT_EQ(describe_gpu("NVIDIA L4").nvlinks, 0);
}

}  // namespace
}  // namespace railcheck
