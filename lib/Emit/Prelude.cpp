// Cuts the prelude into sections, and keeps those that are used.

#include "Prelude.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;

namespace hkc {

static const char *const kCommon[] = {
#include "Prelude/Types.h.inc"
    ,
#include "Prelude/Convert.h.inc"
    ,
#include "Prelude/Math.h.inc"
    ,
#include "Prelude/Memory.h.inc"
};

/// These call the target's own prelude.
static const char kRanks[] =
#include "Prelude/Ranks.h.inc"
    ;
static const char kScheduler[] =
#include "Prelude/Scheduler.h.inc"
    ;
static const char kPrefetcher[] =
#include "Prelude/Prefetcher.h.inc"
    ;
static const char kProducer[] =
#include "Prelude/Producer.h.inc"
    ;
static const char kIdleWorkers[] =
#include "Prelude/IdleWorkers.h.inc"
    ;

constexpr StringLiteral kMarker = "\n//:";

/// Keywords, names that the printer itself uses, and what compilers and vendors' headers define.
constexpr StringLiteral kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class compl concept const consteval constexpr constinit const_cast continue co_await"
    " co_return co_yield decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not "
    "not_eq"
    " nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "restrict"
    " return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename typeof union unsigned using virtual void"
    " volatile wchar_t while xor xor_eq main linux unix std WAVES SHARED_BYTES NULL EOF NAN"
    " THREADS INFINITY"
    " errno assert stdin stdout stderr threadIdx blockIdx blockDim gridDim warpSize shared_memory"
    " read_transposed DataOf malloc free printf vprintf memcpy memset ";

Prelude::Prelude(const Target &target) : target(target) {
  SmallVector<StringRef> files(std::begin(kCommon), std::end(kCommon));
  append_range(files, target.preludes);
  files.append({kRanks, kScheduler, kPrefetcher, kProducer, kIdleWorkers});
  std::vector<Section> fresh;
  for (auto [number, file] : enumerate(files)) {
    SmallVector<StringRef> parts;
    file.split(parts, kMarker);
    for (StringRef part : drop_begin(parts)) {
      auto [heading, text] = part.split('\n');
      Section section{{}, text};
      SplitString(heading, section.names);
      auto isSame = [&](const Section &each) { return each.names == section.names; };
      names.insert_range(section.names);
      if (auto own = find_if(fresh, isSame); own != fresh.end()) {
        *own = section;
        continue;
      }
      auto old = find_if(sections, isSame);
      if (old == sections.end()) {
        (number < std::size(kCommon) ? sections : fresh).push_back(section);
        continue;
      }
      *old = section;
      sections.insert(old, fresh.begin(), fresh.end());
      fresh.clear();
    }
  }
  append_range(sections, fresh);
}

bool Prelude::reserves(StringRef name) const {
  return kReserved.contains((" " + name + " ").str()) || name.starts_with("HK_") || defines(name);
}

static void addIdentifiers(StringRef code, StringSet<> &found) {
  auto inName = [](char c) { return isAlnum(c) || c == '_'; };
  for (StringRef line : split(code, '\n'))
    for (line = line.split("//").first; !(line = line.drop_until(inName)).empty();
         line = line.drop_while(inName))
      found.insert(line.take_while(inName));
}

std::string Prelude::neededBy(StringRef code) const {
  StringSet<> used;
  addIdentifiers(code, used);
  std::string text;
  // A section comes after those that it uses, so one pass backwards finds them all.
  for (const Section &section : reverse(sections))
    if (any_of(section.names, [&](StringRef name) { return used.contains(name); })) {
      addIdentifiers(section.text, used);
      text.insert(0, section.text.str() + "\n");
    }
  return text;
}

} // namespace hkc
