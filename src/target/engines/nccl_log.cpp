#include "target/engines/nccl_log.h"

#include "base/text.h"

namespace railcheck::engines {
namespace {

// What follows `marker` on the line; empty if it is not there.
std::string_view text_after(std::string_view line, std::string_view marker) {
  const size_t at = line.find(marker);
  return at == std::string_view::npos ? "" : trim(line.substr(at + marker.size()));
}

}  // namespace

NcclTransport logged_transport(std::string_view log) {
  NcclTransport transport;
  for (const std::string_view line : split_lines(log)) {
    if (const std::string_view name = text_after(line, "NCCL INFO Using network "); !name.empty()) {
      transport.network = name;
    }
    if (contains(line, "NCCL INFO Connected NVLS")) add_unique(transport.routes, "NVLS");

    // "Channel 00/0 : 3[3] -> 8[0] [send] via NET/IB/3/GDRDMA"
    const std::string_view via = contains(line, " -> ") ? text_after(line, " via ") : "";
    if (via.empty()) continue;
    const std::string_view route =
        via.starts_with("direct shared") ? "SHM" : via.substr(0, via.find_first_of("/ "));
    add_unique(transport.routes, route);
    if (route != "NET") continue;
    ++transport.network_connections;
    if (contains(via, "/GDRDMA")) ++transport.gpudirect_connections;
  }
  return transport;
}

std::string first_warning(std::string_view log) {
  for (const std::string_view line : split_lines(log)) {
    if (const std::string_view warning = text_after(line, "NCCL WARN "); !warning.empty()) {
      return std::string(warning);
    }
  }
  return "";
}

}  // namespace railcheck::engines
