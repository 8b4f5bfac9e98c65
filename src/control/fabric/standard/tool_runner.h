#pragma once

// What the standard tools share: finding them, giving each server a port, and telling why a run failed.

#include <mutex>
#include <set>

#include "control/fabric/probe.h"
#include "protocol/tools.h"

namespace railcheck::fabric {

// Fails, saying how to get it, unless enough targets for one flow have all of `programs`.
Result<> require_programs(const TestContext& context, const Strings& programs, std::string_view package);
std::string how_to_get(std::string_view package, const TestOptions& options);

// As a person would type it.
std::string command_line(const protocol::ToolCommand& command);
// Where the other end of a flow can reach this one with TCP, whatever state its rails are in.
std::string control_address(const FlowEnd& end);

// One end of a flow, with its copy of the program.
struct ToolEnd {
  const FlowEnd& end;
  Side side;
  protocol::ToolInfo tool;

  fleet::Worker worker(std::string_view purpose = "tool") const;
};

// A server and its one client.
struct Exchange {
  // The server's request and the client's command, once the port is known.
  std::function<protocol::StartServer(int port)> server;
  std::function<protocol::ToolCommand(int port)> client;
  int first_port = 0;
  double seconds = 0;  // after which the client is killed
  // For a server whose socket cannot be watched: whether the client only came too early.
  std::function<bool(const protocol::ShellOutput&)> came_too_early;
  bool server_reports = false;  // the figures are in the server's output
};

struct Exchanged {
  std::optional<Reading> failure;  // neither program got to speak
  protocol::ShellOutput server;
  std::optional<protocol::ShellOutput> client;  // empty if the server did not start
  std::string command;
};

// One for each test. Safe to use from several threads.
class ToolRunner {
 public:
  explicit ToolRunner(std::string package) : package_(std::move(package)) {}

  tl::expected<ToolEnd, Reading> find(const Flow& flow, Side side, const std::string& program,
                                      const TestOptions& options);
  Exchanged exchange(const Flow& flow, const ToolEnd& server, const ToolEnd& client,
                     const Exchange& exchange);

  // Keeps other flows off a port of one machine, and off the next, for as long as it lives.
  std::shared_ptr<const int> lease_port(const FlowEnd& end, int first);

 private:
  std::string package_;
  std::mutex mutex_;
  NameMap<protocol::ToolInfo> found_;  // by target and program
  NameMap<std::set<int>> leased_;      // by machine
};

// The failure of an exchange that gave no figure. `over_rail` says that the programs met over the path under
// test, so that failing to meet is the path's fault.
Reading failure_of(const Exchanged& exchanged, const ToolEnd& server, const ToolEnd& client, bool over_rail);

}  // namespace railcheck::fabric
