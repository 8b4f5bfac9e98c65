#pragma once

// Running another program on a target: perftest, iperf3, nixlbench, nccl-tests.

#include <optional>
#include <string>

#include "base/containers.h"
#include "protocol/shell.h"

namespace railcheck::protocol {

struct ToolInfo {
  std::string path;  // empty if there is no such program
  std::string help;  // shows what this build can do
  RAILCHECK_FIELDS(path, help)
};

struct FindTool {
  static constexpr std::string_view kMethod = "tool.find";
  using Reply = ToolInfo;
  std::string program;
  bool with_help = false;
  Strings folders;  // where else it may be
  RAILCHECK_FIELDS(program, with_help, folders)
};

struct ToolCommand {
  Strings argv;
  NameMap<std::string> variables;  // on top of the worker's own
  RAILCHECK_FIELDS(argv, variables)
};

struct RunTool {
  static constexpr std::string_view kMethod = "tool.run";
  using Reply = ShellOutput;
  ToolCommand command;
  double seconds = 30;
  RAILCHECK_FIELDS(command, seconds)
};

struct ServerState {
  bool port_taken = false;           // by someone else, so nothing was started
  std::optional<ShellOutput> ended;  // it exited, or was not ready in time
  RAILCHECK_FIELDS(port_taken, ended)
};

// Starts this worker's one server, and replies once it is ready. Connecting to find out would take the
// place of its only client, so the socket table is watched instead.
struct StartServer {
  static constexpr std::string_view kMethod = "tool.serve";
  using Reply = ServerState;
  ToolCommand command;
  int tcp_port = 0;        // ready when it listens here,
  std::string ready_text;  // or has printed this; with neither, at once
  bool scratch = false;    // run it in a temporary folder that goes with it
  double seconds = 10;
  RAILCHECK_FIELDS(command, tcp_port, ready_text, scratch, seconds)
};

// Gives the server this long to end by itself, and then kills it.
struct FinishServer {
  static constexpr std::string_view kMethod = "tool.finish";
  using Reply = ShellOutput;
  double seconds = 0;
  RAILCHECK_FIELDS(seconds)
};

}  // namespace railcheck::protocol
