// Writes protobuf's wire format, as much of it as Perfetto and pprof need. The libraries for this
// are either large or not packaged everywhere that trainprof is built.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace trainprof::exporters::protobuf {

inline void append_varint(std::string& bytes, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  bytes.push_back(static_cast<char>(value));
}

// Appends fields, whose numbers the enum `Field` gives, to a string. A message inside another is
// whole when it is destroyed, and until then the outer one must be left alone.
template <typename Field>
class Message {
 public:
  explicit Message(std::string& bytes) : bytes_(bytes) {}

  template <typename Outer>
  Message(Message<Outer>& outer, Outer field) : bytes_(outer.bytes_) {
    outer.add_bytes(field, {});
    begin_ = bytes_.size();
  }

  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  ~Message() {
    if (begin_ == 0) return;
    const std::size_t size = bytes_.size() - begin_;
    if (size < 0x80) {
      bytes_[begin_ - 1] = static_cast<char>(size);
    } else {
      std::string length;
      append_varint(length, size);
      bytes_.replace(begin_ - 1, 1, length);
    }
  }

  // For every type of integer and enum, except the `sint` and `fixed` ones.
  void add_integer(Field field, auto value) {
    add_tag(field, varint);
    append_varint(bytes_, static_cast<std::uint64_t>(value));
  }

  // For double and fixed64.
  void add_fixed64(Field field, auto value) {
    static_assert(std::endian::native == std::endian::little);
    add_tag(field, eight_bytes);
    bytes_.append(std::bit_cast<std::array<char, 8>>(value).data(), 8);
  }

  void add_bytes(Field field, std::string_view value) {
    add_tag(field, with_length);
    append_varint(bytes_, value.size());
    bytes_.append(value);
  }

 private:
  template <typename>
  friend class Message;

  enum WireType : std::uint8_t { varint = 0, eight_bytes = 1, with_length = 2 };

  void add_tag(Field field, WireType type) {
    append_varint(bytes_, static_cast<std::uint64_t>(field) << 3 | type);
  }

  std::string& bytes_;
  std::size_t begin_ = 0;  // of the fields, after one byte of length; 0 for the outermost
};

}  // namespace trainprof::exporters::protobuf
