#include "target/collect/ethtool.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include "base/text.h"
#include "target/collect/path.h"
#include "target/collect/pci.h"

namespace railcheck::collect {
namespace {

constexpr size_t kMaxStatistics = 1U << 17U;

std::string_view fixed_text(const char* field, size_t size) { return {field, strnlen(field, size)}; }

Fact<std::string> driver_text(const char* field) {
  const std::string_view text = trim(fixed_text(field, ETHTOOL_FWVERS_LEN));
  return text.empty() || text == "N/A" ? absent() : Fact<std::string>(std::string(text));
}

}  // namespace

Ethtool::Ethtool() : socket_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {}

Result<> Ethtool::query(const std::string& interface, void* command) const {
  ifreq request{};
  if (interface.size() >= IFNAMSIZ) return fail_errno("ethtool " + interface, ENODEV);
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = static_cast<char*>(command);
  if (ioctl(socket_.get(), SIOCETHTOOL, &request) == 0) return {};
  const int code = errno;
  return fail_errno("ethtool " + interface, code);
}

Fact<int> Ethtool::speed(const std::string& interface) const {
  ethtool_cmd settings{.cmd = ETHTOOL_GSET};
  if (const Result<> asked = query(interface, &settings); !asked) return gap_from(asked.error());
  const int mbps = static_cast<int>(ethtool_cmd_speed(&settings));
  return mbps > 0 ? Fact<int>(mbps) : absent(interface + " reports no speed");
}

void Ethtool::describe(Interface& interface) const {
  ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
  if (const Result<> asked = query(interface.name, &info)) {
    interface.driver = driver_text(info.driver);
    interface.driver_version = driver_text(info.version);
    interface.firmware = driver_text(info.fw_version);
    const std::string bus = driver_text(info.bus_info).or_empty();
    if (interface.pci.hidden()) interface.pci = is_pci_address(bus) ? Fact<std::string>(bus) : absent();
  } else {
    interface.driver_version = interface.firmware = gap_from(asked.error());
  }
  if (interface.speed_mbps.hidden()) interface.speed_mbps = speed(interface.name);

  ethtool_ringparam rings{.cmd = ETHTOOL_GRINGPARAM};
  if (const Result<> asked = query(interface.name, &rings)) {
    interface.rings = Rings{static_cast<int>(rings.rx_pending), static_cast<int>(rings.tx_pending),
                            static_cast<int>(rings.rx_max_pending), static_cast<int>(rings.tx_max_pending)};
  } else {
    interface.rings = gap_from(asked.error());
  }

  ethtool_pauseparam pause{.cmd = ETHTOOL_GPAUSEPARAM};
  if (const Result<> asked = query(interface.name, &pause)) {
    interface.pause = LinkPause{pause.rx_pause != 0, pause.tx_pause != 0};
  } else {
    interface.pause = gap_from(asked.error());
  }
}

Result<CounterValues> Ethtool::read_statistics(const std::string& interface) const {
  ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
  TRY(query(interface, &info));
  const size_t count = info.n_stats;
  if (count == 0 || count > kMaxStatistics) return fail_errno("ethtool " + interface, EOPNOTSUPP);
  // The kernel writes as many as there are by then, whatever the buffer holds, so leave room for more.
  const size_t room = 2 * count + 16384;
  std::vector<uint32_t> names((sizeof(ethtool_gstrings) + room * ETH_GSTRING_LEN) / sizeof(uint32_t));
  auto* strings = reinterpret_cast<ethtool_gstrings*>(names.data());
  strings->cmd = ETHTOOL_GSTRINGS;
  strings->string_set = ETH_SS_STATS;
  TRY(query(interface, strings));
  std::vector<uint64_t> numbers(1 + room);
  auto* stats = reinterpret_cast<ethtool_stats*>(numbers.data());
  stats->cmd = ETHTOOL_GSTATS;
  TRY(query(interface, stats));
  if (strings->len != count || stats->n_stats != count) return fail("{} was being reconfigured", interface);

  std::vector<CounterValues::value_type> counts;
  for (size_t i = 0; i < count; ++i) {
    const char* field = reinterpret_cast<const char*>(strings->data) + i * ETH_GSTRING_LEN;
    const std::string_view name = trim(fixed_text(field, ETH_GSTRING_LEN));
    if (!is_queue_statistic(name)) counts.emplace_back(name, numbers[1 + i]);
  }
  return CounterValues(std::move(counts));
}

Fact<CounterValues> Ethtool::statistics(const std::string& interface) const {
  Result<CounterValues> values = read_statistics(interface);
  return values ? Fact<CounterValues>(*std::move(values)) : gap_from(values.error());
}

bool is_queue_statistic(std::string_view name) {
  for (const std::string_view prefix : {"rx", "tx", "ch", "rx-", "tx-", "rx_queue_", "tx_queue_", "queue_",
                                        "[", "rx_", "tx_", "ptp_tx", "ptp_cq", "ptp_rq"}) {
    if (!name.starts_with(prefix)) continue;
    const std::string_view rest = name.substr(prefix.size());
    const size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
    // rx_64_bytes_phy and rx_65_to_127_bytes_phy count frames by size.
    const bool sized = rest.ends_with("_phy") || rest.ends_with("_frames") || contains(rest, "_to_");
    if (digits > 0 && !sized) return true;
  }
  return false;
}

}  // namespace railcheck::collect
