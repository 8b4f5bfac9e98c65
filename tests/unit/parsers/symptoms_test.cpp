#include "parsers/symptoms.h"

#include <gtest/gtest.h>

#include <map>

namespace railcheck::parsers {
namespace {

using enum LogSymptom;

TEST(Symptoms, EachHasAnErrorThatShowsIt) {
  const std::map<LogSymptom, std::string_view> errors{
      {no_device, "IB device mlx5_9 not found"},
      {open_device, "NET/IB : Unable to open device mlx5_2"},
      {provider_abi, "libibverbs: Warning: Driver bnxt_re does not support the kernel ABI of 6"},
      {port_down, "Port number 1 state is Down"},
      {pinned_memory, "Call to ibv_create_cq failed with error Cannot allocate memory"},
      {gpu_registration, "Call to ibv_reg_dmabuf_mr failed with error Operation not supported"},
      {gid_table, "NET/IB: read failed in ncclIbRoceGetVersionNum: Invalid argument"},
      {queue_pair, "Call to ibv_modify_qp failed with 101 Network is unreachable"},
      {retry_exceeded, "Failed status 12: wr_id 0 syndrom 0x81"},
      {protection, "Local protection error on mlx5_0:1/RoCE"},
      {receiver_not_ready, "RNR retry count exceeded on mlx5_0:1/RoCE"},
      {mtu_mismatch, "NET/IB : Got async event : local access violation work queue error"},
      {rdma_cm, "Unexpected CM event bl blka 8"},
      {shared_memory, "Error while creating shared memory segment /dev/shm/nccl-a1 (size 9637888)"},
      {open_files, "socketTryAccept: Accept failed: Too many open files"},
      {no_interface, "Bootstrap : no socket interface found"},
      {tcp_connect, "Gloo connectFullMesh failed with no error, remote=[192.0.2.9]:4000"},
      {loopback_address, "Gloo connectFullMesh failed with Connection refused, remote=[127.0.1.1]:4000"},
      {side_channel, "Remote NIXL agent engine ID mismatch. Expected a, received b."},
      {efa, "NET/OFI No eligible providers were found"},
      {fabric_manager, "Cuda failure 802 'system not yet initialized'"},
      {imex, "MNNVL is available but not working on this system"},
      {nvlink, "CUDA error: uncorrectable NVLink error detected during the execution"},
      {gpu_count, "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 19000"},
      {gpu_memory, "Cuda failure 2 'out of memory'"},
      {gpu_driver, "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'"},
      {iommu, "Missing \"iommu=pt\" from kernel command line"},
      {numa_balancing, "NUMA auto balancing enabled"},
      {sharp, "NET/IB : SHARP coll init error: Cannot create SHARP job(-11)"},
      {ucx_selection, "transport 'rc' is not available, please use one or more of: self, tcp"},
      {ucx_unreachable, "no active messages transport to <no debug data>: self/memory - unreachable"},
      {ibgda, "init failed for transport: IBGDA"},
      {skipped_device, "device ibp3s0 is not enumerated as an mlx5 device. Skipping"},
      {port_taken, "Couldn't listen to port 18515"},
      {options_differ, "Failed to exchange data between server and clients"},
      {no_gpu_support, "Unsupported memory type"},
      {rendezvous, "Failed to connect to ETCD"},
      {wrong_data, "Consistency check failed"},
      {flushed, "NET/IB : Got completion from peer 192.0.2.9<1> with status=5 opcode=0"},
      {peer_gone, "socketProgress: Connection closed by remote peer a<1>"},
      {timeout, "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7)"},
      {other_error, "NET/IB : Got completion from peer 192.0.2.9<1> with status=11 opcode=0"},
  };
  // Any warning that matches nothing is the last symptom.
  EXPECT_EQ(errors.size(), static_cast<size_t>(other_warning));
  for (const auto& [symptom, line] : errors) EXPECT_EQ(symptom_of_error(line), symptom) << line;
}

TEST(Symptoms, AreNotReadIntoAHealthyRunsLines) {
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
    EXPECT_EQ(symptom_in(line), std::nullopt) << line;
  }
}

}  // namespace
}  // namespace railcheck::parsers
