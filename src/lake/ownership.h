// A lake's files have one owner. A copy of its catalog, or one that was restored to an earlier time, names
// the same files. It would take the owner's newer files for the leftovers of dead loads, and delete older
// ones that the owner still lists. So only the owner may write.
//
// The catalog records where it itself is stored, and a counter. An empty *marker* file under the data path
// has the counter in its name. A process that writes raises the counter about once a second: first in the
// catalog, and then on the marker. So a catalog is not the owner if it finds itself in another place than it
// recorded, or finds a marker that is ahead of it.
//
// Each marker also names the folder that it was made in. In a copy of the folder it means nothing, and the
// first catalog to write there becomes the owner.
#pragma once

#include <string>
#include <thread>

#include "base/mutex.h"
#include "lake/site.h"

namespace headrace::lake {

// Whether the local folder has a marker of this lake.
bool HasMarker(const std::string& folder, const std::string& lake_id);

// Thread-safe, but not for use inside a transaction.
//
// A *renewal* checks the markers and raises the counter. One runs at a time (`renewing_`). What a check does
// depends on the age of the last one that succeeded (`owner_at_`):
// - Unknown, at first or after a refusal: the caller renews, or waits for the renewal that is running.
// - Fresh, for two seconds: the check passes at once. About once a second it starts a renewal on the thread
//   `renewer_`, so that commits need not wait for the storage.
// - Stale: a check for deleting acts as if the answer were unknown. A check for writing waits half a second
//   at most for the renewal, and passes unless that is refused.
class Ownership {
 public:
  Ownership(Catalog& catalog, const Site& site) : catalog_(catalog), site_(site) {}

  // FailedPrecondition unless this catalog was the owner a moment ago. While the storage is slow or out of
  // reach, CheckForWriting goes by the last answer, and CheckForDeleting waits or fails.
  absl::Status CheckForWriting() { return Check(/*must_be_sure=*/false); }
  absl::Status CheckForDeleting() { return Check(/*must_be_sure=*/true); }

  // Makes this catalog the owner. Returns once the processes of the last owner have stopped writing.
  absl::Status Adopt();

 private:
  absl::Status Check(bool must_be_sure);
  // Raises the counter. Unless `adopt` is set, first checks that this catalog is the owner.
  absl::Status Renew(bool adopt) const;
  void RenewAndRecord(absl::Time start);

  Catalog& catalog_;
  const Site& site_;

  Mutex mutex_;  // Never held during a renewal.
  CondVar renewal_has_ended_;
  bool renewing_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Time last_start_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Status last_result_ ABSL_GUARDED_BY(mutex_);
  // The start of the last renewal that succeeded. The infinite past if there was none, or a refusal since.
  absl::Time owner_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  std::jthread renewer_ ABSL_GUARDED_BY(mutex_);  // Last, so that it is joined first.
};

}  // namespace headrace::lake
