#include "base/error.hpp"
#include "importers/formats.hpp"
namespace trainprof::importers {
std::vector<Trace> read_nsys_export(const std::filesystem::path&, const ReadContext&) {
  throw base::Error("is from nsys, which cannot be read yet");
}
std::vector<Trace> read_nsys_report(const std::filesystem::path& f, const ReadContext& c) {
  return read_nsys_export(f, c);
}
}  // namespace trainprof::importers
