#include "sources/new_files.h"

#include <filesystem>
#include <map>
#include <set>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "headrace/ingest.h"
#include "ingest/limits.h"
#include "io/digest.h"
#include "pipeline/read_rows.h"

namespace headrace::sources {
namespace {

// A part's name is a hash of the file's full path. Its fingerprint is two hashes of this size: the *stamp*,
// of the file's size and time, and one of its bytes. Sinks store these, so they must never change.
constexpr size_t kHashBytes = 8;

struct Candidate {
  const io::SourceFile* file = nullptr;
  std::string name;
};

std::string BytesOf(const io::Digest& digest) {
  std::string bytes;
  return absl::HexStringToBytes(digest.Hex(), &bytes) ? bytes : "";
}

std::string HashOf(std::string_view text) {
  io::Digest digest;
  digest.Add(text);
  return BytesOf(digest);
}

std::string StampOf(const io::SourceFile& file) {
  return HashOf(absl::StrCat(file.size, " ", file.modified.tv_sec, " ", file.modified.tv_nsec))
      .substr(0, kHashBytes);
}

// An object on S3 is not fetched twice for this, so there only the stamp counts.
absl::StatusOr<std::string> ContentHashOf(const io::SourceFile& file, const std::stop_token& stop) {
  constexpr int64_t kPieceBytes = int64_t{1} << 20;
  if (file.s3) return StampOf(file);
  HEADRACE_ASSIGN_OR_RETURN(const auto input, FromArrow(io::OpenAtAnyOffset(file)));
  io::Digest digest;
  for (int64_t offset = 0, size = static_cast<int64_t>(file.size); offset < size; offset += kPieceBytes) {
    if (stop.stop_requested()) return pipeline::LoadStopped();
    HEADRACE_ASSIGN_OR_RETURN(const auto piece,
                              FromArrow(input->ReadAt(offset, std::min(kPieceBytes, size - offset))));
    digest.Add(std::string_view(*piece));
  }
  return BytesOf(digest).substr(0, kHashBytes);
}

// Links among a file's folders are resolved, so that it has one name however it is reached.
absl::StatusOr<std::vector<Candidate>> NameFiles(const std::vector<io::SourceFile>& files) {
  std::vector<Candidate> candidates;
  std::map<std::filesystem::path, std::filesystem::path> real_folders;
  std::set<std::string> seen;
  for (const io::SourceFile& file : files) {
    if (!file.regular)
      return RefusedError(file.name + " is not a file, so --new-files-only cannot tell whether it is new");
    // An empty file is often one that is about to be written, so it is left for a later run.
    if (file.size == 0) continue;
    std::filesystem::path path = file.path;
    if (!file.s3) {
      const auto [folder, is_new] = real_folders.try_emplace(path.parent_path());
      if (is_new) folder->second = std::filesystem::canonical(std::filesystem::absolute(path).parent_path());
      path = folder->second / path.filename();
    }
    std::string name = HashOf(path.native());
    if (seen.insert(name).second) candidates.push_back({&file, std::move(name)});
  }
  return candidates;
}

absl::Status CheckUnchanged(const io::SourceFile& file, const LoadState& stored, const std::string& table,
                            const std::stop_token& stop) {
  if (stored.fingerprint.starts_with(StampOf(file))) return absl::OkStatus();
  // A copy or a restore from a backup gives a file a new time, but the same bytes.
  HEADRACE_ASSIGN_OR_RETURN(const std::string content, ContentHashOf(file, stop));
  if (stored.fingerprint.ends_with(content)) return absl::OkStatus();
  const std::optional<int64_t> snapshot = stored.receipt.snapshot;
  return RefusedError(absl::StrCat(
      file.name, " has changed since it was loaded into ", Quoted(table),
      snapshot ? absl::StrCat(" in snapshot ", *snapshot) : "",
      ", so nothing was loaded. To load it again, delete its rows with `headrace delete` and give it a new "
      "name, or go back "
      "to before its load with `headrace table restore`. To keep the rows as they are, move the file away"));
}

// Drops the candidates that the table has.
absl::Status DropLoaded(Ingest& ingest, const std::string& table, const std::stop_token& stop,
                        std::vector<Candidate>& candidates) {
  std::vector<Candidate> left;
  for (size_t first = 0; first < candidates.size(); first += ingest::kMaxRequestLabels) {
    const auto some =
        std::span(candidates).subspan(first, std::min(ingest::kMaxRequestLabels, candidates.size() - first));
    std::vector<std::string> names;
    for (const Candidate& candidate : some) names.push_back(candidate.name);
    const auto ask = [&](auto done) { ingest.LookupParts(table, names, std::move(done)); };
    HEADRACE_ASSIGN_OR_RETURN(const auto states, pipeline::Await<std::vector<LoadState>>(stop, ask));
    if (states.size() != some.size()) return absl::InternalError("the sink did not answer for every file");
    for (size_t i = 0; i < some.size(); ++i) {
      if (states[i].phase == LoadState::Phase::kAbsent) {
        left.push_back(some[i]);
      } else {
        HEADRACE_RETURN_IF_ERROR(CheckUnchanged(*some[i].file, states[i], table, stop));
      }
    }
  }
  candidates = std::move(left);
  return absl::OkStatus();
}

absl::StatusOr<Receipt> LoadAsParts(Ingest& ingest, const FileSource& all,
                                    std::span<const Candidate> candidates, LoadSpec spec,
                                    const FileOptions& options) {
  std::vector<io::SourceFile> files;
  for (const Candidate& candidate : candidates) {
    // The load fails if the file changes after it was listed, so this hash is of the bytes that it reads.
    HEADRACE_ASSIGN_OR_RETURN(const std::string content, ContentHashOf(*candidate.file, options.stop));
    spec.parts.push_back({candidate.name, StampOf(*candidate.file) + content});
    files.push_back(*candidate.file);
  }
  return all.With(std::move(files))->Load(ingest, std::move(spec));
}

}  // namespace

absl::StatusOr<Receipt> LoadNewFiles(Ingest& ingest, const FileSource& all, const LoadSpec& spec,
                                     const FileOptions& options) {
  if (spec.replace)
    return RefusedError("--replace with --new-files-only would lose the rows of the old files");
  HEADRACE_ASSIGN_OR_RETURN(std::vector<Candidate> fresh, NameFiles(all.files()));
  const size_t listed = fresh.size();
  HEADRACE_RETURN_IF_ERROR(DropLoaded(ingest, spec.table, options.stop, fresh));
  const bool is_one_transaction =
      (!spec.label.empty() && !spec.label_is_only_a_name) || !spec.replace_where.empty() || spec.position;
  if (is_one_transaction && fresh.size() > ingest::kMaxSourceParts) {
    return RefusedError(
        absl::StrCat("there are ", fresh.size(),
                     " new files, but with a label, a position or --replace-where the limit is ",
                     ingest::kMaxSourceParts));
  }
  Receipt total = {.label = spec.label};
  size_t loaded = 0;
  for (LoadSpec next = spec; !fresh.empty();) {
    const size_t count = std::min(fresh.size(), ingest::kMaxSourceParts);
    absl::StatusOr<Receipt> receipt = LoadAsParts(ingest, all, std::span(fresh).first(count), next, options);
    if (absl::IsAlreadyExists(receipt.status())) {
      // Another run may have loaded some of the files first. The rest are still to do.
      const size_t before = fresh.size();
      HEADRACE_RETURN_IF_ERROR(DropLoaded(ingest, spec.table, options.stop, fresh));
      if (fresh.size() == before) return receipt;
      if (options.on_restart) options.on_restart(receipt.status());
      continue;
    }
    HEADRACE_RETURN_IF_ERROR(receipt.status());
    if (options.on_commit) IgnoreExceptions(options.on_commit);
    receipt->rows += total.rows;
    receipt->bytes += total.bytes;
    receipt->bad_rows += total.bad_rows;
    total = *std::move(receipt);
    loaded += count;
    fresh.erase(fresh.begin(), fresh.begin() + static_cast<ptrdiff_t>(count));
    next.label.clear();
    next.attempt = 0;
  }
  if (options.on_notice && loaded < listed)
    IgnoreExceptions([&] {
      options.on_notice(absl::StrCat("passed over ", listed - loaded, " of ", listed,
                                     " files, which the table has already"));
    });
  return total;
}

}  // namespace headrace::sources
