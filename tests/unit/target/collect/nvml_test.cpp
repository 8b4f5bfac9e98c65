#include "target/collect/nvml.h"

#include "unit/target/collect/tree.h"

namespace railcheck::collect {
namespace {

// A stand-in for NVML on an NVSwitch board with three GPUs of four links each. A handle is the GPU's index.
size_t index_of(nvml::Device device) { return *static_cast<const size_t*>(device); }

int give_handle(unsigned index, nvml::Device* device) {
  static constexpr std::array<size_t, 3> kIndices{0, 1, 2};
  *device = const_cast<size_t*>(&kIndices.at(index));
  return nvml::kSuccess;
}

int give_address(nvml::PciInfo* info, const std::string& address) {
  address.copy(info->bus_id.data(), info->bus_id.size() - 1);
  return nvml::kSuccess;
}

// Link 3 of GPU 1 is down, and link 0 has had to recover.
int give_field(nvml::Device device, int /*count*/, nvml::FieldValue* value) {
  constexpr uint64_t kStaleHighBits = uint64_t{0xdead} << 32U;
  value->type = 1;
  if (value->field == nvml::kFieldLinkCount) {
    value->value = kStaleHighBits | 4U;
  } else if (value->field == nvml::kFieldLinkState) {
    value->value = index_of(device) == 1 && value->scope == 3 ? 0 : 1;
  } else if (value->field == nvml::kFieldLinkSpeed) {
    value->value = 53125;
  } else if (value->field == nvml::kFieldRecoveryEvents) {
    value->value = value->scope == 0 ? 505 : 0;
  } else {
    value->status = nvml::kNotSupported;
  }
  return nvml::kSuccess;
}

nvml::Api switch_board() {
  nvml::Api api;
  api.init = [] { return nvml::kSuccess; };
  api.count = [](unsigned* count) {
    *count = 3;
    return nvml::kSuccess;
  };
  api.handle = give_handle;
  api.pci_info = [](nvml::Device device, nvml::PciInfo* info) {
    return give_address(info, fmt::format("00000000:{}A:00.0", index_of(device)));
  };
  api.compute_capability = [](nvml::Device, int* major, int* minor) {
    *major = 10;
    *minor = 0;
    return nvml::kSuccess;
  };
  api.cores = [](nvml::Device, unsigned* cores) {
    *cores = 18944;
    return nvml::kSuccess;
  };
  api.field_values = give_field;
  api.link_peer_type = [](nvml::Device, unsigned, unsigned* type) {
    *type = 2;
    return nvml::kSuccess;
  };
  api.link_peer_pci = [](nvml::Device, unsigned, nvml::PciInfo* info) {
    return give_address(info, "FFFFFFFF:FF:FF.0");
  };
  api.p2p_status = [](nvml::Device a, nvml::Device b, unsigned, unsigned* status) {
    *status = index_of(a) == 2 || index_of(b) == 2 ? 5 : 0;
    return nvml::kSuccess;
  };
  return api;
}

Fact<GpuFabric> first_fabric(const nvml::Api& api) { return read_nvml(api).or_empty().gpus.at(0).fabric; }

TEST(Nvml, ReadsLinksToASwitch) {
  const Nvml found = read_nvml(switch_board()).or_empty();
  ASSERT_EQ(found.gpus.size(), 3U);
  const NvmlGpu& gpu = found.gpus[1];
  EXPECT_TRUE(gpu.pci.is("0000:1a:00.0"));
  EXPECT_TRUE(gpu.sms.is(148));
  EXPECT_EQ(gpu.nvlink_peers, Strings{"0000:0a:00.0"});
  ASSERT_EQ(gpu.nvlinks.or_empty().size(), 4U);
  const Nvlink& link = gpu.nvlinks->front();
  EXPECT_TRUE(link.speed_gbs.is(53.125));
  EXPECT_EQ(link.peer, NvlinkPeer::nvswitch);
  EXPECT_EQ(link.peer_pci, "");
  EXPECT_EQ(link.errors, (NameMap<uint64_t>{{"recovery", 505}}));
  EXPECT_FALSE(gpu.nvlinks->back().active);
}

TEST(Nvml, AMissingFunctionCostsOnlyItsFact) {
  nvml::Api api = switch_board();
  api.field_values = nullptr;
  const NvmlGpu gpu = read_nvml(api).or_empty().gpus.at(0);
  EXPECT_EQ(state_of(gpu.name), "unseen");
  EXPECT_EQ(state_of(gpu.nvlinks), "unseen");
  EXPECT_EQ(state_of(gpu.fabric), "unseen");
  EXPECT_EQ(state_of(gpu.c2c), "unseen");
  EXPECT_TRUE(gpu.pci.known());
}

TEST(Nvml, OnlyAnActiveC2cLinkAttachesAGpuToTheCpu) {
  nvml::Api api = switch_board();
  EXPECT_TRUE(read_nvml(api).or_empty().gpus.at(0).c2c.is(false));
  api.field_values = [](nvml::Device device, int, nvml::FieldValue* value) {
    value->type = 1;
    if (value->field == nvml::kFieldC2cLinkCount) value->value = 5;
    if (value->field == nvml::kFieldC2cLinkStatus) value->value = index_of(device) == 1 ? 1 : 0;
    return nvml::kSuccess;
  };
  const Nvml found = read_nvml(api).or_empty();
  EXPECT_TRUE(found.gpus.at(0).c2c.is(false));
  EXPECT_TRUE(found.gpus.at(1).c2c.is(true));
}

TEST(Nvml, MigModeCountsOnceItIsInForce) {
  nvml::Api api = switch_board();
  api.mig_mode = [](nvml::Device device, unsigned* current, unsigned* pending) {
    *current = index_of(device) == 1 ? 1 : 0;
    *pending = 1;
    return nvml::kSuccess;
  };
  const Nvml found = read_nvml(api).or_empty();
  EXPECT_TRUE(found.gpus.at(0).mig.is(false));
  EXPECT_TRUE(found.gpus.at(1).mig.is(true));
  api.mig_mode = [](nvml::Device, unsigned*, unsigned*) { return nvml::kNotSupported; };
  EXPECT_TRUE(read_nvml(api).or_empty().gpus.at(0).mig.is(false));
}

TEST(Nvml, AnOlderDriverAnswersLinkByLink) {
  nvml::Api api = switch_board();
  api.field_values = nullptr;
  api.link_state = [](nvml::Device, unsigned link, unsigned* state) {
    *state = 1;
    return link < 12 ? nvml::kSuccess : nvml::kInvalidArgument;
  };
  api.link_errors = [](nvml::Device, unsigned, unsigned counter, uint64_t* value) {
    *value = counter;
    return nvml::kSuccess;
  };
  const std::vector<Nvlink> links = read_nvml(api).or_empty().gpus.at(0).nvlinks.or_empty();
  ASSERT_EQ(links.size(), 12U);
  EXPECT_EQ(links[0].errors, (NameMap<uint64_t>{{"replay", 0}, {"recovery", 1}, {"crc", 2}}));
}

TEST(Nvml, ReadsACliqueAndItsHealth) {
  nvml::Api api = switch_board();
  api.fabric_info = [](nvml::Device, nvml::FabricInfoV2* info) {
    if (info->version != 0x02000024) return 25;
    *info = {.cluster_uuid = {0xab, 1}, .clique = 7, .state = 3, .health_mask = 0xa9};
    return nvml::kSuccess;
  };
  const GpuFabric fabric = first_fabric(api).or_empty();
  EXPECT_EQ(fabric.state, FabricState::completed);
  EXPECT_EQ(fabric.cluster_uuid, "ab010000-0000-0000-0000-000000000000");
  EXPECT_EQ(fabric.clique, 7U);
  EXPECT_TRUE(fabric.degraded);
}

TEST(Nvml, FallsBackToTheFirstFabricCall) {
  nvml::Api api = switch_board();
  api.fabric_info_v1 = [](nvml::Device, nvml::FabricInfoV1* info) {
    info->state = 2;
    return nvml::kSuccess;
  };
  EXPECT_EQ(first_fabric(api).or_empty().state, FabricState::in_progress);
  EXPECT_EQ(first_fabric(api).or_empty().cluster_uuid, "");
  api.fabric_info_v1 = [](nvml::Device, nvml::FabricInfoV1*) { return nvml::kNotSupported; };
  EXPECT_TRUE(first_fabric(api).known());
  EXPECT_EQ(first_fabric(api).or_empty().state, FabricState::not_supported);
}

TEST(Nvml, ALostGpuIsKeptAndAnotherTenantsIsNot) {
  nvml::Api api = switch_board();
  api.handle = [](unsigned index, nvml::Device* device) {
    if (index == 0) return nvml::kNoPermission;
    return index == 1 ? nvml::kGpuLost : give_handle(index, device);
  };
  const Nvml found = read_nvml(api).or_empty();
  ASSERT_EQ(found.gpus.size(), 2U);
  EXPECT_EQ(state_of(found.gpus[0].pci), "failed");
  EXPECT_EQ(found.gpus[1].index, 2);
}

TEST(Nvml, NoDriverIsAbsentAndAMismatchedOneFails) {
  nvml::Api api = switch_board();
  api.init = [] { return nvml::kDriverNotLoaded; };
  EXPECT_EQ(state_of(read_nvml(api)), "absent");
  api.init = [] { return 18; };
  EXPECT_EQ(state_of(read_nvml(api)), "failed");
}

}  // namespace
}  // namespace railcheck::collect
