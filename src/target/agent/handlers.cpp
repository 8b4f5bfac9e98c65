#include "target/agent/handlers.h"

namespace railcheck::agent {

Result<std::string> Handlers::serve(std::string_view method, std::string_view body) const {
  const auto* handler = lookup(methods_, method);
  if (handler == nullptr) return fail("the agent does not know the request '{}'", method);
  return (*handler)(body);
}

Handlers all_handlers(const WorkloadChoice& workload) {
  Handlers handlers;
  add_inspection_handlers(handlers, workload);
  add_traffic_handlers(handlers);
  add_tool_handlers(handlers);
  add_gate_handlers(handlers, workload);
  add_shell_handlers(handlers);
  add_install_handlers(handlers);
  return handlers;
}

}  // namespace railcheck::agent
