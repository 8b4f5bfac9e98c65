#include "base/library.h"

#include <dlfcn.h>
#include <link.h>

namespace railcheck {

Result<Library> Library::open(const Strings& names) {
  std::string first_error;
  for (const std::string& name : names) {
    if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      link_map* map = nullptr;
      const bool mapped = dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0;
      return Library(handle, mapped ? map->l_name : name);
    }
    const char* error = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread
    if (first_error.empty() && error != nullptr) first_error = error;
  }
  return fail("{}", first_error);
}

Library::Symbol Library::find(const char* name, const char* older_name) const {
  void* address = handle_ == nullptr ? nullptr : dlsym(handle_, name);
  return address == nullptr && older_name != nullptr ? find(older_name) : Symbol{address};
}

Library::Symbol Library::require(const char* name) {
  const Symbol symbol = find(name);
  if (symbol.address == nullptr && missing_.empty()) missing_ = name;
  return symbol;
}

}  // namespace railcheck
