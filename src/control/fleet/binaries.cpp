#include "control/fleet/binaries.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <cerrno>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

namespace railcheck::fleet {
namespace {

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
