#include "lake/store.h"

#include <arrow/util/utf8.h>

#include "base/status.h"
#include "lake/catalog/files.h"
#include "lake/keys/publisher.h"

namespace headrace::lake {
namespace {

absl::Status CheckMessageText(const std::string& message) {
  constexpr size_t kMaxMessageBytes = 65536;
  arrow::util::InitializeUTF8();
  if (message.size() <= kMaxMessageBytes && message.find('\0') == std::string::npos &&
      arrow::util::ValidateUTF8(message)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("a commit message is at most 64 KiB of UTF-8, without NUL");
}

}  // namespace

Store::Store(Site site, const LakeOptions& lake_options)
    : options(lake_options),
      attach_statement(site.attach_statement),
      data_path(site.data_path),
      working_folder(site.working_folder),
      is_shared(site.is_shared),
      // Two catalogs that were given one data path must not clear away each other's loads.
      staging_path(data_path + (is_shared ? ".staging-" + site.lake_id + "/" : ".staging/")),
      storage(site.storage),
      catalog(std::move(site.connect), std::move(site.connection), site.stored_data_path, site.patience,
              lake_options.commit_message),
      ownership(catalog, site),
      leases(catalog, lake_options.lease),
      publisher(std::make_unique<Publisher>(*this)) {
  catalog.GuardWrites([this] { return ownership.CheckForWriting(); });
}

Store::~Store() = default;

absl::StatusOr<std::shared_ptr<Store>> Store::Open(const std::string& location, const LakeOptions& options) {
  if (options.lease < absl::Milliseconds(100) || options.lease > absl::Hours(24)) {
    return absl::InvalidArgumentError("the lease time must be from 100ms to 24h");
  }
  HEADRACE_RETURN_IF_ERROR(CheckMessageText(options.commit_message));
  HEADRACE_ASSIGN_OR_RETURN(Site site, Site::Open(location, options));
  return std::make_shared<Store>(std::move(site), options);
}

std::string Store::Absolute(const std::string& path) const {
  if (IsInDataPath(path)) return data_path + path;
  return path.starts_with(kWorkingFolderMark) ? working_folder + path.substr(kWorkingFolderMark.size())
                                              : path;
}

void Store::Locate(ListedFile& file) const {
  file.path = Absolute(file.path);
  if (!file.deletes.path.empty()) file.deletes.path = Absolute(file.deletes.path);
  file.storage = storage;
}

}  // namespace headrace::lake
