#pragma once

// The process whose environment and limits are judged.

#include "base/process.h"
#include "model/workload.h"
#include "target/collect/path.h"

namespace railcheck::collect {

// The files of /proc that say whose a process is.
struct ProcessOwner {
  std::string status;
  std::string auxv;
};

struct WorkloadProcess {
  TargetPath root;    // the files as it sees them
  TargetPath folder;  // its own, under /proc
  WorkloadOrigin origin = WorkloadOrigin::own;
  std::optional<int> pid;
  bool elsewhere = false;  // it lives in another container than railcheck
  bool held = false;       // it is a gate that has not started its command yet
  Strings command;
  Fact<Environment> environment;  // all of it, secrets included
  std::vector<ProcessOwner>
      owners;  // of the other live processes that the environment and libraries come from
  std::optional<std::string> caveat;
  Fact<std::string> status;  // read at once, since the process may be a short-lived `sleep`
  Fact<std::string> limits;
  std::string directory;
  std::vector<TargetPath> family;  // the folders of it and its workers

  // Empty if it is not set.
  std::string variable(std::string_view name) const;
  // A path as the process would take it: a relative one starts at its working directory.
  TargetPath path(std::string_view name) const { return root / directory / name; }
};

Result<WorkloadProcess> find_workload_process(const TargetPath& root, const WorkloadChoice& choice);

}  // namespace railcheck::collect
