// A diagnostic as plain data, which outlives its context.

#ifndef HKC_FRONTEND_MESSAGES_H
#define HKC_FRONTEND_MESSAGES_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/SourceMgr.h"

namespace hkc {

struct SourceMessage {
  mlir::DiagnosticSeverity severity = mlir::DiagnosticSeverity::Error;
  /// Empty, and 0, where it has none.
  std::string file;
  unsigned line = 0, column = 0;
  std::string text;
  /// `file:line:column: error: ...`, the source line and a caret; and then the same of each note.
  std::string rendered;
  std::vector<SourceMessage> notes;
};

/// Each call that led to the place becomes a note.
SourceMessage describeDiagnostic(llvm::SourceMgr &sources, mlir::Diagnostic &diagnostic);

} // namespace hkc

#endif
