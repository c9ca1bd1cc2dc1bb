// The one place where a file's bytes become text.

#ifndef HKC_SUPPORT_TEXT_H
#define HKC_SUPPORT_TEXT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/ConvertUTF.h"

namespace hkc {

inline constexpr llvm::StringLiteral byteOrderMark = "\xef\xbb\xbf";

/// Text is UTF-8 unless its byte-order mark says UTF-16, as for LLVM's own tools. Nothing is
/// guessed: each reader refuses, at their line, the bytes that are not UTF-8.
inline std::string decodeText(llvm::StringRef bytes) {
  llvm::ArrayRef<char> all(bytes.data(), bytes.size());
  if (std::string text;
      llvm::hasUTF16ByteOrderMark(all) && llvm::convertUTF16ToUTF8String(all, text))
    return text;
  bytes.consume_front(byteOrderMark);
  return bytes.str();
}

} // namespace hkc

#endif
