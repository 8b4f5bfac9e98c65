#pragma once

#include <string>

#include "base/containers.h"
#include "base/result.h"

namespace railcheck {

// A shared library loaded at run time. It is never unloaded: drivers leave threads and exit handlers behind.
class Library {
 public:
  // The address of a function, which converts to a pointer of that function's type.
  struct Symbol {
    void* address = nullptr;
    template <typename Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Library() = default;  // has no symbols
  // The first of `names` that loads; the error is the loader's message for the first.
  static Result<Library> open(const Strings& names);

  // Null if the library has neither name.
  Symbol find(const char* name, const char* older_name = nullptr) const;
  // The same, but a missing symbol makes bind() fail.
  Symbol require(const char* name);

  // Makes a struct whose first member is `Library library`, and whose functions are declared like this:
  //   int (*init)() = library.require("init");
  template <typename Api, typename... Members>
  Result<Api> bind(const Members&... more) const {
    Api api{*this, more...};
    if (!api.library.missing_.empty()) return fail("{} has no {}", path_, api.library.missing_);
    return api;
  }

  // The file that the loader chose.
  const std::string& path() const { return path_; }

 private:
  Library(void* handle, std::string path) : handle_(handle), path_(std::move(path)) {}

  void* handle_ = nullptr;
  std::string path_;
  std::string missing_;  // the first required symbol that it lacks
};

}  // namespace railcheck
