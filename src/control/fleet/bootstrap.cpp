#include "control/fleet/bootstrap.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <cerrno>

#include <atomic>

#include "base/file.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/quote.h"
#include "base/text.h"

namespace railcheck::fleet {
namespace {

constexpr std::string_view kMarker = "railcheck-bootstrap ";

// The script either becomes a verified cached copy, or says "send ARCH" and reads exactly that binary's
// bytes.
//  - It checks and runs the file from inside the folder, so nobody can swap the folder in between.
//  - An empty file is run first, which shows a noexec mount, and the space is taken before anything is
//    sent, which shows a full disk; either way the next folder is tried.
//  - dd writes the file itself, because a shell that gives up its stdout loses its stdin under kubectl;
//    and head -c would read past the binary.
//  - No lease runs yet, so `timeout`, where there is one, keeps dd from waiting for a stopped controller.
//  - With no folder to write in, the binary of a gate that holds there will do, if it is this one.
constexpr std::string_view kScript = R"sh(
say() { echo; echo "railcheck-bootstrap $*"; };
good() { [ -f "$1" ] && [ -O "$1" ] && [ "$(sha256sum <"$1")" = "$hash  -" ]; };
own() { [ -L "$1" ] && return 1; cd "$1" && [ -O . ] && chmod 700 .; };
room() { dd if=/dev/null of="$new" && chmod 755 "$new" && "./$new" && dd if=/dev/zero of="$new" bs="$size" count=1; };
tidy() { rm -f "$new"; rmdir "$dir" 2>/dev/null; };
for tool in uname id mkdir chmod dd sha256sum mv rm; do command -v $tool >/dev/null || { say lacks $tool; exit 1; }; done;
arch=$(uname -m); case $arch in @BINARIES@ *) say foreign "$arch"; exit 1;; esac;
new=@SCRATCH@; start=$PWD; user=$(id -u);
for base in "$TMPDIR" /tmp /var/tmp @FOLDERS@ /dev/shm "$HOME"; do
case $base in /*) dir=$base/railcheck-$user;; *) continue;; esac;
mkdir -m 700 "$dir" 2>/dev/null; own "$dir" 2>/dev/null || continue;
[ -x "$name" ] && good "$name" && exec "./$name" agent --start-in "$start";
room >/dev/null 2>&1 || { tidy; continue; };
timeout 9 true 2>/dev/null && limit="timeout @SECONDS@" || limit=;
say send "$arch"; $limit dd of="$new" bs="$size" count=1 iflag=fullblock conv=notrunc 2>/dev/null;
good "$new" || { tidy; say damaged; exit 1; };
why=$("./$new" --version 2>&1) || { tidy; say unfit $why; exit 1; };
@START@;
done;
for gate in /proc/[0-9]*; do read -r title 2>/dev/null <"$gate/comm" && [ "$title" = railcheck-hold ] && [ -O "$gate" ] || continue;
{ [ "$(sha256sum <&3)" = "$hash  -" ] && exec /proc/self/fd/3 agent --start-in "$start"; } 3<"$gate/exe"; done;
say nowhere; exit 1
)sh";

constexpr std::string_view kKeepAndStart =
    R"sh(for old in railcheck-*; do [ "$old" = "$name" ] || rm -f "$old"; done; mv -f "$new" "$name" && exec "./$name" agent --start-in "$start"; exit 1)sh";
constexpr std::string_view kStartAndRemove = R"sh(exec "./$new" agent --start-in "$start" --remove "$new")sh";

std::string scratch_name() {
  static std::atomic<int> serial = 0;
  return fmt::format("incoming-{}-{}-{}", unix_seconds(), getpid(), ++serial);
}

Failure explain_unfit(std::string_view loader) {
  if (contains(loader, "GLIBC_")) {
    return fail("its glibc is too old for this binary ({}); the release archives need only 2.28",
                loader.substr(loader.find("GLIBC_"), loader.find('\'') - loader.find("GLIBC_")));
  }
  if (contains(loader, "shared libraries")) return fail("railcheck cannot start there: {}", loader);
  if (contains(loader, "not found") || contains(loader, "No such file")) {
    return fail("it has no glibc, which railcheck needs; for a pod, use --debug-image with a glibc image");
  }
  return fail("railcheck cannot start there: {}", loader);
}

Failure explain_closed(const std::string& why) {
  if (contains(why, "exec: \"sh\"") || contains(why, "executable file `sh` not found")) {
    return fail(
        "the container has no shell; use --debug-image IMAGE (any glibc image with sh), or put railcheck in "
        "the image and give --agent-path");
  }
  if (contains(why, "Permission denied (") || contains(why, "Host key verification failed")) {
    return fail("{} (railcheck never answers a prompt: make plain ssh work first)", why);
  }
  return fail("{}", why);
}

// Acts on a line of the script.
Result<> answer_script(std::string_view line, Stream& stream, const std::vector<Binary>& binaries) {
  const std::string_view word = line.substr(0, line.find(' '));
  const std::string_view rest = trim(line.substr(word.size()));
  const Binary* wanted = find_where(binaries, [&](const Binary& binary) { return binary.arch == rest; });
  if (word == "send" && wanted != nullptr && stream.uploaded == 0) {
    stream.upload = TRY(read_file(wanted->path, wanted->size));
    return {};
  }
  if (word == "lacks") return fail("it has no `{}`; use --agent-path, or --debug-image for a pod", rest);
  if (word == "damaged") return fail("the binary did not arrive intact");
  if (word == "unfit") return explain_unfit(rest);
  const Binary& own = binaries.front();
  if (word == "foreign") {
    if (rest != "x86_64" && rest != "aarch64")
      return fail("it is {}; build railcheck for that, put it there, and give --agent-path", rest);
    return fail("it is {0} and this railcheck is {1}; put the {0} build at {2}/railcheck-{0}", rest, own.arch,
                parent_path(own.path));
  }
  if (word == "nowhere") {
    return fail(
        "no folder is writable, executable and has {} free (tried $TMPDIR, /tmp, /var/tmp, emptyDir mounts, "
        "/dev/shm, $HOME); mount an emptyDir, or use --agent-path or --debug-image",
        format_bytes(own.size));
  }
  return fail("the bootstrap said '{}'", word);
}

// True once the agent has greeted. Lines that are not ours are a login's chatter.
Result<bool> hear(std::string_view line, Stream& stream, const std::vector<Binary>& binaries) {
  if (line.starts_with(protocol::kGreetingPrefix)) {
    if (line == protocol::greeting()) return true;
    return fail("it runs '{}', but this is '{}'; they must match", line, protocol::greeting());
  }
  if (line.starts_with(kMarker) && !binaries.empty())
    TRY(answer_script(line.substr(kMarker.size()), stream, binaries));
  return false;
}

Result<Binary> describe_binary(const std::string& arch, const std::string& path) {
  constexpr size_t kHashDigits = 64;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return fail_errno(path, errno);
  // The same program checks the copy on the target.
  const ProcessOutput sum = TRY(run_process({.argv = {"sha256sum", path}}, Deadline::after(30)));
  const std::string_view hash =
      std::string_view(sum.output).substr(sum.output.starts_with('\\') ? 1 : 0, kHashDigits);
  if (sum.exit_code != 0 || hash.size() != kHashDigits)
    return fail("cannot hash {}: {}", path, last_line(sum.errors));
  return Binary{arch, path, std::string(hash), static_cast<size_t>(status.st_size)};
}

}  // namespace

std::string bootstrap_script(const std::vector<Binary>& binaries, const BootstrapOptions& options) {
  Strings cases;
  for (const Binary& binary : binaries) {
    cases.push_back(fmt::format("{0}) hash={1} size={2} name=railcheck-{1:.16};;", binary.arch, binary.sha256,
                                binary.size));
  }
  std::string script = replace_all(trim(kScript), "\n", " ");
  script = replace_all(script, "@BINARIES@", join(cases, " "));
  script = replace_all(script, "@SCRATCH@", scratch_name());
  script = replace_all(script, "@SECONDS@", fmt::format("{:.0f}", options.timeout_seconds + 1));
  script = replace_all(script, "@START@", options.no_cache ? kStartAndRemove : kKeepAndStart);
  return replace_all(script, "@FOLDERS@", shell_join(options.folders));
}

Result<> await_greeting(Stream& stream, const std::vector<Binary>& binaries, double timeout_seconds) {
  const Deadline deadline = Deadline::after(timeout_seconds);
  while (!deadline.passed()) {
    if (interrupted()) return fail("interrupted");
    const bool open = stream.pump(deadline.poll_ms(100));
    while (const std::optional<std::string> line = TRY(stream.reader.next_line())) {
      if (TRY(hear(trim(*line), stream, binaries))) return {};
    }
    if (!open) return explain_closed(stream.why_closed());
  }
  const std::string_view words = last_line(stream.error_tail);
  return fail("no agent answered within {} (--timeout){}{}", format_seconds(timeout_seconds),
              words.empty() ? "" : "; it last said: ", words);
}

Result<std::string> own_binary_path() { return real_path("/proc/self/exe"); }

Result<std::vector<Binary>> find_binaries() {
  const std::string own = TRY(own_binary_path());
  utsname system{};
  uname(&system);
  std::vector<Binary> binaries;
  binaries.push_back(TRY(describe_binary(system.machine, own)));
  for (const std::string arch : {"x86_64", "aarch64"}) {
    const std::string twin = fmt::format("{}/railcheck-{}", parent_path(own), arch);
    if (arch != system.machine && path_exists(twin)) binaries.push_back(TRY(describe_binary(arch, twin)));
  }
  return binaries;
}

}  // namespace railcheck::fleet
