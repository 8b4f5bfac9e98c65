#pragma once

// The TCP addresses through which ranks find each other before any RDMA traffic flows.

#include <string_view>

#include "analysis/workload/prediction.h"

namespace railcheck::analysis {

inline constexpr std::string_view kSideChannelHost = "VLLM_NIXL_SIDE_CHANNEL_HOST";

// NCCL's search, which NVSHMEM shares, under the names of their variables.
SocketChoice bootstrap_endpoint(const Host& host, const Settings& settings,
                                std::string_view interface_variable, std::string_view family_variable);
SocketChoice side_channel_endpoint(const Host& host, const Settings& settings);
// Gloo takes its variable's first interface; or else the host name's address, if it can bind it; or loopback.
SocketChoice gloo_endpoint(const Host& host, const Settings& settings);

// Where peers most surely reach this target: at the address that the controller knows it by, or else on the
// interface of its default route.
SocketChoice cluster_endpoint(const Host& host);

// What keeps a peer on another node from reaching an endpoint; empty if nothing is seen to.
std::string why_unreachable(const Host& host, const SocketChoice& endpoint);

// An IP address that no interface of the target has.
bool is_strange_address(const Host& host, const SocketChoice& endpoint);
// A public address, on a target that the cluster knows by a private one.
bool is_outside_cluster(const Host& host, const SocketChoice& endpoint);
// Why the addresses of some interface are not known; null if all are.
const Gap* unread_addresses(const Host& host);

}  // namespace railcheck::analysis
