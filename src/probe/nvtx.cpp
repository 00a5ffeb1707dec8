// NVTX injection: fills in the function table of each library in the process that uses NVTX.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstddef>

#include "probe/events.hpp"
#include "probe/handles.hpp"
#include "wire/region.hpp"

namespace trainprof::probe {
namespace {

// A wide string as UTF-8. wcstombs would depend on the job's locale.
class Narrowed {
 public:
  explicit Narrowed(const wchar_t* wide) {
    std::size_t size = 0;
    for (; wide != nullptr && *wide != 0 && size + 4 < bytes_.size(); ++wide) {
      const auto point = static_cast<char32_t>(*wide);
      const int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
      const unsigned lead = trailing == 0 ? 0 : 0xFF80U >> trailing;
      bytes_[size++] = static_cast<char>(lead | point >> (6 * trailing));
      for (int shift = 6 * (trailing - 1); shift >= 0; shift -= 6) {
        bytes_[size++] = static_cast<char>(0x80 | (point >> shift & 0x3F));
      }
    }
    bytes_[size] = 0;
  }
  const char* text() const { return bytes_.data(); }

 private:
  std::array<char, wire::max_name_bytes + 1> bytes_;
};

const char* text_of(const void* handle) { return static_cast<const char*>(handle); }

// The entry points for one kind of event, which NVTX offers in four forms.
template <auto Record>
struct Forms {
  static auto ascii(const char* text) { return Record(text, nullptr); }
  static auto wide(const wchar_t* text) { return Record(Narrowed(text).text(), nullptr); }
  static auto extended(const nvtxEventAttributes_t* event) { return in_domain(nullptr, event); }

  static auto in_domain(nvtxDomainHandle_t handle, const nvtxEventAttributes_t* event) {
    const char* domain = text_of(handle);
    switch (event == nullptr ? NVTX_MESSAGE_UNKNOWN : event->messageType) {
      case NVTX_MESSAGE_TYPE_ASCII:
        return Record(event->message.ascii, domain);
      case NVTX_MESSAGE_TYPE_UNICODE:
        return Record(Narrowed(event->message.unicode).text(), domain);
      case NVTX_MESSAGE_TYPE_REGISTERED:
        return Record(text_of(event->message.registered), domain);
      default:
        return Record(nullptr, domain);
    }
  }
};

using Mark = Forms<record_mark>;
using Start = Forms<start_range>;
using Push = Forms<push_range>;

int pop() { return pop_range(nullptr); }
int pop_in_domain(nvtxDomainHandle_t domain) { return pop_range(text_of(domain)); }
void end_in_domain(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id) { end_range(id); }
void name_thread_wide(std::uint32_t id, const wchar_t* text) {
  name_thread(id, Narrowed(text).text());
}
const char* make_handle_wide(const wchar_t* text) { return make_handle(Narrowed(text).text()); }
const char* register_string(nvtxDomainHandle_t /*domain*/, const char* text) {
  return make_handle(text);
}
const char* register_string_wide(nvtxDomainHandle_t /*domain*/, const wchar_t* text) {
  return make_handle_wide(text);
}

// One module's table. NVTX turns the entries that we leave alone into no-ops.
class Table {
 public:
  Table(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &entries_, &size_) == 0) size_ = 0;
  }

  template <typename Function>
  void set(unsigned id, Function* function) const {
    if (id < size_ && entries_[id] != nullptr) {
      *entries_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
    }
  }

 private:
  NvtxFunctionTable entries_ = nullptr;
  unsigned size_ = 0;
};

void attach(const NvtxExportTableCallbacks& callbacks) {
  const Table core(callbacks, NVTX_CB_MODULE_CORE);
  core.set(NVTX_CBID_CORE_MarkEx, Mark::extended);
  core.set(NVTX_CBID_CORE_MarkA, Mark::ascii);
  core.set(NVTX_CBID_CORE_MarkW, Mark::wide);
  core.set(NVTX_CBID_CORE_RangeStartEx, Start::extended);
  core.set(NVTX_CBID_CORE_RangeStartA, Start::ascii);
  core.set(NVTX_CBID_CORE_RangeStartW, Start::wide);
  core.set(NVTX_CBID_CORE_RangeEnd, end_range);
  core.set(NVTX_CBID_CORE_RangePushEx, Push::extended);
  core.set(NVTX_CBID_CORE_RangePushA, Push::ascii);
  core.set(NVTX_CBID_CORE_RangePushW, Push::wide);
  core.set(NVTX_CBID_CORE_RangePop, pop);
  core.set(NVTX_CBID_CORE_NameOsThreadA, name_thread);
  core.set(NVTX_CBID_CORE_NameOsThreadW, name_thread_wide);

  const Table domains(callbacks, NVTX_CB_MODULE_CORE2);
  domains.set(NVTX_CBID_CORE2_DomainMarkEx, Mark::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRangeStartEx, Start::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRangeEnd, end_in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRangePushEx, Push::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRangePop, pop_in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringA, register_string);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringW, register_string_wide);
  domains.set(NVTX_CBID_CORE2_DomainCreateA, make_handle);
  domains.set(NVTX_CBID_CORE2_DomainCreateW, make_handle_wide);
}

}  // namespace
}  // namespace trainprof::probe

// NOLINTNEXTLINE(readability-identifier-naming): NVTX looks this name up.
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_export_table) {
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_export_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return 0;
  trainprof::probe::attach(*callbacks);
  return 1;
}
