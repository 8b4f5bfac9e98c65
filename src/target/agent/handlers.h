#pragma once

#include <functional>
#include <string>

#include "base/containers.h"
#include "model/workload.h"
#include "protocol/message.h"

namespace railcheck::agent {

// What a worker process can do. A worker serves one request at a time, so a handler may block; state that
// outlives a request (a queue pair, a server process) is captured by the handlers that share it. The
// agent kills a worker, with its process group, at a request's deadline or when the controller is done.
class Handlers {
 public:
  template <protocol::Request R>
  void on(std::function<Result<typename R::Reply>(const R&)> handler) {
    methods_[std::string(R::kMethod)] =
        [handler = std::move(handler)](std::string_view body) -> Result<std::string> {
      const R request = TRY(from_json<R>(body));
      return to_json(TRY(handler(request)));
    };
  }

  Result<std::string> serve(std::string_view method, std::string_view body) const;

 private:
  NameMap<std::function<Result<std::string>(std::string_view)>> methods_;
};

Handlers all_handlers(const WorkloadChoice& workload);

// One for each *_handlers.cpp.
void add_inspection_handlers(Handlers& handlers, const WorkloadChoice& workload);

void add_traffic_handlers(Handlers& handlers);

void add_tool_handlers(Handlers& handlers);
void add_gate_handlers(Handlers& handlers, const WorkloadChoice& workload);
void add_install_handlers(Handlers& handlers);

}  // namespace railcheck::agent
