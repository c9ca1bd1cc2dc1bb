// The protocol's side of the language server: messages, and the set of open documents.
//
// There is one thread. The front end runs at each change, and the back end when the editor pauses.

#include "hkc/Editor/Server.h"

#include "Document.h"

#include "hkc/Host/Errors.h"
#include "hkc/Host/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/LSP/Transport.h"
#include "llvm/Support/Path.h"

#include <poll.h>

using namespace llvm;

namespace hkc::editor {
namespace {

/// Standard input, which does other work while nothing arrives.
class Input : public lsp::JSONTransportInput {
public:
  /// `work` does one piece, and says whether there was any.
  explicit Input(std::function<bool()> work) : file(stdin), work(std::move(work)) {
    // Otherwise a message could wait in the buffer, where `poll` does not see it.
    std::setvbuf(stdin, nullptr, _IONBF, 0);
  }

  bool hasError() const override { return file.hasError(); }
  bool isEndOfInput() const override { return file.isEndOfInput(); }
  LogicalResult readDelimitedMessage(std::string &) override { return failure(); }
  LogicalResult readStandardMessage(std::string &text) override {
    constexpr int pauseMilliseconds = 200;
    pollfd input{.fd = fileno(stdin), .events = POLLIN};
    while (poll(&input, 1, pauseMilliseconds) == 0 && work()) {
    }
    if (failed(file.readStandardMessage(text)))
      return failure();
    // The transport's own parser could not take every text.
    if (Error error = parseJson(text).takeError()) {
      lsp::Logger::error("A message is not JSON: {0}", toString(std::move(error)));
      return failure();
    }
    return success();
  }

private:
  lsp::JSONTransportInputOverFile file;
  std::function<bool()> work;
};

/// The parameters of any message. LLVM's own types refuse an editor's unsaved files, whose
/// addresses have no path.
struct Parameters {
  std::string uri;
  int64_t version = 0;
  std::optional<std::string> text;
  lsp::Position position;
  std::vector<lsp::TextDocumentContentChangeEvent> changes;
};

bool fromJSON(const json::Value &value, Parameters &parameters, json::Path path) {
  json::ObjectMapper outer(value, path);
  if (!outer || !value.getAsObject()->get("textDocument")) {
    path.report("expected a textDocument");
    return false;
  }
  json::ObjectMapper document(*value.getAsObject()->get("textDocument"), path);
  return document && document.map("uri", parameters.uri) &&
         document.mapOptional("version", parameters.version) &&
         document.map("text", parameters.text) &&
         outer.mapOptional("position", parameters.position) &&
         outer.mapOptional("contentChanges", parameters.changes);
}

class Server {
public:
  explicit Server(StringRef target)
      : target(target), transport(std::make_unique<Input>([this] { return planOne(); }), outs()) {}
  Server(const Server &) = delete;
  ~Server() {
    if (!copies.empty())
      (void)sys::fs::remove_directories(copies);
  }

  Error run() {
    lsp::MessageHandler handler(transport);
    handler.method("initialize", this, &Server::initialize);
    handler.method("shutdown", this, &Server::shutdown);
    handler.notification("textDocument/didOpen", this, &Server::open);
    handler.notification("textDocument/didChange", this, &Server::change);
    handler.notification("textDocument/didSave", this, &Server::save);
    handler.notification("textDocument/didClose", this, &Server::close);
    handler.method("textDocument/hover", this, &Server::answer<&Document::hover>);
    handler.method("textDocument/definition", this, &Server::answer<&Document::definition>);
    handler.method("textDocument/completion", this, &Server::answer<&Document::completion>);
    handler.method("textDocument/documentSymbol", this, &Server::answer<&Document::documentSymbol>);
    handler.method("textDocument/formatting", this, &Server::answer<&Document::formatting>);
    consumeError(transport.run(handler));
    return isShutDown ? Error::success() : fault("the editor left without a 'shutdown' request");
  }

private:
  struct Open {
    std::unique_ptr<Document> document;
    int64_t version = 0;
  };
  using Reply = lsp::Callback<json::Value>;

  void initialize(const lsp::NoParams &, Reply reply) {
    json::Object sync{{"openClose", true},
                      {"change", int(lsp::TextDocumentSyncKind::Incremental)},
                      {"save", true}};
    json::Object capabilities{{"textDocumentSync", std::move(sync)},
                              {"hoverProvider", true},
                              {"definitionProvider", true},
                              {"completionProvider", json::Object{{"triggerCharacters", {"."}}}},
                              {"documentSymbolProvider", true},
                              {"documentFormattingProvider", true}};
    reply(json::Object{{"capabilities", std::move(capabilities)},
                       {"serverInfo", json::Object{{"name", "hkc"}, {"version", hkcVersion()}}}});
  }

  void shutdown(const lsp::NoParams &, Reply reply) {
    isShutDown = true;
    reply(nullptr);
  }

  /// The standard library is part of the compiler, so the editor is shown a copy.
  std::string addressOf(StringRef name, StringRef text) {
    SmallString<128> path(name);
    if (name.starts_with("std/") &&
        (!copies.empty() || !sys::fs::createUniqueDirectory("hkc", copies))) {
      path = copies;
      sys::path::append(path, sys::path::filename(name));
      if (!sys::fs::exists(path))
        consumeError(replaceFiles({{path.str().str(), text.str()}}));
    }
    (void)sys::fs::make_absolute(path);
    sys::path::remove_dots(path, /*remove_dot_dot=*/true);
    std::optional<lsp::URIForFile> uri = expectedToOptional(lsp::URIForFile::fromFile(path));
    return uri ? uri->uri().str() : "";
  }

  void check(const std::string &uri, std::string text) {
    std::optional<lsp::URIForFile> file = expectedToOptional(lsp::URIForFile::fromURI(uri));
    documents[uri].document = std::make_unique<Document>(
        file ? file->file() : "unsaved.tile", uri, std::move(text), target,
        [this](StringRef name, StringRef contents) { return addressOf(name, contents); });
  }

  void publish(const std::string &uri) {
    json::Object parameters{{"uri", uri}, {"diagnostics", json::Array()}};
    if (auto found = documents.find(uri); found != documents.end()) {
      parameters["diagnostics"] = json::Array(found->second.document->diagnostics());
      parameters["version"] = found->second.version;
    }
    transport.notify("textDocument/publishDiagnostics", std::move(parameters));
  }

  /// Runs an action that may find more problems.
  void publishAfter(const std::string &uri, function_ref<void(Document &)> action) {
    Document &document = *documents.at(uri).document;
    size_t before = document.diagnostics().size();
    action(document);
    if (document.diagnostics().size() != before)
      publish(uri);
  }

  bool planOne() {
    for (const auto &[uri, file] : documents)
      if (!file.document->isPlanned()) {
        publishAfter(uri, [](Document &document) { document.plan(); });
        return true;
      }
    return false;
  }

  void open(const Parameters &parameters) {
    check(parameters.uri, parameters.text.value_or(""));
    documents[parameters.uri].version = parameters.version;
    documents[parameters.uri].document->plan();
    publish(parameters.uri);
  }

  void change(const Parameters &parameters) {
    auto found = documents.find(parameters.uri);
    if (found == documents.end())
      return;
    std::string text = found->second.document->text();
    for (const lsp::TextDocumentContentChangeEvent &edit : parameters.changes) {
      size_t begin = edit.range ? offsetAt(text, edit.range->start) : 0;
      size_t end = edit.range ? offsetAt(text, edit.range->end) : text.size();
      text.replace(begin, std::max(begin, end) - begin, edit.text);
    }
    found->second.version = parameters.version;
    check(parameters.uri, std::move(text));
    publish(parameters.uri);
  }

  /// Imports are read from disk, so any other document may have changed with it.
  void save(const Parameters &parameters) {
    for (const auto &[uri, file] : documents)
      if (uri != parameters.uri) {
        check(uri, file.document->text());
        publish(uri);
      }
  }

  void close(const Parameters &parameters) {
    documents.erase(parameters.uri);
    publish(parameters.uri);
  }

  template <auto Question>
  void answer(const Parameters &parameters, Reply reply) {
    if (!documents.contains(parameters.uri))
      return reply(make_error<lsp::LSPError>("'" + parameters.uri + "' is not open",
                                             lsp::ErrorCode::InvalidParams));
    publishAfter(parameters.uri, [&](Document &document) {
      if constexpr (std::is_invocable_v<decltype(Question), Document &>)
        reply((document.*Question)());
      else
        reply((document.*Question)(parameters.position));
    });
  }

  std::string target;
  lsp::JSONTransport transport;
  std::map<std::string, Open> documents;
  /// The folder for copies of the standard library, once there is one.
  SmallString<128> copies;
  bool isShutDown = false;
};

} // namespace

Error serve(StringRef target) { return Server(target).run(); }

} // namespace hkc::editor
