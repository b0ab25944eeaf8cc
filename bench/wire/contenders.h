// Each sends the work once over loopback TCP, inside this process, and checks that all of it arrived.
// Starting the server and connecting are outside the measurement.
#pragma once

#include <absl/time/time.h>

#include "workload.h"

namespace headrace::bench {

struct HeadraceRun {
  absl::Duration round_trip = absl::ZeroDuration();  // Added by a proxy.
  bool wait_for_each_ack = false;
};

// Default options, a producer per core, Order::kParallel, and a sink that validates each chunk and drops it.
Sample RunHeadrace(const ArrowWork& work, HeadraceRun run = {});
Sample RunHeadrace(const OpaqueWork& work);

// DoPut on a connection per stream, to a server that validates as ours does. Keeps no order between streams.
Sample RunFlight(const ArrowWork& work, int streams);

// Blocking sockets, read into one buffer per stream. No framing, checksums or order.
Sample RunSocket(const OpaqueWork& work, int streams);
// The same, but both ends compute our checksum of all the bytes.
Sample RunCheckedSocket(const OpaqueWork& work, int streams);

}  // namespace headrace::bench
