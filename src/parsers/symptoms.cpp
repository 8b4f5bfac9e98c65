#include "parsers/symptoms.h"

#include <array>

#include "base/text.h"
#include "parsers/lines.h"

namespace railcheck::parsers {
namespace {

struct Signature {
  LogSymptom symptom;
  std::string_view text;
  std::string_view also;  // must be on the line too
};

using S = LogSymptom;

// The first match wins, so the specific comes before the general.
constexpr auto kUnmistakable = std::to_array<Signature>({
    {S::no_device, "Did not detect devices"},
    {S::no_device, "Unable to find the Infiniband"},
    {S::no_device, "No IB devices found"},
    {S::no_device, "IB device ", " not found"},
    {S::open_device, "ibv_open_device", "failed"},
    {S::open_device, "Couldn't get context for the device"},
    {S::provider_abi, "does not support the kernel ABI"},
    {S::port_down, "Port number ", "state is"},
    {S::pinned_memory, "ibv_reg_mr", "Cannot allocate memory"},
    {S::pinned_memory, "ibv_create_", "Cannot allocate memory"},
    {S::pinned_memory, "Couldn't allocate MR"},
    {S::gpu_registration, "ibv_reg_mr", "failed"},
    {S::gpu_registration, "ibv_reg_dmabuf_mr", "failed"},
    {S::gpu_registration, "mlx5dv_devx_umem_reg", "failed"},
    {S::gid_table, "ncclIbRoceGetVersionNum", "failed"},
    {S::gid_table, "Incompatibility issue with GID types"},
    {S::queue_pair, "ibv_modify_qp", "failed"},
    {S::queue_pair, "Failed to modify QP"},
    {S::queue_pair, "ibv_create_ah", "failed"},
    {S::queue_pair, "Unable to create ah"},
    {S::queue_pair, "INIT2RTR_QP", "rror"},
    {S::receiver_not_ready, "IBV_WC_RNR_RETRY_EXC_ERR"},
    {S::receiver_not_ready, "RNR retry count", "exceeded"},
    {S::retry_exceeded, "IBV_WC_RETRY_EXC_ERR"},
    {S::retry_exceeded, "TRANSPORT_RETRY_EXC_ERR"},
    {S::retry_exceeded, "ransport retry count", "exceeded"},
    {S::protection, "IBV_WC_LOC_PROT_ERR"},
    {S::protection, "IBV_WC_REM_ACCESS_ERR"},
    {S::mtu_mismatch, "local access violation work queue error"},
    {S::rdma_cm, "Unexpected CM event"},
    {S::rdma_cm, "RDMA_CM_EVENT_", "_ERROR"},
    {S::shared_memory, "shared memory segment /dev/shm/nccl"},
    {S::loopback_address, "connectFullMesh failed", "[127."},
    {S::tcp_connect, "connectFullMesh failed"},
    {S::side_channel, "NIXL agent engine ID mismatch"},
    {S::efa, "Unable to insert remote address into address vector"},
    {S::fabric_manager, "CUDA_ERROR_SYSTEM_NOT_READY"},
    {S::fabric_manager, "system not yet initialized"},
    {S::nvlink, "uncorrectable NVLink error"},
    {S::ibgda, "cannot allocate mlx5dv_devx_uar"},
    {S::ibgda, "init failed for transport: IBGDA"},
    {S::skipped_device, "is not enumerated as an mlx5 device"},
    {S::port_taken, "Couldn't listen to port"},

    {S::no_gpu_support, "Unsupported configuration for NVSHMEM"},
    {S::rendezvous, "Failed to connect to ETCD"},
    {S::rendezvous, "greater than or equal to global size"},
    {S::rendezvous, "ASIO Connection", "ail"},
    {S::flushed, "IBV_WC_WR_FLUSH_ERR"},
    {S::peer_gone, "remote process exited or there was a network error"},
    {S::peer_gone, "NIXL_ERR_REMOTE_DISCONNECT"},
    {S::timeout, "Watchdog caught collective operation timeout"},
    {S::timeout, "DeepEP", "recv timeout"},
    {S::timeout, "DeepEP timeout check failed"},
});

constexpr auto kInContext = std::to_array<Signature>({
    {S::open_device, "Unable to open device"},
    {S::port_down, "async", "port error"},
    {S::port_down, "Port down"},
    {S::pinned_memory, "max locked memory"},
    {S::gpu_registration, "failed to register address"},
    {S::protection, "Local protection"},
    {S::protection, "Remote access"},
    {S::shared_memory, "/dev/shm"},
    {S::shared_memory, "shm", "No space left on device"},
    {S::open_files, "Too many open files"},
    {S::no_interface, "no socket interface found"},
    {S::no_interface, "No usable listening interface"},
    {S::no_interface, "no interface found"},
    {S::no_device, "network IB not found"},
    {S::efa, "No eligible providers were found"},
    {S::imex, "MNNVL", "not working"},
    {S::imex, "Cuda failure 800"},
    {S::fabric_manager, "nvls.cc", "Cuda failure 1 "},
    {S::fabric_manager, "Failed to bind NVLink SHARP"},
    {S::gpu_count, "invalid device ordinal"},
    {S::gpu_count, "Invalid number of GPUs"},
    {S::gpu_count, "Duplicate GPU detected"},
    {S::gpu_memory, "out of memory"},
    {S::gpu_driver, "driver version is insufficient"},
    {S::gpu_driver, "unsupported display driver"},
    {S::iommu, "iommu=pt"},
    {S::numa_balancing, "NUMA auto balancing"},
    {S::sharp, "SHARP coll init error"},
    {S::sharp, "SHARP", "not supported"},
    {S::ucx_selection, "not available, please use"},
    {S::ucx_unreachable, "Destination is unreachable"},
    {S::ucx_unreachable, "no active messages transport"},
    {S::port_taken, "Address already in use"},
    {S::no_gpu_support, "Unsupported memory type"},
    {S::options_differ, "mismatch: local="},
    {S::options_differ, "Couldn't read remote address"},
    {S::options_differ, "Failed to exchange data"},
    {S::tcp_connect, "Couldn't connect to"},
    {S::tcp_connect, "unable to connect to server"},
    {S::tcp_connect, "onnect", "Connection refused"},
    {S::tcp_connect, "onnect", "Connection timed out"},
    {S::tcp_connect, "onnect to ", "Software caused connection abort"},
    {S::tcp_connect, "No route to host"},
    {S::tcp_connect, "Network is unreachable"},
    {S::rendezvous, "Failed to acquire lock"},
    {S::rendezvous, "Timeout waiting for"},
    {S::rendezvous, "Failed to synchronize"},
    {S::rendezvous, "Invalid runtime"},
    {S::wrong_data, "Consistency check failed"},
    {S::flushed, "Work Request Flushed"},
    {S::peer_gone, "Connection closed by remote peer"},
    {S::peer_gone, "Connection reset by"},
    {S::peer_gone, "control socket has closed unexpectedly"},
    {S::timeout, "Test timeout"},
    {S::timeout, "Endpoint timeout"},
});

template <size_t N>
std::optional<LogSymptom> first_match(const std::array<Signature, N>& signatures, std::string_view line) {
  for (const Signature& signature : signatures) {
    if (contains(line, signature.text) && contains(line, signature.also)) return signature.symptom;
  }
  return std::nullopt;
}

// A work completion's status: "with status=12", "with error 12,", "Failed status 12:", "Failed status-x
// (12)".
std::optional<LogSymptom> completion_symptom(std::string_view line) {
  if (!contains(line, "Got completion") && !(contains(line, "Failed status") && contains(line, "wr_id")))
    return std::nullopt;
  for (const std::string_view marker : {"status=", "with error ", "Failed status ", "("}) {
    switch (to_index(number_after(line, marker).value_or(0))) {
      case 0:
        continue;
      case 4:
      case 10:
        return S::protection;
      case 5:
        return S::flushed;
      case 12:
        return S::retry_exceeded;
      case 13:
        return S::receiver_not_ready;
      default:
        return S::other_error;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<LogSymptom> symptom_in(std::string_view line) {
  // Nearly every line of a log has none of them.
  static const Phrases kTexts = [] {
    std::vector<std::string_view> texts{"Got completion", "Failed status"};
    for (const Signature& signature : kUnmistakable) texts.push_back(signature.text);
    return Phrases(std::move(texts));
  }();
  if (!kTexts.any_in(line)) return std::nullopt;
  const std::optional<LogSymptom> symptom = first_match(kUnmistakable, line);
  return symptom ? symptom : completion_symptom(line);
}

std::optional<LogSymptom> symptom_of_error(std::string_view line) {
  const std::optional<LogSymptom> symptom = symptom_in(line);
  return symptom ? symptom : first_match(kInContext, line);
}

}  // namespace railcheck::parsers
