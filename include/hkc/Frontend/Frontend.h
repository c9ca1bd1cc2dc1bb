// The front end: `.tile` source becomes the tile dialect.
//
// Parse once, then generate as often as needed:
//
//   llvm::SourceMgr sources;
//   DiagnosticPrinter printer(sources, context, llvm::errs());
//   auto unit = SourceUnit::parse(std::move(buffer), sources, context);
//   auto module = unit->generate({.entry = "gemm"});
//
// Every failure is reported as a located MLIR diagnostic.

#ifndef HKC_FRONTEND_FRONTEND_H
#define HKC_FRONTEND_FRONTEND_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/SourceMgr.h"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace hkc {

using Defines = std::map<std::string, int64_t>;

struct FrontendOptions {
  /// A kernel or program. If empty: the file's one program, or else its one kernel.
  std::string entry;
  /// Compile-time integers, and run-time sizes to pin. A name that nothing has is an error.
  Defines defines;
  /// Whether `f8` means `f8e4m3fnuz`, as on gfx942, or `f8e4m3`.
  bool f8IsFnuz = false;
  /// Directives, or whole `schedule` blocks, that follow the file's own. A directive for a program
  /// goes to each of its kernels that has the axis or loop that it names.
  std::string schedule;
};

/// What can be known of a kernel or program before its compile-time integers are.
struct EntryInfo {
  struct Generic {
    std::string name;
    bool hasDefault = false;
  };
  struct Parameter {
    std::string name;
    bool isTensor = false, isRead = false, isWritten = false;
    /// The element type's name, which may be `f8`.
    std::string type;
    int rank = 0;
    bool hasDefault = false;
  };
  std::string name;
  bool isProgram = false, isImported = false;
  std::vector<Generic> generics;
  std::vector<Parameter> parameters;
  /// The names in its shapes that are run-time sizes.
  std::vector<std::string> sizes;
};

/// The files that a parse read. Given to another parse, it stands in for them.
struct Snapshot {
  /// The real path that each path led to, and the bytes at each real path.
  std::map<std::string, std::string> identities, contents;
  /// Whether it is an earlier parse's.
  bool isComplete = false;
};

/// One parsed file, with everything that it imports.
class SourceUnit {
public:
  /// The buffer's identifier is its path, which imports are relative to. `sources` takes the
  /// buffer and each import, and must outlive the unit, as must `context`. Null on failure.
  static std::unique_ptr<SourceUnit> parse(std::unique_ptr<llvm::MemoryBuffer> buffer,
                                           llvm::SourceMgr &sources, mlir::MLIRContext &context,
                                           Snapshot *snapshot = nullptr);
  ~SourceUnit();

  /// Every kernel and program, imported ones last.
  std::vector<EntryInfo> entries() const;

  /// The entry that `FrontendOptions::entry` names.
  std::optional<EntryInfo> findEntry(llvm::StringRef name) const;

  /// The files that were read from disk through `import`.
  std::vector<std::string> imports() const;

  /// `options.defines`, and each other compile-time integer of the entry that follows from these
  /// shapes, which are given by parameter name. Shapes that disagree are left for the launch.
  std::optional<Defines>
  inferDefines(const FrontendOptions &options,
               const std::map<std::string, std::vector<int64_t>> &shapes) const;

  /// A module of the entry, the kernels that it calls (one for each distinct set of compile-time
  /// integers) and their `extern` functions. Its `tile.entry` attribute is the entry's name, as a
  /// string. A kernel whose symbol differs from its name has that in `tile.name`. Null on failure.
  mlir::OwningOpRef<mlir::ModuleOp> generate(const FrontendOptions &options) const;

private:
  struct State;
  explicit SourceUnit(std::unique_ptr<State> state);
  std::unique_ptr<State> state;
};

/// Does to a module of the tile dialect what `FrontendOptions::schedule` does. Directives outside a
/// `schedule` block are for `tile.entry`, or without it for every kernel and program.
mlir::LogicalResult applySchedule(mlir::ModuleOp module, llvm::StringRef text,
                                  llvm::SourceMgr &sources);

/// The `#tile.setting`s of directives and `schedule` blocks, or null after an error.
mlir::ArrayAttr parseSettings(llvm::StringRef text, mlir::MLIRContext &context);

/// While it lives, prints the context's diagnostics as `file:line:column: error: ...`, with the
/// source line and a caret, and never with IR.
class DiagnosticPrinter : public mlir::ScopedDiagnosticHandler {
public:
  DiagnosticPrinter(llvm::SourceMgr &sources, mlir::MLIRContext &context, llvm::raw_ostream &out);
};

} // namespace hkc

#endif
