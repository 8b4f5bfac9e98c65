#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/containers.h"
#include "base/json.h"
#include "base/reflect.h"

namespace railcheck::parsers {

struct Iperf3Run {
  std::string label;  // its host or rank, in a text that has several
  std::string version;
  std::string client;  // addresses
  std::string server;
  bool udp = false;
  bool reverse = false;  // the server sent
  int streams = 0;
  int intervals = 0;
  std::optional<double> gbps;  // as received, in the slower direction; empty if the run did not end
  std::optional<uint64_t> retransmits;
  std::optional<double> lost_percent;
  std::optional<double> jitter_ms;
  std::string error;
  RAILCHECK_FIELDS(label, version, client, server, udp, reverse, streams, intervals, gbps, retransmits,
                   lost_percent, jitter_ms, error)
};

// From -J. Empty if the document is not iperf3's.
std::optional<Iperf3Run> iperf3_from_json(JsonView document);

// The text form.
class Iperf3Reader {
 public:
  // True if the line was an error of iperf3's.
  bool feed(std::string_view line);
  bool empty() const { return runs_.empty(); }
  std::vector<Iperf3Run> take() { return std::move(runs_); }

 private:
  Iperf3Run& unfinished_run();
  void read_row(std::string_view line);

  std::vector<Iperf3Run> runs_;
  double sent_gbps_ = 0;  // by the latest sender's total
};

struct Iperf3Command {
  int port = 0;
  std::string bind_address;
  std::string server_address;  // empty on the server
  int seconds = 0;
  int streams = 1;
  std::optional<double> udp_gbps;  // UDP at this rate over all streams, instead of TCP
  std::optional<int> traffic_class;
};

Strings iperf3_arguments(const Iperf3Command& command);

}  // namespace railcheck::parsers
