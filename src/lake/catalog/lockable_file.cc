#include "lake/catalog/lockable_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/mutex.h"

namespace headrace::lake {
namespace {

constexpr ByteRange kWholeFile = {0, 0};

struct flock LockRequest(int type, ByteRange range) {
  return {.l_type = static_cast<int16_t>(type),
          .l_whence = SEEK_SET,
          .l_start = range.start,
          .l_len = range.length};
}

bool SetLock(int descriptor, int type, ByteRange range) {
  struct flock request = LockRequest(type, range);
  return fcntl(descriptor, F_OFD_SETLK, &request) == 0;
}

// F_UNLCK if nobody else has a lock in the range. A failure counts as an exclusive lock.
int FindLock(int descriptor, ByteRange range) {
  struct flock request = LockRequest(F_WRLCK, range);
  return fcntl(descriptor, F_OFD_GETLK, &request) == 0 ? request.l_type : F_WRLCK;
}

}  // namespace

// All the LockableFiles of the process, and the descriptors that wait to be closed. `mutex` guards both, and
// each file's list of mappings.
class OpenFiles {
 public:
  // Never destroyed, since a lake may be closed during the exit.
  static OpenFiles& Get() {
    static auto* const files = new OpenFiles;
    return *files;
  }

  void CloseUnlocked() {
    std::erase_if(waiting, [](const LockableFile::Opened& file) {
      if (FindLock(file.descriptor, kWholeFile) != F_UNLCK) return false;
      // Lock the whole file, so that the other copy of SQLite cannot take a lock just before the close
      // cancels it. The close releases our lock last.
      if (file.writable && !SetLock(file.descriptor, F_WRLCK, kWholeFile)) return false;
      close(file.descriptor);
      return true;
    });
  }

  Mutex mutex;
  std::set<LockableFile*> in_use;
  std::vector<LockableFile::Opened> waiting;

 private:
  OpenFiles() {
    pthread_atfork([]() ABSL_NO_THREAD_SAFETY_ANALYSIS { Get().mutex.Lock(); },
                   []() ABSL_NO_THREAD_SAFETY_ANALYSIS { Get().mutex.Unlock(); },
                   [] { Get().ReleaseInChild(); });
  }

  // A child shares its parent's locks through each descriptor and mapping. It would keep them alive after the
  // parent's death, or release them under the parent. The numbers and addresses stay taken, by dummies, since
  // the child may yet destroy the objects that it has inherited.
  void ReleaseInChild() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const int dummy = open("/", O_PATH | O_CLOEXEC);
    for (const LockableFile* file : in_use) {
      dup3(dummy, file->descriptor(), O_CLOEXEC);
      for (const std::span<char> bytes : file->mapped_) {
        std::ignore = mmap(bytes.data(), bytes.size(), PROT_READ | PROT_WRITE,
                           MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      }
    }
    close(dummy);
    for (const LockableFile::Opened& file : waiting) close(file.descriptor);
    in_use.clear();
    waiting.clear();
    mutex.Unlock();
  }
};

std::unique_ptr<LockableFile> LockableFile::Open(const std::string& path, Access access) {
  OpenFiles& files = OpenFiles::Get();
  const MutexLock lock(files.mutex);
  const bool writable = access != Access::kRead;
  struct stat info{};
  const bool exists = stat(path.c_str(), &info) == 0;
  const auto reusable = std::ranges::find_if(files.waiting, [&](const Opened& file) {
    return exists && file.device == info.st_dev && file.inode == info.st_ino && file.writable == writable;
  });
  Opened opened;
  if (reusable != files.waiting.end()) {
    opened = *reusable;
    files.waiting.erase(reusable);
  } else {
    int flags = writable ? O_RDWR : O_RDONLY;
    if (access == Access::kCreate) flags |= O_CREAT;
    int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0666);
    if (descriptor >= 0 && descriptor <= STDERR_FILENO) {
      // The program was started with that stream closed, and its messages must not land in the catalog.
      const int low = descriptor;
      descriptor = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
      close(low);
    }
    if (descriptor < 0 || fstat(descriptor, &info) != 0) return nullptr;
    opened = {descriptor, writable, info.st_dev, info.st_ino};
  }
  std::unique_ptr<LockableFile> file(new LockableFile(opened));
  files.in_use.insert(file.get());
  return file;
}

LockableFile::~LockableFile() {
  OpenFiles& files = OpenFiles::Get();
  const MutexLock lock(files.mutex);
  for (const std::span<char> bytes : mapped_) munmap(bytes.data(), bytes.size());
  const bool is_inherited = files.in_use.erase(this) == 0;
  if (is_inherited) {
    close(descriptor());
    return;
  }
  SetLock(descriptor(), F_UNLCK, kWholeFile);
  files.waiting.push_back(opened_);
  files.CloseUnlocked();
}

bool LockableFile::is_linked() const {
  // Not fstat: asking for a file's times makes the kernel journal them at the next write.
  struct statx info{};
  return statx(descriptor(), "", AT_EMPTY_PATH, STATX_NLINK, &info) == 0 && info.stx_nlink > 0;
}

bool LockableFile::TryLock(Lock lock, ByteRange range) {
  constexpr int kTypes[] = {F_UNLCK, F_RDLCK, F_WRLCK};
  return SetLock(descriptor(), kTypes[static_cast<int>(lock)], range);
}

LockableFile::Lock LockableFile::LockOfOthers(ByteRange range) const {
  const int type = FindLock(descriptor(), range);
  if (type == F_UNLCK) return Lock::kNone;
  return type == F_RDLCK ? Lock::kShared : Lock::kExclusive;
}

void* LockableFile::Map(ByteRange range) {
  const MutexLock lock(OpenFiles::Get().mutex);
  // A page of memory may be larger than the range.
  const int64_t before = range.start % sysconf(_SC_PAGESIZE);
  const auto size = static_cast<size_t>(before + range.length);
  const int protection = is_writable() ? PROT_READ | PROT_WRITE : PROT_READ;
  void* start = mmap(nullptr, size, protection, MAP_SHARED, descriptor(), range.start - before);
  if (start == MAP_FAILED) return nullptr;
  return mapped_.emplace_back(static_cast<char*>(start), size).data() + before;
}

}  // namespace headrace::lake
