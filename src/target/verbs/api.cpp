#include "target/verbs/api.h"

namespace railcheck {

Result<VerbsApi> VerbsApi::bind(const Library& loaded) {
  return loaded.bind<VerbsApi>(Library::open({"libmlx5.so.1"}).value_or(Library()));
}

}  // namespace railcheck
