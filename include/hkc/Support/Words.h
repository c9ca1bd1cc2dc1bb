// Lists in messages and help texts.

#ifndef HKC_SUPPORT_WORDS_H
#define HKC_SUPPORT_WORDS_H

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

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

} // namespace hkc

#endif
