#pragma once

// The errors that NCCL, RCCL, UCX, NIXL, NVSHMEM and the standard tools print, by what they mean. The
// libraries word one failure in many ways; diagnose/explain/causes.h has what lies behind each.

#include <optional>
#include <string_view>

#include "base/reflect.h"

namespace railcheck::parsers {

RAILCHECK_ENUM(LogSymptom, no_device, open_device, provider_abi, port_down, pinned_memory, gpu_registration,
               gid_table, queue_pair, retry_exceeded, protection, receiver_not_ready, mtu_mismatch, rdma_cm,
               shared_memory, open_files, no_interface, tcp_connect, loopback_address, side_channel, efa,
               fabric_manager, imex, nvlink, gpu_count, gpu_memory, gpu_driver, iommu, numa_balancing, sharp,
               ucx_selection, ucx_unreachable, ibgda, skipped_device, port_taken, options_differ,
               no_gpu_support, rendezvous, wrong_data, flushed, peer_gone, timeout, other_error,
               other_warning);

// A line of unknown origin: only words that no other program prints count.
std::optional<LogSymptom> symptom_in(std::string_view line);
// A line known to be an error or warning of one of these programs.
std::optional<LogSymptom> symptom_of_error(std::string_view line);

}  // namespace railcheck::parsers
