// The front end's public interface.

#include "hkc/Frontend/Frontend.h"

#include "Generator.h"
#include "Limits.h"
#include "hkc/Support/Stack.h"

using namespace mlir;
using namespace hkc::frontend;

namespace hkc {

struct SourceUnit::State {
  Library library;
};

/// Follows a top-level `let` that names a type.
static std::string spellType(const File &from, const Expr &type) {
  const File *file = &from;
  const Expr *expr = &type;
  for (size_t depth = 0; depth < limits::callDepth && expr->kind == Expr::Kind::Name; ++depth) {
    auto found = Library::lookup(*file, expr->name);
    if (found.size() != 1 || found[0]->kind != Definition::Kind::Constant)
      break;
    file = found[0]->file;
    expr = found[0]->value;
  }
  return expr->text.str();
}

static EntryInfo describe(const Library &library, const Definition &definition) {
  EntryInfo info = {definition.name.text.str(), definition.kind == Definition::Kind::Program,
                    definition.file != &library.root()};
  for (const Parameter &generic : definition.generics)
    info.generics.push_back({generic.name.text.str(), generic.defaultValue != nullptr});
  for (const Parameter &parameter : definition.parameters)
    info.parameters.push_back(
        {parameter.name.text.str(), parameter.isTensor(), parameter.role != tile::Role::Out,
         parameter.isWritten(), spellType(*definition.file, *parameter.type),
         static_cast<int>(parameter.shape.size()), parameter.defaultValue != nullptr});
  for (Name size : sizesOf(definition))
    info.sizes.push_back(size.text.str());
  return info;
}

static const Definition *chooseEntry(const Library &library, StringRef name) {
  const File &root = library.root();
  SmallVector<const Definition *> candidates;
  if (!name.empty())
    candidates = Library::lookup(root, name);
  for (Definition::Kind kind : {Definition::Kind::Program, Definition::Kind::Kernel}) {
    if (!name.empty() || !candidates.empty())
      break;
    for (const Definition &definition : root.definitions)
      if (definition.kind == kind)
        candidates.push_back(&definition);
  }
  if (candidates.size() == 1 && candidates[0]->isEntry())
    return candidates[0];

  SmallVector<StringRef> names;
  for (const File &file : library.allFiles())
    for (const Definition &definition : file.definitions)
      if (definition.isEntry())
        names.push_back(definition.name.text);
  Position file = {root.path};
  if (names.empty())
    return errorAt(Diag::NoEntry, file, "the file defines no kernel or program");
  Error error =
      name.empty()
          ? errorAt(Diag::NoEntry, file, "name the kernel or program to use, with --kernel")
          : errorAt(Diag::NoEntry, file, "'{0}' does not name one kernel or program", name);
  return error.hint("the file has: {0}", llvm::join(names, ", "));
}

SourceUnit::SourceUnit(std::unique_ptr<State> state) : state(std::move(state)) {}
SourceUnit::~SourceUnit() = default;

std::unique_ptr<SourceUnit> SourceUnit::parse(std::unique_ptr<llvm::MemoryBuffer> buffer,
                                              llvm::SourceMgr &sources, MLIRContext &context,
                                              Snapshot *snapshot) {
  context.loadDialect<tile::TileDialect>();
  auto state = std::make_unique<State>(Library(sources, context, snapshot));
  bool loaded = false;
  withLargeStack([&] { loaded = state->library.load(std::move(buffer)); });
  return loaded ? std::unique_ptr<SourceUnit>(new SourceUnit(std::move(state))) : nullptr;
}

std::vector<EntryInfo> SourceUnit::entries() const {
  std::vector<EntryInfo> found;
  for (const File &file : state->library.allFiles())
    for (const Definition &definition : file.definitions)
      if (definition.isEntry())
        found.push_back(describe(state->library, definition));
  return found;
}

std::optional<EntryInfo> SourceUnit::findEntry(StringRef name) const {
  const Definition *entry = chooseEntry(state->library, name);
  return entry ? std::optional(describe(state->library, *entry)) : std::nullopt;
}

std::vector<std::string> SourceUnit::imports() const {
  std::vector<std::string> paths;
  for (const File &file : llvm::drop_begin(state->library.allFiles()))
    if (!file.isStandard)
      paths.push_back(file.path.str());
  return paths;
}

std::optional<Defines>
SourceUnit::inferDefines(const FrontendOptions &options,
                         const std::map<std::string, std::vector<int64_t>> &shapes) const {
  std::optional<Defines> defines;
  if (const Definition *entry = chooseEntry(state->library, options.entry))
    withLargeStack(
        [&] { defines = Generator(state->library, options).inferDefines(*entry, shapes); });
  return defines;
}

OwningOpRef<ModuleOp> SourceUnit::generate(const FrontendOptions &options) const {
  OwningOpRef<ModuleOp> module;
  if (const Definition *entry = chooseEntry(state->library, options.entry))
    withLargeStack([&] { module = Generator(state->library, options).generate(*entry); });
  return module;
}

} // namespace hkc
