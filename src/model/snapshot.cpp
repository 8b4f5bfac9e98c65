#include "model/snapshot.h"

#include "base/file.h"
#include "base/name_ranges.h"
#include "model/document.h"
#include "model/host_json.h"
#include "model/record_strings.h"

namespace railcheck {

std::string snapshot_to_json(const Snapshot& snapshot) {
  JsonWriter head;
  head.begin_object();
  write_member(head, "schema", kSchema);
  write_member(head, "kind", std::string("snapshot"));
  write_member(head, "version", snapshot.version);
  write_member(head, "taken_at", snapshot.taken_at);
  if (!snapshot.note.empty()) write_member(head, "note", snapshot.note);
  head.key("targets");
  // One target a line: indentation would triple a fleet's file, and grep still finds a host.
  std::string text = head.take() + "[";
  for (const Host& host : snapshot.targets) {
    text += &host == snapshot.targets.data() ? "\n" : ",\n";
    text += to_json(host);
  }
  return text + "\n]}\n";
}

Result<Snapshot> snapshot_from_json(std::string_view text) {
  Snapshot snapshot;
  // If the schema is newer, report that instead of the target that could not be read.
  Result<> decoded;
  const auto add_target = [&](JsonView element) -> Result<> {
    if (snapshot.targets.size() == kMaxExpandedNames) return fail("more than {} targets", kMaxExpandedNames);
    if (!decoded) return {};
    Result<Host> host = from_json<Host>(element);
    if (host && host->target.name.empty()) host = fail("it has no .target.name");
    if (host) {
      // An older railcheck filtered fewer secrets.
      if (auto& variables = host->workload.variables; variables.known())
        std::erase_if(*variables, [](const auto& entry) { return names_secret(entry.first); });
      hide_secrets(*host);
      snapshot.targets.push_back(*std::move(host));
    } else {
      decoded = fail("target {}: {}", snapshot.targets.size() + 1, host.error().message);
    }
    return {};
  };
  const JsonDocument document = TRY(JsonDocument::parse(text, "targets", add_target));
  const JsonView root = document.root();
  TRY(check_schema(root));
  if (root["kind"].string() != "snapshot")
    return fail("not a snapshot; `railcheck snapshot -o FILE` writes one");
  TRY(decoded);
  if (!root["targets"].elements().empty()) return fail(".targets: expected an array of objects");
  if (snapshot.targets.empty()) return fail("the snapshot has no targets");
  snapshot.version = root["version"].text();
  snapshot.taken_at = root["taken_at"].text();
  snapshot.note = without_secrets(root["note"].text());
  return snapshot;
}

Result<Snapshot> read_snapshot(const std::string& path) {
  const std::string text = TRY(read_input(path, kMaxDocumentBytes));
  return with_context(path, snapshot_from_json(text));
}

}  // namespace railcheck
