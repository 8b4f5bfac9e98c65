#pragma once

// One RDMA flow, in the order of its requests. Each end has a worker of its own.

#include <vector>

#include "base/containers.h"
#include "protocol/attempt.h"

namespace railcheck::protocol {

struct OpenRdma {
  static constexpr std::string_view kMethod = "rdma.open";
  using Reply = Attempt<RdmaAddress>;
  RdmaEnd end;
  RdmaFlow flow;
  RAILCHECK_FIELDS(end, flow)
};

struct ConnectRdma {
  static constexpr std::string_view kMethod = "rdma.connect";
  using Reply = Attempt<Done>;
  RdmaAddress peer;
  RAILCHECK_FIELDS(peer)
};

// To the requester alone.
struct RunRdma {
  static constexpr std::string_view kMethod = "rdma.run";
  using Reply = Attempt<RdmaResult>;
  RAILCHECK_FIELDS()
};

struct CloseRdma {
  static constexpr std::string_view kMethod = "rdma.close";
  using Reply = Attempt<Done>;
  std::vector<uint64_t> filled;  // given to the end where the data arrived, which verifies it
  RAILCHECK_FIELDS(filled)
};

// Not part of a flow: the routers that a queue pair with this UDP source port passes.
struct TraceRoute {
  static constexpr std::string_view kMethod = "rdma.trace";
  using Reply = Strings;
  std::string from;
  std::string to;
  int source_port = 0;
  RAILCHECK_FIELDS(from, to, source_port)
};

}  // namespace railcheck::protocol
