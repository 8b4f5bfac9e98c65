#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "control/fleet/selection.h"
#include "model/fact.h"

namespace railcheck::fleet {

// The user's own kubectl, so that their contexts and credential plug-ins work.
class Kubectl {
 public:
  Kubectl(const Selection& selection, Trace trace) : selection_(selection), trace_(std::move(trace)) {}

  // It is an error if nothing matches.
  Result<std::vector<Candidate>> find_pods() const;

  // The running pods of the node DaemonSet on the nodes of these pods; none if they may not be listed.
  std::vector<Candidate> find_node_pods(const std::vector<Candidate>& pods) const;

  // The JSON of all objects of a kind in a namespace, or with "" in the whole cluster.
  Fact<std::string> list(std::string_view kind, const std::string& kube_namespace) const;
  // Why a call has no answer: denied for a missing right, absent for a kind that the cluster lacks.
  static Gap gap_of(const Error& error);

  // Hands over a run's log piece by piece, each line behind its time, until it ends or the sink fails.
  Result<> stream_log(const Target& pod, const ContainerRun& run,
                      const std::function<Result<>(std::string_view)>& sink) const;

  Strings exec_command(const Target& pod, const Strings& remote, bool with_stdin) const;

  // Adds an ephemeral container beside the pod's serving container and returns its name. The container
  // ends by itself: when the process that ran kDebugCheckIn has ended, or if none does.
  Result<std::string> start_debug_container(const Target& pod) const;
  static constexpr std::string_view kDebugCheckIn = "echo $$ >/tmp/railcheck.pid; ";

 private:
  Strings command(const std::string& kube_namespace, Strings arguments) const;
  Result<std::string> output_of(const std::string& kube_namespace, Strings arguments) const;
  struct PodQuery {
    Strings arguments;
    std::string description;  // "matches the selector 'a=b' "
    bool of_groups = false;   // a LeaderWorkerSet's
  };
  Result<std::vector<PodQuery>> pod_queries() const;
  Result<std::vector<Candidate>> get_pods(const PodQuery& query, const Strings& nodes) const;
  void add_node_labels(std::vector<Candidate>& pods) const;

  const Selection& selection_;
  Trace trace_;
};

}  // namespace railcheck::fleet
