// `hkc fmt` and `hkc lsp`.

#include "Subcommand.h"

#include "hkc/Editor/Server.h"
#include "hkc/Frontend/Editing.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace hkc;

namespace {

Error formatFiles();
tool::Subcommand fmtCommand("fmt", "Format .tile files in place", formatFiles);
cl::list<std::string> paths(cl::Positional, cl::desc("FILE|FOLDER|-..."), cl::sub(fmtCommand));
cl::opt<bool> check("check", cl::desc("Change nothing, and fail if a file is not formatted"),
                    cl::sub(fmtCommand));

Error serve();
tool::Subcommand lspCommand("lsp", "Serve an editor, on standard input and output", serve);
cl::opt<std::string>
    target("target",
           tool::help("The target of layouts and schedules (" + defaultTargetName() + ")"),
           cl::value_desc("TARGET"), cl::init(defaultTargetName().str()), cl::sub(lspCommand));
cl::opt<bool> stdio("stdio", cl::desc("Has no effect; some editors pass it"), cl::sub(lspCommand));

/// A folder stands for the `.tile` files under it, except in hidden folders.
Expected<std::vector<std::string>> listFiles() {
  std::vector<std::string> files;
  for (const std::string &path : paths) {
    if (!sys::fs::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    size_t first = files.size();
    std::error_code error;
    for (sys::fs::recursive_directory_iterator entry(path, error, /*follow_symlinks=*/false), end;
         entry != end && !error; entry.increment(error)) {
      if (StringRef(entry->path()).rsplit('/').second.starts_with("."))
        entry.no_push();
      else if (StringRef(entry->path()).ends_with(".tile") &&
               sys::fs::is_regular_file(entry->path()))
        files.push_back(entry->path());
    }
    if (error)
      return fault("cannot read '" + path + "': " + error.message());
    std::sort(files.begin() + ptrdiff_t(first), files.end());
  }
  return files;
}

Error formatFile(const std::string &path, mlir::MLIRContext &context) {
  bool isStream = path == "-";
  HKC_LET(buffer, readFile(isStream ? "/dev/stdin" : path, mostSourceBytes));
  SourceMgr sources;
  DiagnosticPrinter printer(sources, context, errs());
  StringRef before = buffer->getBuffer(), name = isStream ? "<stdin>" : StringRef(path);
  std::optional<std::string> after = formatSource(before, name, sources, context);
  if (!after)
    return reported();
  if (!check)
    return *after == before && !isStream ? Error::success() : replaceFiles({{path, *after}});
  if (*after == before)
    return Error::success();
  const char *differs = llvm::mismatch(before, *after).first;
  errs() << name << ':' << std::count(before.begin(), differs, '\n') + 1
         << ": error: this is not formatted; 'hkc fmt' would change it\n";
  return reported();
}

Error formatFiles() {
  if (paths.empty())
    return usageError("name the files to format, or - for standard input");
  HKC_LET(files, listFiles());
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  bool failed = false;
  for (const std::string &path : files)
    failed |= exitStatus(formatFile(path, context)) != 0;
  return failed ? reported() : Error::success();
}

Error serve() {
  HKC_RETURN_IF_ERROR(driver::checkTarget(target));
  return editor::serve(target);
}

} // namespace
