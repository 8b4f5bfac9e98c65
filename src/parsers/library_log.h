#pragma once

// What NCCL, RCCL, UCX, NIXL and NVSHMEM wrote into a log, such as vLLM's.

#include <cstdint>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/containers.h"
#include "parsers/job_log.h"
#include "parsers/line_writers.h"
#include "parsers/log_errors.h"
#include "parsers/log_streams.h"

namespace railcheck::parsers {

// All the lines that show one error.
struct LogEvent {
  const LogError* symptom = nullptr;
  std::string library;  // empty if the line does not say
  uint64_t line = 0;    // the first
  std::string text;
  uint64_t count = 0;
  Strings hosts;    // in order of appearance
  Strings devices;  // local RDMA devices that the lines name
  Strings peers;    // addresses of the far ends
  uint64_t last_line = 0;
  RAILCHECK_FIELDS(symptom, library, line, text, count, hosts, devices, peers, last_line)
};

struct LibraryLog {
  Strings libraries;
  std::string version;  // NCCL's or RCCL's
  Strings hosts;
  // From NCCL_DEBUG=INFO.
  Strings networks;      // "IB", "IBext", "AWS Libfabric", "Socket"
  Strings socket_hosts;  // those that chose Socket
  Strings hcas;          // "mlx5_0:1/IB": the longest list that a process printed
  size_t fewest_hcas = 0;
  bool no_ib_device = false;
  uint64_t net_channels = 0;
  uint64_t gdr_channels = 0;
  uint64_t socket_channels = 0;
  uint64_t garbled_channels = 0;  // cut into by other output, so that they show neither
  uint64_t local_channels = 0;
  uint64_t nccl_warnings = 0;
  int nodes = 0;           // of the largest communicator
  Strings starting_hosts;  // where a communicator's set-up began and has not ended
  uint64_t last_info_line = 0;
  JobLog job;
  std::vector<LogEvent> events;  // by first line
  std::vector<LogEvent> hints;
  std::vector<LogStream> streams;
  RAILCHECK_FIELDS(libraries, version, hosts, networks, socket_hosts, hcas, fewest_hcas, no_ib_device,
                   net_channels, gdr_channels, socket_channels, garbled_channels, local_channels,
                   nccl_warnings, nodes, starting_hosts, last_info_line, job, events, hints, streams)

  bool empty() const { return libraries.empty() && events.empty() && !job.crash && !job.error; }
};

// Adds what the libraries chose and printed in another log of the same job. `job` and `streams` stay apart.
void add_library_facts(LibraryLog& all, const LibraryLog& one);

inline constexpr std::string_view kNcclInfo = "NCCL INFO ";
// A server logs its clients' prompts after this, and they may quote anything.
inline constexpr std::string_view kPromptMarker = "Received request ";

// An expression that every line matches that LibraryLogReader must get as notable.
std::string library_log_cues();

// What the built-in NCCL test needs from the log of its own process.
struct NcclProcessLog {
  NcclTransport transport;
  std::string first_warning;  // usually the cause of the others
};

// Its memory does not grow with the log.
class LibraryLogReader {
 public:
  void feed(std::string_view line, const LineTag& tag);
  // Takes from a line that has not been cleaned, and has no label, only what is counted: channels and signs
  // of life. Its first cue is at `plain_length`. False, and nothing is taken, if it needs feed().
  bool skim(std::string_view line, size_t plain_length);
  // The time of a line that was skimmed.
  void note_time(double time) { streams_.note_time(time); }
  // Counts a line that another reader has dealt with.
  void skip();
  // Whether the next text is a further part of the last line, as after a progress bar's CR.
  void keep_line_number(bool keep) { keeps_number_ = keep; }
  // Takes the words of a known error for that error, even on a line without a level.
  void trust_bare_lines() { trusts_bare_lines_ = true; }
  LibraryLog take();
  const NcclProcessLog& nccl_process() const { return process_; }

 private:
  // An error, or a line that may be its rest.
  struct HeldLine {
    std::string text;
    std::string process;
    std::optional<double> time;
    uint64_t number = 0;
  };

  uint64_t count_line();
  bool is_repeated(std::string_view line, size_t marker);
  void read_folded();
  void read_line(std::string_view line, uint64_t number, const LineTag& tag);
  void read_own_line(std::string_view line, const LineTag& tag);
  void read_routine(std::string_view line, const LineTag& tag);
  void read_nccl_info(std::string_view line, size_t marker);
  void read_nccl_choice(std::string_view message, std::string_view host);
  void read_channel(std::string_view message, std::string_view route);
  void record(const LogError* error, std::string_view library, std::string_view host,
              std::string_view message, const LineTag& tag, LineSign sign = LineSign::none);

  LibraryLog log_;
  LogStreams streams_;
  NcclProcessLog process_;
  LineWriters writers_;
  std::unordered_set<size_t> known_hosts_;  // hashes of each host with its stream
  std::unordered_set<size_t>
      known_messages_;  // hashes of NCCL's INFO messages with a cue, each with its host
  std::vector<HeldLine> folded_;
  std::string folded_sender_;
  bool folded_whole_log_ = false;
  bool trusts_bare_lines_ = false;
  bool keeps_number_ = false;
  uint64_t lines_ = 0;
  uint64_t number_ = 0;           // of the line being read, which may have been held
  uint64_t last_error_line_ = 0;  // where PyTorch is about to quote NCCL's last warning
};

NcclProcessLog read_nccl_process_log(std::string_view text);

}  // namespace railcheck::parsers
