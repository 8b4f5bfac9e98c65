#include "target/engines/fault.h"

namespace railcheck::engines {
namespace {

constexpr int kOwnFaults = 1000;  // above every errno
constexpr int kPeerFaults = 2000;

}  // namespace

Failure flow_failure(FlowFault fault) {
  const int code = (fault.at_peer ? kPeerFaults : kOwnFaults) + static_cast<int>(fault.error);
  return Failure(Error{std::move(fault.message), code});
}

FlowFault fault_of(const Error& error) {
  if (error.code < kOwnFaults) return {.message = error.message};
  const bool at_peer = error.code >= kPeerFaults;
  return {static_cast<FlowError>(error.code - (at_peer ? kPeerFaults : kOwnFaults)), at_peer, error.message};
}

}  // namespace railcheck::engines
