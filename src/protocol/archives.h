#pragma once

#include <array>
#include <string_view>

#include "base/containers.h"

namespace railcheck::protocol {

// A source archive that a target downloads, or that the controller sends from --source-dir.
struct Archive {
  std::string_view name;
  std::string_view url;
  std::string_view sha256;
};

inline constexpr Archive kPerftestArchive{"perftest-25.01.0-0.80.g6730e97.tar.gz",
                                          "https://github.com/linux-rdma/perftest/releases/download/"
                                          "25.01.0-0.80/perftest-25.01.0-0.80.g6730e97.tar.gz",
                                          "54e86b131f0b06862b8b9cd692739737295463cfef467bdda5f5aa3dae8c5b05"};
inline constexpr Archive kGpuPerftestArchive{
    "perftest-25.10.0-0.128.gd01b183.tar.gz",
    "https://github.com/linux-rdma/perftest/releases/download/25.10.0-0.128/"
    "perftest-25.10.0-0.128.gd01b183.tar.gz",
    "750bc48b1d9362996de1d2bbe36d3b25f067b5077177d39c2faeb472bd5a7194"};
inline constexpr Archive kNcclTestsArchive{
    "nccl-tests-2.17.6.tar.gz", "https://github.com/NVIDIA/nccl-tests/archive/v2.17.6.tar.gz",
    "38974e70342150ede0e3fb8fd24bfe60ccbde90fa20241716ba8bb338e6b61a0"};
// NIXL 1.3.2.
inline constexpr Archive kNixlArchive{
    "nixl-de8115ca97d3f8fb63a4988e9b4d4a038b2e0f72.tar.gz",
    "https://github.com/ai-dynamo/nixl/archive/de8115ca97d3f8fb63a4988e9b4d4a038b2e0f72.tar.gz",
    "a9d88772935e91181733f00df0a7e93b6be5f1d29300e5c06cfc6b4ad2f6dbdb"};
inline constexpr Archive kEtcdAmd64Archive{
    "etcd-v3.5.21-linux-amd64.tar.gz",
    "https://github.com/etcd-io/etcd/releases/download/v3.5.21/etcd-v3.5.21-linux-amd64.tar.gz",
    "adddda4b06718e68671ffabff2f8cee48488ba61ad82900e639d108f2148501c"};
inline constexpr Archive kEtcdArm64Archive{
    "etcd-v3.5.21-linux-arm64.tar.gz",
    "https://github.com/etcd-io/etcd/releases/download/v3.5.21/etcd-v3.5.21-linux-arm64.tar.gz",
    "95bf6918623a097c0385b96f139d90248614485e781ec9bee4768dbb6c79c53f"};

inline bool is_pinned_archive(std::string_view name) {
  return has(std::array{kPerftestArchive.name, kGpuPerftestArchive.name, kNcclTestsArchive.name,
                        kNixlArchive.name, kEtcdAmd64Archive.name, kEtcdArm64Archive.name},
             name);
}

}  // namespace railcheck::protocol
