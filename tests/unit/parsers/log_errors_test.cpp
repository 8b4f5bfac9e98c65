#include "parsers/log_errors.h"

#include <gtest/gtest.h>

#include <map>

#include "parsers/capture.h"

namespace railcheck::parsers {
namespace {

TEST(LogErrors, EachRowHasASampleThatShowsIt) {
  const std::map<std::string_view, std::string> samples{
      {"log.no-device", "IB device mlx5_9 not found"},
      {"log.open-device", "NET/IB : Unable to open device mlx5_2"},
      {"log.provider-abi", "libibverbs: Warning: Driver bnxt_re does not support the kernel ABI of 6"},
      {"log.port-down", "Port number 1 state is Down"},
      {"log.pinned-memory", "Call to ibv_create_cq failed with error Cannot allocate memory"},
      {"log.gpu-registration", "Call to ibv_reg_dmabuf_mr failed with error Operation not supported"},
      {"log.gid-table", "NET/IB: read failed in ncclIbRoceGetVersionNum: Invalid argument"},
      {"log.queue-pair", "Call to ibv_modify_qp failed with 101 Network is unreachable"},
      {"log.retry-exceeded", "Failed status 12: wr_id 0 syndrom 0x81"},
      {"log.protection", "Local protection error on mlx5_0:1/RoCE"},
      {"log.receiver-not-ready", "RNR retry count exceeded on mlx5_0:1/RoCE"},
      {"log.mtu-mismatch", "NET/IB : Got async event : local access violation work queue error"},
      {"log.rdma-cm", "Unexpected CM event bl blka 8"},
      {"log.shared-memory", "Error while creating shared memory segment /dev/shm/nccl-a1 (size 9637888)"},
      {"log.open-files", "socketTryAccept: Accept failed: Too many open files"},
      {"log.no-interface", "Bootstrap : no socket interface found"},
      {"log.tcp-connect", "Gloo connectFullMesh failed with no error, remote=[192.0.2.9]:4000"},
      {"log.loopback-address",
       "Gloo connectFullMesh failed with Connection refused, remote=[127.0.1.1]:4000"},
      {"log.side-channel", "Remote NIXL agent engine ID mismatch. Expected a, received b."},
      {"log.efa", "NET/OFI No eligible providers were found"},
      {"log.fabric-manager", "Cuda failure 802 'system not yet initialized'"},
      {"log.imex", "MNNVL is available but not working on this system"},
      {"log.nvlink", "CUDA error: uncorrectable NVLink error detected during the execution"},
      {"log.gpu-count", "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 19000"},
      {"log.gpu-memory", "Cuda failure 2 'out of memory'"},
      {"log.gpu-driver", "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'"},
      {"log.iommu", "Missing \"iommu=pt\" from kernel command line"},
      {"log.numa-balancing", "NUMA auto balancing enabled"},
      {"log.sharp", "NET/IB : SHARP coll init error: Cannot create SHARP job(-11)"},
      {"log.ucx-selection", "transport 'rc' is not available, please use one or more of: self, tcp"},
      {"log.ucx-unreachable", "no active messages transport to <no debug data>: self/memory - unreachable"},
      {"log.ibgda", "init failed for transport: IBGDA"},
      {"log.skipped-device", "device ibp3s0 is not enumerated as an mlx5 device. Skipping"},
      {"log.port-taken", "Couldn't listen to port 18515"},
      {"log.options-differ", "Failed to exchange data between server and clients"},
      {"log.no-gpu-support", "Unsupported memory type"},
      {"log.rendezvous", "Failed to connect to ETCD"},
      {"log.wrong-data", "Consistency check failed"},
      {"log.flushed", "NET/IB : Got completion from peer 192.0.2.9<1> with status=5 opcode=0"},
      {"log.peer-gone", "socketProgress: Connection closed by remote peer a<1>"},
      {"log.timeout", "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7)"},
      {"log.error", "NET/IB : Got completion from peer 192.0.2.9<1> with status=11 opcode=0"},
      {"log.warning", "Something new happened"},
  };
  EXPECT_EQ(samples.size(), all_log_errors().size());
  for (const LogError& error : all_log_errors()) {
    ASSERT_TRUE(samples.contains(error.id)) << error.id << " has no sample";
    const LibraryLog log = parse_capture("a:1:2 [0] x.cc:9 NCCL WARN " + samples.at(error.id)).log;
    const LogError* found =
        log.events.empty() ? match_error_line(samples.at(error.id)) : log.events[0].symptom;
    EXPECT_EQ(found, &error) << error.id;
    EXPECT_EQ(error.is_unknown(), error.id == kUnknownError || error.id == kUnknownWarning) << error.id;
  }
}

TEST(LogErrors, KeepTheirNamesInParsedOutput) {
  EXPECT_EQ(to_json(find_log_error("log.receiver-not-ready")), "\"receiver_not_ready\"");
  EXPECT_EQ(to_json(find_log_error(kUnknownError)), "\"other_error\"");
  EXPECT_EQ(to_json(find_log_error(kUnknownWarning)), "\"other_warning\"");
}

TEST(LogErrors, AreNotReadIntoAHealthyRunsLines) {
  for (const std::string_view line : {
           "NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eth0:192.0.2.9<0>",
           "NCCL INFO NET/IB: ibv_reg_dmabuf_mr is available",
           "NCCL INFO MNNVL busId 0x19000 fabric UUID 0.0 cliqueId 0x0 state 3",
           "NCCL INFO MMAP allocated shareable host buffer /dev/shm/nccl-a1 size 4096",
           "NCCL INFO NVLS multicast support is not available on dev 0",
           "Command line: ro quiet iommu=pt",
           "RNR retry count: 7",
           "IB device mlx5_0 is active",
           "DeepEP buffer is ready, timeout 100 s",
           "RDMA_CM_EVENT_ESTABLISHED",
       }) {
    EXPECT_EQ(match_any_line(line), nullptr) << line;
  }
}

}  // namespace
}  // namespace railcheck::parsers
