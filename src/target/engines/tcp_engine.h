#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"
#include "model/traffic.h"
#include "target/engines/limits.h"

namespace railcheck::engines {

class TcpReceiver;

// One end of one TCP flow at a time. The receiver listens, and is closed once the sender has connected and
// run.
class TcpEngine {
 public:
  TcpEngine();
  TcpEngine(const TcpEngine&) = delete;
  TcpEngine& operator=(const TcpEngine&) = delete;
  ~TcpEngine();

  // On the end's address alone, at a port of the kernel's choice. It receives in the background.
  Result<int> listen(const TcpEnd& end, const TcpFlow& flow);
  Result<> close();

  Result<> connect(const TcpEnd& end, const TcpFlow& flow, const std::string& address, int port);
  // Bandwidth counts the bytes that the receiver has acknowledged. Latency is the whole round trip.
  Result<Figures> run();

 private:
  NumaPin pin_;
  std::unique_ptr<TcpReceiver> receiver_;
  TcpFlow flow_;
  std::string peer_;
  std::vector<Fd> streams_;
};

}  // namespace railcheck::engines
