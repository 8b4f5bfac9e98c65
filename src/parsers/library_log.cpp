#include "parsers/library_log.h"

#include "base/ip.h"
#include "base/text.h"
#include "parsers/lines.h"

namespace railcheck::parsers {
namespace {

constexpr size_t kMostNames = 1024;
constexpr size_t kLongestName = 253;

void remember(Strings& names, std::string_view name) {
  if (!name.empty() && name.size() <= kLongestName && names.size() < kMostNames) add_unique(names, name);
}

// NCCL writes HOST:PID:THREAD [GPU], and UCX [HOST:PID:THREAD], ahead of the level.
std::string_view host_before(std::string_view line, std::string_view level) {
  std::string head(line.substr(0, line.find(level)));
  for (size_t colon = head.rfind(':'); colon != std::string::npos && colon > 0;) {
    const size_t previous = head.rfind(':', colon - 1);
    if (previous == std::string::npos || previous == 0) break;
    const size_t start = head.find_last_of(" \t[]:", previous - 1) + 1;
    const std::string_view host = line.substr(start, previous - start);
    const bool has_pid = parse_uint(line.substr(previous + 1, colon - previous - 1)).has_value();
    if (has_pid && !host.empty() && !parse_uint(host)) return host;
    colon = previous;
  }
  return {};
}

std::string_view device_named(std::string_view message) {
  for (const std::string_view marker : {" hca ", " dev ", " on ", "device ", "NET/IB : ", "NET/IB: "}) {
    std::string_view word = word_after(message, marker);
    word = word.substr(0, word.find_first_of(":/"));
    for (const std::string_view family : {"mlx", "bnxt", "ionic", "roce", "ibp", "rdma", "irdma", "rxe"}) {
      if (word.starts_with(family)) return word;
    }
  }
  return {};
}

std::string_view peer_named(std::string_view message) {
  for (const std::string_view marker : {"from peer ", "onnect to ", "remote peer "}) {
    const std::string_view word = word_after(message, marker);
    const std::string_view address = word.substr(0, word.find('<'));
    if (IpAddress::parse(address)) return address;
  }
  return {};
}

struct Complaint {
  std::string_view library;
  std::string_view marker;  // the library's own message starts here; empty for the whole line
  bool error = false;
};

std::optional<Complaint> complaint_in(std::string_view line) {
  if (contains(line, "NCCL WARN")) return Complaint{"NCCL", "NCCL WARN"};
  if (contains(line, "UCX ")) {
    const std::string_view level = word_after(line, "UCX ");
    if (level == "WARN" || level == "ERROR" || level == "FATAL") {
      return Complaint{"UCX", "UCX ", level != "WARN"};
    }
  }
  if (contains_any(line, {"NCCL error", "ncclSystemError", "ncclRemoteError", "ncclUnhandledCudaError",
                          "ncclInternalError"})) {
    return Complaint{"NCCL", "", true};
  }
  if (contains(line, "NIXL_ERR_")) return Complaint{"NIXL", "", true};
  if (contains_any(line, {"nvshmem", "NVSHMEM", "ibgda"})) {
    if (contains_any(line, {"non-zero status", "NULL value", "Unable to initialize any transports"})) {
      return Complaint{"NVSHMEM", "", true};
    }
    if (contains(line, "init failed for")) return Complaint{"NVSHMEM", ""};
  }
  return std::nullopt;
}

}  // namespace

void LibraryLogReader::feed(std::string_view line) {
  ++lines_;
  if (line.ends_with("Last error:") && !log_.libraries.empty()) last_error_line_ = lines_ + 1;
  constexpr size_t kShortestMessage = 12;
  if (line.size() < kShortestMessage) return;
  for (const std::string_view marker : {"NCCL version ", "RCCL version ", "using nccl=="}) {
    if (!parse_uint(word_after(line, marker).substr(0, 1))) continue;
    if (log_.version.empty()) log_.version = word_after(line, marker);
    remember(log_.libraries, marker.starts_with('R') ? "RCCL" : "NCCL");
  }
  if (const std::optional<Complaint> complaint = complaint_in(line)) {
    const bool is_rccl = contains(line, "/rccl/");
    const std::string_view library = is_rccl ? "RCCL" : complaint->library;
    const std::string_view host = complaint->marker.empty() ? "" : host_before(line, complaint->marker);
    remember(log_.libraries, library);
    remember(log_.hosts, host);
    if (complaint->marker == "NCCL WARN") ++log_.nccl_warnings;
    const LogSymptom fallback = complaint->error ? LogSymptom::other_error : LogSymptom::other_warning;
    const LogSymptom symptom =
        contains(line, "retrying") ? LogSymptom::other_warning : symptom_of_error(line).value_or(fallback);
    record(symptom, library, host, line.substr(line.find(complaint->marker)));
  } else if (const std::optional<std::string_view> message = text_after(line, "NCCL INFO ")) {
    read_nccl_info(line, *message);
  } else if (contains_any(line, {"UCX  INFO", "UCX  DIAG", "UCX  DEBUG"})) {
    remember(log_.libraries, "UCX");
  } else if (const std::optional<LogSymptom> symptom =
                 lines_ == last_error_line_ ? symptom_of_error(line) : symptom_in(line)) {
    record(*symptom, "", "", line);
  }
}

void LibraryLogReader::read_nccl_info(std::string_view line, std::string_view message) {
  if (!has(log_.libraries, "RCCL")) remember(log_.libraries, "NCCL");
  const std::string_view host = host_before(line, "NCCL INFO ");
  remember(log_.hosts, host);
  if (const std::optional<std::string_view> route = text_after(message, " via ")) {
    read_channel(*route);
  } else if (const std::optional<std::string_view> network = text_after(message, "Using network ")) {
    remember(log_.networks, *network);
    if (*network == "Socket") remember(log_.socket_hosts, host);
  } else if (const std::optional<std::string_view> list = text_after(message, "NET/IB : Using ")) {
    Strings hcas;
    for (const std::string_view word : split_words(list->substr(0, list->find(';')))) {
      const std::string_view hca = text_after(word, "]").value_or("");
      if (contains(hca, "/")) remember(hcas, hca.substr(0, hca.find("/SHARP")));
    }
    // A line that other output cut into has lost its end.
    if (!contains(*list, "OOB") || hcas.empty()) return;
    log_.fewest_hcas = log_.hcas.empty() ? hcas.size() : std::min(log_.fewest_hcas, hcas.size());
    if (hcas.size() > log_.hcas.size()) log_.hcas = std::move(hcas);
  } else if (contains_any(message, {"NET/IB : No device found", "Failed to open libibverbs"})) {
    log_.no_ib_device = true;
  }
}

// "NET/IBext/4(1)/GDRDMA/Shared", "NET/AWS Libfabric/1", "P2P/IPC".
void LibraryLogReader::read_channel(std::string_view route) {
  if (!route.starts_with("NET/")) {
    ++log_.local_channels;
    return;
  }
  ++log_.net_channels;
  const std::vector<std::string_view> parts = split(route, '/');
  if (contains(route, "/GDRDMA")) {
    ++log_.gdr_channels;
  } else if (parts[1] == "Socket") {
    ++log_.socket_channels;
  } else if (parts.size() < 3 || (parts.size() > 3 && parts[3] != "Shared") ||
             parts[2].find_first_not_of("0123456789()") != std::string_view::npos) {
    ++log_.garbled_channels;
  }
}

void LibraryLogReader::record(LogSymptom symptom, std::string_view library, std::string_view host,
                              std::string_view message) {
  LogEvent* event = find_where(log_.events, [&](const LogEvent& seen) { return seen.symptom == symptom; });
  if (event == nullptr) {
    event = &log_.events.emplace_back(LogEvent{symptom, std::string(library), lines_, excerpt(message)});
  }
  ++event->count;
  remember(event->hosts, host);
  remember(event->devices, device_named(message));
  remember(event->peers, peer_named(message));
}

}  // namespace railcheck::parsers
