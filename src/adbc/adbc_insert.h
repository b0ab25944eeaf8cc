// One transaction of the ADBC sink.
#pragma once

#include <memory>

#include "adbc/store.h"

namespace headrace::adbc {

// Returns Blocked() while another load has the table in a way that excludes this one.
absl::StatusOr<std::unique_ptr<Insert>> BeginInsert(std::shared_ptr<Store> store,
                                                    const InsertContext& context, const Waker& waker);

}  // namespace headrace::adbc
