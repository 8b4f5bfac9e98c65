#pragma once

// The workload's process says which libraries to load, and anyone can start one that is called vllm. So
// whoever loads another user's libraries must first become that user.

#include "base/result.h"
#include "target/collect/workload_process.h"

namespace railcheck::agent {

// Null if the process is root's or our own.
Result<const collect::ProcessOwner*> other_user(const collect::WorkloadProcess& process);

Result<> become_user(const collect::ProcessOwner& owner, int pid);

}  // namespace railcheck::agent
