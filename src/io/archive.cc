#include "io/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <utility>

#include <arrow/buffer.h>

#include "base/text.h"

namespace headrace::io {

class Archive::MemberStream final : public SequentialStream {
 public:
  explicit MemberStream(std::shared_ptr<Archive> archive) : archive_(std::move(archive)) {}

 private:
  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override {
    const la_ssize_t count = archive_read_data(archive_->reader_.get(), out, size);
    if (count < 0) return archive_->LastError();
    return count;
  }

  const std::shared_ptr<Archive> archive_;
};

std::optional<Archive::Kind> Archive::Detect(std::string_view start) {
  using std::string_view_literals::operator""sv;
  if (start.starts_with("PK\3\4")) return Kind::kZip;
  if (start.starts_with("\xfd\x37zXZ")) return Kind::kXz;
  const std::string_view magic = start.substr(std::min<size_t>(start.size(), 257));
  if (magic.starts_with("ustar\0"sv) || magic.starts_with("ustar  \0"sv)) return Kind::kTar;
  return std::nullopt;
}

Archive::Archive(std::shared_ptr<arrow::io::InputStream> bytes)
    : bytes_(std::move(bytes)), reader_(archive_read_new(), archive_read_free) {
  if (!reader_) throw std::bad_alloc();
}

arrow::Result<std::shared_ptr<Archive>> Archive::Open(Kind kind,
                                                      std::shared_ptr<arrow::io::InputStream> bytes) {
  const auto read = [](archive*, void* context, const void** out) -> la_ssize_t {
    Archive& self = *static_cast<Archive*>(context);
    self.read_error_ = self.bytes_->Read(256 << 10).Value(&self.piece_);
    if (!self.read_error_.ok()) return ARCHIVE_FATAL;
    *out = self.piece_->data();
    return self.piece_->size();
  };
  const auto seek = [](archive*, void* context, la_int64_t offset, int whence) -> la_int64_t {
    auto& file = dynamic_cast<arrow::io::RandomAccessFile&>(*static_cast<Archive*>(context)->bytes_);
    if (whence != SEEK_SET) offset += (whence == SEEK_END ? file.GetSize() : file.Tell()).ValueOr(0);
    return file.Seek(offset).ok() ? offset : ARCHIVE_FATAL;
  };

  std::shared_ptr<Archive> self(new Archive(std::move(bytes)));
  archive* const reader = self->reader_.get();
  switch (kind) {
    case Kind::kZip:
      archive_read_support_format_zip_seekable(reader);
      archive_read_set_seek_callback(reader, seek);
      break;
    case Kind::kTar:
      archive_read_support_format_tar(reader);
      archive_read_set_format_option(reader, "tar", "read_concatenated_archives", "1");
      break;
    case Kind::kXz:
      archive_read_support_filter_xz(reader);
      archive_read_support_format_raw(reader);
      archive_read_support_format_empty(reader);
  }
  if (archive_read_open(reader, self.get(), nullptr, read, nullptr) != ARCHIVE_OK) return self->LastError();
  return self;
}

arrow::Result<std::optional<Archive::Member>> Archive::Next() {
  archive_entry* entry = nullptr;
  do {
    // libarchive gives names in the thread's locale, which in most programs has only ASCII.
    static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t before = uselocale(kUtf8);
    const int result = archive_read_next_header(reader_.get(), &entry);
    uselocale(before);
    if (result == ARCHIVE_EOF) return std::nullopt;
    // A warning says that the name is not UTF-8.
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN) return LastError();
  } while (archive_entry_filetype(entry) == AE_IFDIR);

  const char* const path = archive_entry_pathname(entry);
  if (path == nullptr) return LastError();
  if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr)
    return Member{path};
  return Member{path, std::make_shared<MemberStream>(shared_from_this())};
}

arrow::Status Archive::LastError() const {
  ARROW_RETURN_NOT_OK(read_error_);
  const char* const cause = archive_error_string(reader_.get());
  return arrow::Status::Invalid("it cannot be unpacked, and may be cut short or damaged: ",
                                Printable(cause != nullptr ? cause : "no cause is known"));
}

}  // namespace headrace::io
