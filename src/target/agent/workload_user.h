#pragma once

#include "base/result.h"
#include "target/collect/workload_process.h"

namespace railcheck::agent {

// An environment names libraries to load, and anyone can start a process that is called vllm. So whoever
// takes on another user's environment must first become that user. Does nothing if the process is root's or
// our own.
Result<> become_user_of(const collect::WorkloadProcess& process);

}  // namespace railcheck::agent
