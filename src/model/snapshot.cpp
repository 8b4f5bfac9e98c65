#include "model/snapshot.h"

#include <deque>

#include "base/name_ranges.h"
#include "base/parallel.h"
#include "base/secrets.h"
#include "model/document.h"
#include "model/host_json.h"

namespace railcheck {

namespace {

Result<Host> host_from_json(JsonView element, RepeatedValues& repeated) {
  Decoder decoder;
  decoder.filter_string = remove_secrets;
  decoder.repeated = &repeated;
  Host host = TRY(from_json<Host>(element, decoder));
  if (host.target.name.empty()) return fail("it has no .target.name");
  // An older railcheck filtered fewer secrets.
  if (auto& variables = host.workload.variables; variables.known())
    std::erase_if(*variables, [](const auto& entry) { return names_secret(entry.first); });
  return host;
}

}  // namespace

Result<> write_snapshot(const Snapshot& snapshot, const TextSink& sink) {
  JsonWriter head;
  head.begin_object();
  write_member(head, "schema", kSchema);
  write_member(head, "kind", std::string("snapshot"));
  write_member(head, "version", snapshot.version);
  write_member(head, "taken_at", snapshot.taken_at);
  if (!snapshot.note.empty()) write_member(head, "note", snapshot.note);
  head.key("targets");
  // One target a line: indentation would triple a fleet's file, and grep still finds a host.
  TRY(sink(head.take() + "[\n"));
  // While one thread writes a batch, the others encode the next.
  constexpr size_t kAtOnce = 64;
  const std::vector<Host>& hosts = snapshot.targets;
  Strings ready;
  for (size_t first = 0; first < hosts.size() || !ready.empty();) {
    Strings lines(std::min(kAtOnce, hosts.size() - first));
    Result<> written;
    parallel_for(lines.size() + 1, computing_threads(), [&](size_t job) {
      if (job > 0) {
        const size_t index = first + job - 1;
        lines[job - 1] = to_json(hosts[index]) + (index + 1 < hosts.size() ? ",\n" : "\n");
      } else {
        for (size_t i = 0; i < ready.size() && written; ++i) written = sink(ready[i]);
      }
    });
    TRY(written);
    first += lines.size();
    ready = std::move(lines);
  }
  return sink("]}\n");
}

Result<Snapshot> snapshot_from_json(std::string text) {
  std::deque<std::optional<Result<Host>>> hosts;
  const JsonDocument document = TRY([&] {
    RepeatedValues repeated;
    WorkQueue decoders;
    return JsonDocument::parse_owned(std::move(text), "targets",
                                     [&](const JsonDocument& element) -> Result<> {
                                       if (hosts.size() == kMaxExpandedNames)
                                         return fail("more than {} targets", kMaxExpandedNames);
                                       decoders.add([element, &repeated, &host = hosts.emplace_back()] {
                                         host.emplace(host_from_json(element.root(), repeated));
                                       });
                                       return {};
                                     });
  }());
  // If the schema is newer, report that instead of a target that could not be read.
  const JsonView root = document.root();
  TRY(check_schema(root));
  if (root["kind"].string() != "snapshot")
    return fail("not a snapshot; `railcheck snapshot -o FILE` writes one");
  Snapshot snapshot;
  snapshot.targets.reserve(hosts.size());
  for (std::optional<Result<Host>>& decoded : hosts) {
    Result<Host>& host = *decoded;
    if (!host) return fail("target {}: {}", snapshot.targets.size() + 1, host.error().message);
    snapshot.targets.push_back(*std::move(host));
  }
  if (!root["targets"].elements().empty()) return fail(".targets: expected an array of objects");
  if (snapshot.targets.empty()) return fail("the snapshot has no targets");
  snapshot.version = root["version"].text();
  snapshot.taken_at = root["taken_at"].text();
  snapshot.note = without_secrets(root["note"].text());
  return snapshot;
}

Result<Snapshot> read_snapshot(const std::string& path) {
  return with_context(path, snapshot_from_json(TRY(read_input(path, kMaxSnapshotBytes))));
}

}  // namespace railcheck
