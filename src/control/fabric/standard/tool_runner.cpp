#include "control/fabric/standard/tool_runner.h"

#include "base/file.h"
#include "base/interrupt.h"
#include "base/ip.h"
#include "base/parallel.h"
#include "base/quote.h"
#include "base/text.h"
#include "parsers/lines.h"
#include "parsers/log_errors.h"

namespace railcheck::fabric {
namespace {

constexpr double kFindSeconds = 30;
// For a request to come back, beyond what its program may take.
constexpr double kReplySeconds = 15;
constexpr int kMostPortTries = 8;

// What one program's output says of its failure.
struct Complaint {
  const parsers::LogError* error = nullptr;
  std::string text;

  int weight() const {
    if (error == nullptr) return text.empty() ? 0 : 2;
    // These only show that the other end went wrong.
    const bool echo =
        error->id == parsers::kOptionsDifferError || error->weight == parsers::Weight::aftermath;
    return echo ? 1 : 3;
  }
};

Complaint complaint_of(const protocol::ShellOutput& output) {
  Complaint best;
  const std::string text = output.errors + "\n" + output.output;
  for (const std::string_view line : split_lines(text)) {
    const Complaint found{parsers::match_error_line(line), parsers::excerpt(replace_all(line, "\"", ""))};
    if (found.error != nullptr && found.weight() > best.weight()) best = found;
  }
  if (best.error != nullptr || output.exit_code.value_or(0) == 0) return best;
  const std::vector<std::string_view> errors = split_lines(trim(output.errors));
  const std::string last = errors.empty() ? "" : ": " + parsers::excerpt(errors.back());
  return {.text = fmt::format("exit code {}{}", *output.exit_code, last)};
}

FlowError flow_error_of(const parsers::LogError& error, const FlowEnd& end, bool over_rail) {
  // Neither of these says anything about the rail.
  if (error.id == parsers::kTcpConnectError && !over_rail) return FlowError::unavailable;
  if (error.flow_error == FlowError::gpu_memory && end.gpu == nullptr) return FlowError::unavailable;
  return error.flow_error;
}

Result<protocol::ShellOutput> run_client(const ToolEnd& client, const Exchange& exchange,
                                         const protocol::ToolCommand& command) {
  constexpr double kPatienceSeconds = 5;
  constexpr double kRetrySeconds = 0.1;
  const Deadline patience = Deadline::after(kPatienceSeconds);
  for (;;) {
    Result<protocol::ShellOutput> output = client.end.agent->call(
        client.worker(), protocol::RunTool{command, exchange.seconds}, exchange.seconds + kReplySeconds);
    const bool again = output && exchange.came_too_early && exchange.came_too_early(*output);
    if (!again || patience.passed() || !pause_for(kRetrySeconds)) return output;
  }
}

}  // namespace

std::string how_to_get(std::string_view package, const TestOptions& options) {
  if (options.install_deps) return fmt::format("--install-deps has not installed {}: see its plan", package);
  return fmt::format("install {}, or add --install-deps", package);
}

Result<> require_programs(const TestContext& context, const Strings& programs, std::string_view package) {
  Strings missing(context.targets.size());
  parallel_for(context.targets.size(), context.fleet.capacity(), [&](size_t i) {
    const auto agent = context.fleet.connect(context.targets[i]->host->target);
    for (const std::string& program : programs) {
      if (!agent || !missing[i].empty()) return;  // a target that is lost shows in its flows
      const auto info = (*agent)->call({"tool"}, protocol::FindTool{program}, kFindSeconds);
      if (info && info->path.empty()) missing[i] = program;
    }
  });
  Strings targets;
  Strings absent;
  for (size_t i = 0; i < missing.size(); ++i) {
    if (missing[i].empty()) continue;
    targets.push_back(context.targets[i]->host->target.name);
    add_unique(absent, missing[i]);
  }
  if (targets.empty() || context.targets.size() - targets.size() >= 2) return {};
  return fail("{} not found on {}; {}", list_of(absent), list_of(targets),
              how_to_get(package, context.options));
}

std::string command_line(const protocol::ToolCommand& command) {
  std::string line;
  for (const auto& [name, value] : command.variables) line += fmt::format("{}={} ", name, shell_quote(value));
  return line + shell_join(command.argv);
}

std::string control_address(const FlowEnd& end) {
  const Host& host = *end.topology->host;
  if (!host.target.ip.empty()) return host.target.ip;
  if (!end.address.empty()) return end.address;
  // An InfiniBand port needs no address. The interface with the default route is the likeliest to be reached.
  for (const Route& route : host.network.routes.or_empty()) {
    const Interface* interface = route.destination == "0.0.0.0/0" ? host.interface(route.interface) : nullptr;
    if (interface == nullptr) continue;
    for (const std::string& text : interface->addresses.or_empty()) {
      const std::optional<Subnet> subnet = Subnet::parse(text);
      if (subnet && subnet->address.is_v4()) return subnet->address.text();
    }
  }
  return host.system.hostname.value_or(host.target.node);
}

fleet::Worker ToolEnd::worker(std::string_view purpose) const {
  return {fmt::format("{}-{}", purpose, end.slot)};
}

tl::expected<ToolEnd, Reading> ToolRunner::find(const Flow& flow, Side side, const std::string& program,
                                                const TestOptions& options) {
  ToolEnd found{.end = side == Side::from ? flow.from : flow.to, .side = side};
  const std::string key = found.end.topology->host->target.name + " " + program;
  std::unique_lock lock(mutex_);
  if (!found_.contains(key)) {
    lock.unlock();
    const auto info = found.end.agent->call(found.worker(), protocol::FindTool{program, true}, kFindSeconds);
    if (!info) return tl::unexpected(failed_reading(info.error(), side, FlowError::unavailable));
    lock.lock();
    found_[key] = *info;
  }
  found.tool = found_[key];
  if (!found.tool.path.empty()) return found;
  return tl::unexpected(
      Reading{.error = FlowError::unavailable,
              .side = side,
              .message = fmt::format("{} not found; {}", program, how_to_get(package_, options))});
}

std::shared_ptr<const int> ToolRunner::lease_port(const FlowEnd& end, int first) {
  const std::string machine = end.topology->host->machine_id();
  const std::scoped_lock lock(mutex_);
  int port = first;
  while (leased_[machine].contains(port) || leased_[machine].contains(port + 1)) ++port;
  leased_[machine].insert({port, port + 1});
  return {new int(port), [this, machine](const int* leased) {
            const std::scoped_lock release(mutex_);
            leased_[machine].erase(*leased);
            leased_[machine].erase(*leased + 1);
            delete leased;
          }};
}

Exchanged ToolRunner::exchange(const Flow& flow, const ToolEnd& server, const ToolEnd& client,
                               const Exchange& exchange) {
  fleet::Agent& agent = *server.end.agent;
  std::shared_ptr<const int> port;
  Result<protocol::ServerState> state = protocol::ServerState{.port_taken = true};
  protocol::StartServer start;
  for (int tries = 0; tries < kMostPortTries && state && state->port_taken; ++tries) {
    port = lease_port(server.end, port ? *port + 1 : exchange.first_port);
    start = exchange.server(*port);
    state = agent.call(server.worker(), start, start.seconds + kReplySeconds);
  }
  const protocol::ToolCommand command = exchange.client(*port);
  const auto typed = [](const ToolEnd& tool, const protocol::ToolCommand& own) {
    return tool.end.fleet->typed_command(tool.end.topology->host->target, command_line(own));
  };
  Exchanged result{.command = typed(server, start.command) + " &\n" + typed(client, command)};
  if (!state || state->port_taken) {
    const Error error = state ? Error{fmt::format("TCP ports {} to {} are taken; choose others with --port",
                                                  exchange.first_port, *port)}
                              : state.error();
    result.failure = failed_reading(error, server.side, FlowError::unavailable);
    return result;
  }
  if (state->ended) {
    result.server = *state->ended;
    return result;
  }

  flow.ready();
  const Result<protocol::ShellOutput> client_output = run_client(client, exchange, command);
  constexpr double kGraceSeconds = 0.2;
  const bool ended_well = client_output && client_output->exit_code == 0;
  const double wait = ended_well && exchange.server_reports ? kReplySeconds : kGraceSeconds;
  const auto server_output = agent.call(server.worker(), protocol::FinishServer{wait}, wait + kReplySeconds);
  if (!client_output) {
    const bool stuck = client_output.error().code == fleet::kTimedOut;
    result.failure =
        failed_reading(client_output.error(), client.side, stuck ? FlowError::dead : FlowError::unavailable);
  } else if (!server_output) {
    result.failure = failed_reading(server_output.error(), server.side, FlowError::unavailable);
  } else {
    result.client = *client_output;
    result.server = *server_output;
  }
  if (!server_output) agent.stop(server.worker());
  return result;
}

Reading failure_of(const Exchanged& exchanged, const ToolEnd& server, const ToolEnd& client, bool over_rail) {
  Reading reading = exchanged.failure.value_or(Reading{});
  reading.command = exchanged.command;
  if (exchanged.failure) return reading;

  const Complaint of_server = complaint_of(exchanged.server);
  const Complaint of_client = exchanged.client ? complaint_of(*exchanged.client) : Complaint{};
  const bool blame_server = !exchanged.client || of_server.weight() > of_client.weight();
  const ToolEnd& blamed = blame_server ? server : client;
  const Complaint& complaint = blame_server ? of_server : of_client;
  const std::string_view program = base_name(blamed.tool.path);
  reading.side = blamed.side;
  if (exchanged.client && !exchanged.client->exit_code && complaint.weight() < 2) {
    reading.error = FlowError::dead;
    reading.message = fmt::format("{} hung, and was stopped", program);
  } else if (complaint.error != nullptr) {
    reading.error = flow_error_of(*complaint.error, blamed.end, over_rail);
    reading.message = fmt::format("{}: {} ({})", program, complaint.error->meaning, complaint.text);
  } else if (!complaint.text.empty()) {
    reading.error = FlowError::setup;
    reading.message = fmt::format("{} failed with {}", program, complaint.text);
  } else {
    reading.error = FlowError::unavailable;
    reading.message =
        fmt::format("{} {}", program, exchanged.client ? "printed no result" : "did not start to listen");
  }
  return reading;
}

}  // namespace railcheck::fabric
