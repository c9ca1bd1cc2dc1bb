// Words for messages, help texts and pictures.

#ifndef HKC_SUPPORT_WORDS_H
#define HKC_SUPPORT_WORDS_H

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <string>

namespace hkc {

/// "a, b or c".
std::string listOf(const auto &words, llvm::StringRef conjunction = "or") {
  std::string text;
  for (auto [index, word] : llvm::enumerate(words)) {
    if (index > 0)
      text += index + 1 == std::size(words) ? " " + conjunction.str() + " " : ", ";
    text += word;
  }
  return text;
}

/// Valid UTF-8 with no control characters, which XML can hold too.
inline std::string printable(llvm::StringRef text) {
  std::string result = llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
  std::ranges::replace_if(result, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  for (llvm::StringRef noCharacter : {"\xEF\xBF\xBE", "\xEF\xBF\xBF"})
    result = llvm::join(llvm::split(result, noCharacter), " ");
  return result;
}

} // namespace hkc

#endif
