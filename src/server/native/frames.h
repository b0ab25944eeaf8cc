// Between the frames of the wire and the plain values of the server's core.
#pragma once

#include <cstddef>

#include "headrace.pb.h"
#include "server/core/messages.h"
#include "sink/transaction.h"

namespace headrace::server {

// Refuses a message that no correct client sends. `payload_bytes` is the length that its frame declares.
absl::Status CheckShape(const pb::Data& data, size_t payload_bytes);

Message MessageFrom(const pb::Data& data);
LoanRequest LoanRequestFrom(const pb::LoanRequest& request);
Totals TotalsFrom(const pb::Finalize& finalize);
Attempt AttemptFrom(const pb::Finalize& finalize);

void FillAck(const Credit& credit, pb::Ack& ack);
pb::Ended EndedWith(const sink::Ending& ending);

}  // namespace headrace::server
