// One `.tile` or `.mlir` file, and its kernels and programs made ready for a target.

#ifndef HKC_SESSION_SESSION_H
#define HKC_SESSION_SESSION_H

#include "hkc/Bundle/Manifest.h"
#include "hkc/Dialect/Hkc/Hkc.h"
#include "hkc/Frontend/Frontend.h"
#include "hkc/Frontend/Messages.h"
#include "hkc/Host/Tensor.h"
#include "hkc/Pipeline/Hooks.h"

namespace hkc::driver {

/// The most cases that the cost model adds to a kernel: where all are compiled, and where each is
/// compiled only when a call needs it.
constexpr int kCasesAheadOfTime = 24, kCasesJustInTime = 40;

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
  int mostCases = kCasesJustInTime;
  /// Whether code for given arguments also takes other sizes, in place of asking to be compiled
  /// again.
  bool servesAllSizes = false;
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
  /// What the scheduler tries first, or null.
  ScheduleAttr preferred;
  /// If the kernel's loop is split, the call of the program that does so, and the loop's name.
  std::optional<bundle::Call> call;
  std::string splitLoop;
  /// If not null, the kernel that is compiled in place of the entry's own.
  tile::KernelOp form;
  /// Such a case is only a shortcut. What it does not take falls through to a later one.
  bool isAdded = false;
};

/// An entry with its compile-time integers bound. The session must outlive it.
struct Instance {
  struct Kernel {
    /// In `expanded`.
    tile::KernelOp op;
    /// The entry's chooser numbers one, or else the first that holds is used. The last always does.
    std::vector<ScheduleCase> cases;
    /// Whether the compiler made it, in splitting a loop of another.
    bool isDerived = false;

    tile::KernelOp formOf(size_t which) const { return cases[which].form ? cases[which].form : op; }
  };

  const bundle::Entry &entry() const { return signatures.entries.back(); }

  /// As the front end wrote it, for the interpreter; and after `tile-expand`, for the back end.
  mlir::OwningOpRef<mlir::ModuleOp> module, expanded;
  /// Entries without variants: the kernels that a program calls, and last the entry itself.
  bundle::Target signatures;
  /// By index into the entries.
  std::vector<Kernel> kernels;
  /// By kernel of `expanded`, the cases that hold its whole axes on chip.
  llvm::DenseMap<mlir::Operation *, std::vector<ScheduleCase>> shortCases;
  /// The request's.
  PipelineHooks hooks;
  int mostCases = kCasesAheadOfTime;
  bool servesAllSizes = false;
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

  /// The entry and its kernels as they are written, with no loop derived.
  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>> generate(const Request &request,
                                                             llvm::StringRef target);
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
