#pragma once

// For the library of tests/stand_in/gpu.cpp.

#include <cstdlib>
#include <string>

#include "model/traffic.h"

namespace railcheck::test {

inline GpuRef stand_in_gpu(int index, bool amd = false) {
  return {"0000:f" + std::to_string(index) + ":00.0", amd};
}

// Set for the length of a scope.
class Variable {
 public:
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs
  explicit Variable(const char* name, const std::string& value = "1") : name_(name) {
    setenv(name, value.c_str(), 1);
  }
  ~Variable() { unsetenv(name_); }
  // NOLINTEND(concurrency-mt-unsafe)
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

 private:
  const char* name_;
};

}  // namespace railcheck::test
