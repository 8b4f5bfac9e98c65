#pragma once

#include "base/containers.h"
#include "base/result.h"

namespace railcheck::engines {

// The routers that answer on the way of RoCE v2 packets with these addresses and this UDP source port. It
// needs no privilege, and no probe reaches the peer's RoCE port, where it would count as an error.
Result<Strings> trace_route(const std::string& from, const std::string& to, int source_port);

}  // namespace railcheck::engines
