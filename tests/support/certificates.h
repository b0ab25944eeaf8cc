// Certificates made on the spot, in a temporary folder.
#pragma once

#include <filesystem>
#include <string>

namespace headrace::test {

// Self-signed, so it is also the authority that vouches for it.
class Certificate {
 public:
  // `hosts` is such as "IP:127.0.0.1,DNS:db.test".
  Certificate(const std::string& common_name, const std::string& hosts);
  ~Certificate() { std::filesystem::remove_all(folder_); }
  Certificate(const Certificate&) = delete;
  Certificate& operator=(const Certificate&) = delete;

  std::string file() const { return folder_ / "certificate.pem"; }
  std::string key_file() const { return folder_ / "key.pem"; }

 private:
  std::filesystem::path folder_;
};

}  // namespace headrace::test
