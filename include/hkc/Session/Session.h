// One `.tile` or `.mlir` file, and its kernels and programs made ready for a target.

#ifndef HKC_SESSION_SESSION_H
#define HKC_SESSION_SESSION_H

#include "hkc/Bundle/Manifest.h"
#include "hkc/Dialect/Tile/Tile.h"
#include "hkc/Frontend/Frontend.h"
#include "hkc/Frontend/Messages.h"
#include "hkc/Host/Tensor.h"
#include "hkc/Pipeline/Hooks.h"

namespace hkc::driver {

/// What every subcommand takes: `FILE [--kernel NAME] [-D NAME=INT]... [--schedule TEXT]`.
struct Request {
  std::string file;
  /// If empty: the file's one program, or else its one kernel.
  std::string entry;
  Defines defines;
  std::string schedule;
  /// Otherwise `schedule` takes the place of the file's.
  bool keepsFileSchedule = true;
  PipelineHooks hooks;
};

/// A usage error unless `target` is one that hkc compiles for.
llvm::Error checkTarget(llvm::StringRef target);

/// A schedule that holds for some sizes.
struct ScheduleCase {
  /// Nothing for the case that holds when no other does.
  std::optional<bundle::Expr> condition;
  std::string text;
  /// They follow the kernel's own.
  llvm::SmallVector<mlir::Attribute> settings;
  /// In a case that the compiler added: the sizes that its defaults are chosen for.
  std::map<std::string, int64_t> typicalSizes;

  bool isAdded() const { return !typicalSizes.empty(); }
};

/// An entry with its compile-time integers bound. The session must outlive it.
struct Instance {
  struct Kernel {
    /// In `expanded`.
    tile::KernelOp op;
    /// The first that holds is used; the last always does.
    std::vector<ScheduleCase> cases;
  };

  const bundle::Entry &entry() const { return signatures.entries.back(); }

  /// As the front end wrote it, for the interpreter; and after `tile-expand`, for the back end.
  mlir::OwningOpRef<mlir::ModuleOp> module, expanded;
  /// Entries without variants: the kernels that a program calls, and last the entry itself.
  bundle::Target signatures;
  /// By index into the entries.
  std::vector<Kernel> kernels;
  /// The request's.
  PipelineHooks hooks;
};

using Listener = std::function<void(SourceMessage)>;

class Session {
public:
  /// For a command: diagnostics go to standard error, and the guard learns of each file.
  static llvm::Expected<std::unique_ptr<Session>> open(llvm::StringRef path);
  /// Changes nothing outside the session. What the snapshot holds takes the disk's place.
  static llvm::Expected<std::unique_ptr<Session>> read(llvm::StringRef path, Snapshot snapshot,
                                                       Listener listener);
  ~Session();

  const std::string &file() const { return path; }
  mlir::MLIRContext &context() { return mlirContext; }
  std::vector<EntryInfo> entries() const;
  llvm::Expected<EntryInfo> findEntry(llvm::StringRef name);
  /// Every text that was read, the file's own first.
  const llvm::SourceMgr &texts() const { return sources; }
  /// The other files that were read.
  std::vector<std::string> imports() const;
  const Snapshot &snapshot() const { return files; }

  /// The request's defines, and the compile-time integers that follow from its tensors' shapes.
  llvm::Expected<Defines> inferDefines(const Request &request,
                                       const std::map<std::string, Shape> &shapes) const;

  /// An empty `target` stands for the interpreter alone.
  llvm::Expected<Instance> instantiate(const Request &request, llvm::StringRef target);

private:
  explicit Session(Listener listener);
  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>> specializeIr(const Request &request);

  std::string path;
  Snapshot files;
  llvm::SourceMgr sources;
  mlir::MLIRContext mlirContext;
  mlir::ScopedDiagnosticHandler handler;
  /// One of these holds the file.
  std::unique_ptr<SourceUnit> unit;
  mlir::OwningOpRef<mlir::ModuleOp> ir;
};

} // namespace hkc::driver

#endif
