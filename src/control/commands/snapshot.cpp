#include "model/snapshot.h"
#include <unistd.h>
#include <cerrno>
#include "base/clock.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/version.h"
#include "control/commands/commands.h"
#include "model/redact.h"
#include "model/subset.h"

namespace railcheck::commands {
namespace {

Result<uint64_t> random_key() {
  uint64_t key = 0;
  if (getentropy(&key, sizeof key) != 0) return fail_errno("cannot get random bytes", errno);
  return key;
}

}  // namespace

Result<ExitCode> TakeSnapshot::run() const {
  Inspection inspection = TRY(open_targets()).inspection;
  Snapshot snapshot{.version = std::string(version()),
                    .taken_at = utc_timestamp(unix_seconds()),
                    .note = join(inspection.notes(), " "),
                    .targets = std::move(inspection).take_hosts()};
  if (!only.empty()) TRY(keep_only(snapshot.targets, only));
  const Strings unreached = control::unreached(snapshot.targets);
  if (redacted) {
    const Progress progress("Redacting");
    redact(snapshot.targets, TRY(random_key()));
  }
  const TextSource json = [&](const TextSink& sink) { return write_snapshot(snapshot, sink); };
  TRY(control::write_pieces(json, json, output));
  leave_to_exit(std::move(snapshot.targets));
  return exit_after_telling(unreached);
}

}  // namespace railcheck::commands
