#include "base/text.h"
#include "protocol/shell.h"
#include "protocol/tools.h"
#include "target/agent/handlers.h"
#include "target/external/prefix.h"
#include "target/external/server.h"

namespace railcheck::agent {
namespace {

constexpr double kHelpSeconds = 10;

protocol::ShellOutput as_reply(ProcessOutput result) {
  return {result.exit_code, std::move(result.output), std::move(result.errors)};
}

Result<ProcessSpec> spec_of(const protocol::ToolCommand& command) {
  if (command.argv.empty()) return fail("no command to run");
  ProcessSpec spec{.argv = command.argv, .environment = own_environment(), .isolation = Isolation::group};
  for (const auto& [name, value] : command.variables) (*spec.environment)[name] = value;
  return spec;
}

Result<protocol::ToolInfo> find_tool(const protocol::FindTool& request) {
  protocol::ToolInfo info{.path = external::find_tool(request.program).value_or("")};
  if (info.path.empty() && !request.folders.empty()) {
    info.path = find_program(request.program, {{"PATH", join(request.folders, ":")}}).value_or("");
  }
  if (info.path.empty() || !request.with_help) return info;
  // perftest exits with 1 after --help, so the exit code says nothing.
  const ProcessOutput help =
      TRY(run_process({.argv = {info.path, "--help"}}, Deadline::after(kHelpSeconds), kMiB));
  info.help = help.output + help.errors;
  return info;
}

Result<protocol::ShellOutput> run_tool(const protocol::RunTool& request) {
  const ProcessSpec spec = TRY(spec_of(request.command));
  return as_reply(TRY(run_process(spec, Deadline::after(request.seconds), 4 * kMiB)));
}

Result<protocol::ShellOutput> run_shell(const protocol::RunShell& request) {
  // A login without root seldom has ip, ethtool and lspci on its PATH.
  const Strings argv{"/bin/sh", "-c", "PATH=$PATH:/usr/sbin:/sbin; " + request.line};
  return as_reply(TRY(run_process({.argv = argv}, Deadline::after(request.seconds), kMiB)));
}

}  // namespace

void add_tool_handlers(Handlers& handlers) {
  handlers.on<protocol::FindTool>(find_tool);
  handlers.on<protocol::RunTool>(run_tool);
  handlers.on<protocol::RunShell>(run_shell);

  const auto server = std::make_shared<std::unique_ptr<external::Server>>();
  const auto finish_server = [server](double seconds) {
    const std::unique_ptr<external::Server> running = std::move(*server);
    return as_reply(running->finish(Deadline::after(seconds)));
  };
  handlers.on<protocol::StartServer>(
      [=](const protocol::StartServer& request) -> Result<protocol::ServerState> {
        server->reset();
        if (request.tcp_port != 0 && external::tcp_port_listens(request.tcp_port)) {
          return protocol::ServerState{.port_taken = true};
        }
        const ProcessSpec spec = TRY(spec_of(request.command));
        *server = TRY(external::Server::start(spec, request.scratch));
        const bool ready = (*server)->wait_until_ready(request.tcp_port, request.ready_text,
                                                       Deadline::after(request.seconds));
        return ready ? protocol::ServerState{} : protocol::ServerState{.ended = finish_server(0.1)};
      });
  handlers.on<protocol::FinishServer>(
      [=](const protocol::FinishServer& request) -> Result<protocol::ShellOutput> {
        if (!*server) return fail("no server is running");
        return finish_server(request.seconds);
      });
}

}  // namespace railcheck::agent
