#include "lake/ownership.h"

#include <xxhash.h>

#include <algorithm>
#include <optional>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "lake/disk.h"

namespace headrace::lake {
namespace {

constexpr char kMarkerFolder[] = ".owner/";
constexpr absl::Duration kRenewalInterval = absl::Seconds(1);
// A process trusts a renewal for this long. So Adopt waits as long, for the last owner's processes to stop.
constexpr absl::Duration kAnswerLifetime = absl::Seconds(2);
constexpr absl::Duration kLongestWaitToWrite = absl::Milliseconds(500);
// Adopt raises the counter by this much, to stay ahead of a renewal that the last owner makes at the same
// moment.
constexpr int64_t kAdoptionLead = 1000;

struct Marker {
  static std::optional<Marker> Parse(std::string_view name) {
    const std::vector<std::string> parts = absl::StrSplit(name, '.');
    int64_t counter = 0;
    if (parts.size() != 4 || !absl::SimpleAtoi(parts[2], &counter)) return std::nullopt;
    return Marker{parts[0], parts[1], counter, parts[3]};
  }
  std::string Name() const { return absl::StrCat(lake, ".", folder, ".", counter, ".", token); }

  std::string lake;
  std::string folder;
  int64_t counter = 0;
  std::string token;  // Random. It tells apart two copies that have reached the same counter.
};

std::string ShortHash(std::string_view text) {
  return absl::StrCat(absl::Hex(XXH3_64bits(text.data(), text.size())));
}

absl::StatusOr<std::vector<Marker>> ListMarkers(const FileStore& storage, const std::string& data_path) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> names, storage.List(data_path + kMarkerFolder));
  std::vector<Marker> markers;
  for (const std::string& name : names) {
    if (std::optional<Marker> marker = Marker::Parse(name)) markers.push_back(*std::move(marker));
  }
  return markers;
}

absl::Status NotTheOwner(const std::string& data_path, std::string_view why) {
  return absl::FailedPreconditionError(absl::StrCat(
      "this catalog does not own the files in ", Printable(data_path), ": ", why,
      ". It can be read, but a write could delete files that the owner needs. If it is to take the owner's "
      "place, run `headrace adopt`"));
}

}  // namespace

bool HasMarker(const std::string& folder, const std::string& lake_id) {
  const auto markers = ListMarkers(*LocalStorage(), folder);
  return markers.ok() && std::ranges::count(*markers, ShortHash(lake_id), &Marker::lake) > 0;
}

absl::Status Ownership::Check(bool must_be_sure) {
  MutexLock lock(mutex_);
  const absl::Time now = SteadyNow();
  const bool is_known = owner_at_ != absl::InfinitePast();
  const bool is_fresh = now - owner_at_ < kAnswerLifetime;
  const bool needs_answer = !is_known || (must_be_sure && !is_fresh);
  if (!renewing_ && (needs_answer || now - last_start_ >= kRenewalInterval)) {
    if (renewer_.joinable()) renewer_.join();
    if (!needs_answer)
      renewer_ = StartStoppableThread("hr-owner", [this, now](auto) { RenewAndRecord(now); });
    renewing_ = true;
    last_start_ = now;
    if (needs_answer) {
      lock.Unlock();
      RenewAndRecord(now);
      lock.Lock();
    }
  }
  if (is_fresh) return absl::OkStatus();
  if (needs_answer) {
    while (renewing_) renewal_has_ended_.Wait(mutex_);
    return last_result_;
  }
  const absl::Time deadline = last_start_ + kLongestWaitToWrite;
  while (renewing_ && SteadyNow() < deadline) renewal_has_ended_.WaitFor(mutex_, deadline - SteadyNow());
  return owner_at_ != absl::InfinitePast() ? absl::OkStatus() : last_result_;
}

void Ownership::RenewAndRecord(absl::Time start) {
  const absl::Status result = CatchExceptions("the lake", [this] { return Renew(/*adopt=*/false); });
  const MutexLock lock(mutex_);
  if (result.ok()) owner_at_ = start;
  if (absl::IsFailedPrecondition(result)) owner_at_ = absl::InfinitePast();
  last_result_ = result;
  renewing_ = false;
  renewal_has_ended_.NotifyAll();
}

absl::Status Ownership::Adopt() {
  HEADRACE_RETURN_IF_ERROR(Renew(/*adopt=*/true));
  Sleep(kAnswerLifetime);
  return absl::OkStatus();
}

absl::Status Ownership::Renew(bool adopt) const {
  // Machines that share a folder have only its path in common. On one machine, a folder may be moved.
  std::string folder = site_.data_path;
  if (!site_.is_shared) {
    HEADRACE_RETURN_IF_ERROR(MakeOuterFolders(site_.data_path));
    HEADRACE_ASSIGN_OR_RETURN(folder, FileIdentity(site_.data_path));
  }
  Marker next = {
      .lake = ShortHash(site_.lake_id), .folder = ShortHash(folder), .token = RandomId().substr(0, 16)};
  // List the markers before reading the catalog. The catalog's counter is then at least that of any marker of
  // its own.
  HEADRACE_ASSIGN_OR_RETURN(std::vector<Marker> markers, ListMarkers(*site_.storage, site_.data_path));
  // Shared lakes keep their loads apart, and so two of them may have one data path.
  std::erase_if(markers, [&](const Marker& marker) { return site_.is_shared && marker.lake != next.lake; });

  const auto raise_counter = [&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const std::string place, site_.catalog_file.empty()
                                                           ? DatabaseIdentity(db)
                                                           : FileIdentity(site_.catalog_file));
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> record, OwnSetting(db, kOwnerSetting));
    const std::pair<std::string, std::string> name_and_place = absl::StrSplit(record.value_or(""), ' ');
    const Marker last = Marker::Parse(name_and_place.first).value_or(Marker());
    if (!adopt && last.folder == next.folder && name_and_place.second != place)
      return NotTheOwner(site_.data_path, "it is a copy, or has been restored");
    next.counter = last.counter + 1;
    for (const Marker& marker : markers) {
      if (marker.folder != next.folder) continue;
      if (adopt) {
        next.counter = std::max(next.counter, marker.counter + kAdoptionLead);
      } else if (marker.lake != next.lake) {
        return NotTheOwner(site_.data_path, "they are those of another lake");
      } else if (marker.counter >= last.counter && marker.token != last.token) {
        return NotTheOwner(site_.data_path,
                           "it has been restored to an earlier time, or a copy has adopted them");
      }
    }
    return StoreOwnSetting(db, kOwnerSetting, next.Name() + " " + place);
  };
  const absl::Status raised = catalog_.Write(raise_counter, {.unguarded = true});
  // Don't report an unknown outcome, which the caller would take to be that of its load.
  HEADRACE_RETURN_IF_ERROR(IsUnknownOutcome(raised) ? absl::UnavailableError(raised.message()) : raised);

  const std::string marker_folder = site_.data_path + kMarkerFolder;
  HEADRACE_RETURN_IF_ERROR(site_.storage->MakeFolder(marker_folder));
  HEADRACE_ASSIGN_OR_RETURN(const auto file, site_.storage->Create(marker_folder + next.Name()));
  // A local marker needs no sync: if a power cut loses it, the markers are merely behind the catalog. But an
  // adoption's marker must last, since it ends another catalog's ownership.
  if (adopt || site_.storage->is_remote()) HEADRACE_RETURN_IF_ERROR(file->Finish());
  if (adopt) HEADRACE_RETURN_IF_ERROR(site_.storage->SyncFolder(marker_folder));
  for (const Marker& marker : markers) site_.storage->RemoveFile(marker_folder + marker.Name()).IgnoreError();
  return absl::OkStatus();
}

}  // namespace headrace::lake
