#pragma once

#include <netinet/in.h>

#include <string>

#include "base/result.h"

namespace railcheck::engines {

union SocketAddress {
  sockaddr_in6 v6;  // the largest comes first, so that {} clears all
  sockaddr_in v4;
  sockaddr any;
};

// `interface` is the scope of a link-local IPv6 address.
Result<SocketAddress> socket_address(const std::string& text, const std::string& interface, int port);

}  // namespace railcheck::engines
