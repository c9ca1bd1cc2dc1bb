// A file together with everything that it imports, and the lookup of top-level names among them.

#ifndef HKC_FRONTEND_LIBRARY_H
#define HKC_FRONTEND_LIBRARY_H

#include "Syntax.h"
#include "hkc/Frontend/Frontend.h"

#include "llvm/Support/SourceMgr.h"

namespace hkc::frontend {

class Library {
public:
  Library(llvm::SourceMgr &sources, mlir::MLIRContext &context, Snapshot *snapshot = nullptr)
      : sources(sources), context(context), snapshot(snapshot) {}

  bool load(std::unique_ptr<llvm::MemoryBuffer> buffer);

  llvm::SourceMgr &sourceManager() const { return sources; }

  const File &root() const { return files.front(); }
  const std::deque<File> &allFiles() const { return files; }
  /// Each file after those that it imports.
  llvm::ArrayRef<const File *> importOrder() const { return order; }

  /// The definitions of `name` that are fewest imports away from `from`. More than one makes the
  /// name ambiguous.
  static llvm::SmallVector<const Definition *, 1> lookup(const File &from, llvm::StringRef name);

  /// The file whose names count where neither `lookup` nor the built-ins have one.
  const File &implicit() const { return *math; }

private:
  const File *add(std::unique_ptr<llvm::MemoryBuffer> buffer, llvm::StringRef identity,
                  bool isStandard, size_t depth);
  const File *importStandard(const Import &import, llvm::StringRef name, size_t depth);
  const File *importFile(const File &from, const Import &import, size_t depth);
  /// These two ask the disk, unless the snapshot is complete.
  bool isFile(llvm::StringRef path) const;
  std::string identityOf(llvm::StringRef path);

  llvm::SourceMgr &sources;
  mlir::MLIRContext &context;
  Snapshot *snapshot;
  std::deque<File> files;
  std::vector<const File *> order;
  const File *math = nullptr;
  /// By real path, so that a file reached twice, or through a cycle, is read once.
  llvm::StringMap<const File *> loaded;
  size_t bytes = 0;
};

/// The text, with a line feed for each carriage return that ends a line alone.
std::string normalize(llvm::StringRef source);

Error tooMuchSource(Position position);

/// Parses schedule text from outside any file into `file`.
bool parseScheduleText(llvm::StringRef text, llvm::SourceMgr &sources, mlir::MLIRContext &context,
                       File &file);

} // namespace hkc::frontend

#endif
