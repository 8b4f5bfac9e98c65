#include "parsers/pod_events.h"

#include "base/text.h"
#include "model/kubernetes.h"
#include "parsers/capture.h"

namespace railcheck::parsers {
namespace {

// "0/4 nodes are available: 1 node(s) had untolerated taint, 3 Insufficient rdma/ib. preemption: 0/4 ..."
void read_scheduler_message(PodEvents& events, std::string_view line) {
  const size_t available = line.find(" nodes are available:");
  const size_t start = line.find_last_not_of("0123456789/", available - 1) + 1;
  const std::string_view message = line.substr(start, line.find(" preemption:", start) - start);
  // With DRA, a remark of the step before preemption stands between the two.
  events.message = excerpt(message.substr(0, message.find(" no new claims to deallocate")));
  events.nodes = to_index(number_after(message, "/").value_or(0));
  events.shortages.clear();
  const std::vector<std::string_view> words = split_words(message);
  for (size_t i = 1; i + 1 < words.size() && events.shortages.size() < kMaxRuns; ++i) {
    if (words[i] != "Insufficient") continue;
    const std::string_view name = words[i + 1].substr(0, words[i + 1].find_last_not_of(".,\"'") + 1);
    events.shortages.push_back({excerpt(name), to_index(parse_double(words[i - 1]).value_or(0))});
  }
}

bool is_device_error(std::string_view line) {
  if (contains_any(line, {"UnexpectedAdmissionError", "Allocate failed"})) {
    const std::vector<std::string_view> words = split_words(line);
    return any_of(words, is_rdma_resource);
  }
  return contains_any(line, {"lstat /dev/infiniband/", "GUID is not valid"});
}

}  // namespace

PodEvents* PodEventsReader::pod_of(std::string_view line, bool add) {
  const std::string_view named = word_after(line, contains(line, " Pod/") ? " Pod/" : " pod/");
  const std::string_view name = named.empty() ? described_ : named;
  PodEvents* known = find_where(pods_, [&](const PodEvents& events) { return events.pod == name; });
  if (known != nullptr || !add || pods_.size() > kMaxRuns) return known;
  return &pods_.emplace_back(PodEvents{.pod = std::string(name)});
}

// kubectl describe gives a pod's name first, above its namespace; its volumes have names too. In JSON and
// YAML an event names its object ahead of its message.
void PodEventsReader::read_name(std::string_view line) {
  if (line.starts_with("Name:")) {
    last_name_ = word_after(line, "Name:");
    if (described_.empty()) described_ = last_name_;
  } else if (line.starts_with("Namespace:")) {
    described_ = last_name_;
  } else if (line.starts_with("involvedObject:") || line.starts_with("\"involvedObject\":")) {
    in_involved_object_ = true;
  } else if (in_involved_object_ && (line.starts_with("name:") || line.starts_with("\"name\":"))) {
    described_ = word_after(line, "name");
    in_involved_object_ = false;
  }
}

bool PodEventsReader::feed(std::string_view line, std::string_view /*sender*/) {
  read_name(line);
  if (const size_t at = line.find(" nodes are available:"); at != std::string_view::npos && at > 0) {
    PodEvents* events = pod_of(line, true);
    if (events == nullptr || contains(line.substr(0, at), "preemption:")) return false;
    read_scheduler_message(*events, line);
    events->started = false;
  } else if (is_device_error(line)) {
    if (PodEvents* events = pod_of(line, true)) {
      events->device_error = excerpt(line);
      events->started = false;
    }
  } else if (!pods_.empty() && contains_any(line, {"Successfully assigned", "Started container"})) {
    // Events are not listed in order, and a node refuses a device only after the pod was assigned to it.
    PodEvents* events = pod_of(line, false);
    if (events != nullptr && (events->device_error.empty() || contains(line, "Started")))
      events->started = true;
  }
  return false;
}

void PodEventsReader::finish(Capture& capture, const std::string& /*label*/) {
  if (pods_.size() > kMaxRuns)
    add_unique(capture.left_out, fmt::format("only the first {} runs or pods were read", kMaxRuns));
  capture.pods = std::move(pods_);
}

bool is_rdma_resource(std::string_view resource) {
  return contains(resource, "/") &&
         (names_rdma(resource) || contains_any(lower(resource), {"sriov", "hostdev", "rail", "vnic"}));
}

}  // namespace railcheck::parsers
