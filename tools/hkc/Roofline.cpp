// The options of `hkc roofline`.

#include "hkc/Roofline/Command.h"

#include "Subcommand.h"
#include "hkc/Roofline/Model.h"

using namespace llvm;
using namespace hkc;

namespace {

Error act();
tool::Subcommand command("roofline", "Estimate what a sparsity pattern could gain on a chip", act);

template <class Option>
struct Named : Option {
  Named(StringRef name, StringRef value, const Twine &description)
      : Option(name, cl::value_desc(value), tool::help(description), cl::sub(command)) {}
};
using Word = Named<cl::opt<std::string>>;
using Words = Named<cl::list<std::string>>;
using Number = Named<cl::opt<int64_t>>;
using Flag = Named<cl::opt<bool>>;

cl::list<std::string> files(cl::Positional, cl::desc("[LAYERS.csv | MODEL.safetensors]..."),
                            cl::sub(command));
Word chip("chip", "CHIP", roofline::listChips() + ", or a JSON file");
Word shape("shape", "OUTxIN", "One layer");
Number tokens("tokens", "N", "The rows that each layer is applied to");
Number batch("batch", "N", "How many images, or runs of that many tokens (default 1)");
Words patterns("pattern", "PATTERN", "dense, csr, block:RxC or N:M; may be repeated");
Words sparsities("sparsity", "SHARE", "What csr and block patterns drop; may be repeated");
Word type("type", "TYPE", "Of weights and activations (default bf16)");
Number indexBytes("index-bytes", "N", "Of each index of csr and block patterns (default 4)");
Word skip("skip", "REGEX", "Leave these layers out (default: a checkpoint's embeddings)");
Word keepDense("keep-dense", "REGEX", "Do not prune these layers");
Word accuracies("accuracies", "FILE", "A table of patterns, degrees and the accuracy of each");
Word measured("measured", "FILE", "A table of patterns, tokens and measured speed-ups");
Word svg("svg", "FILE", "Draw the result");
Flag ideal("ideal", "", "Run every pattern at the dense peak, as if hardware were made for it");
Flag asJson("json", "", "Print one JSON object");
Flag printChip("print-chip", "", "Print a built-in chip's description, to start one from");

Error act() {
  auto given = [](const auto &option) {
    return option.getNumOccurrences() ? std::optional(option.getValue()) : std::nullopt;
  };
  return roofline::run({.files = {files.begin(), files.end()},
                        .patterns = {patterns.begin(), patterns.end()},
                        .sparsities = {sparsities.begin(), sparsities.end()},
                        .chip = chip,
                        .shape = shape,
                        .type = given(type).value_or("bf16"),
                        .keepDense = keepDense,
                        .accuracies = accuracies,
                        .measured = measured,
                        .svg = svg,
                        .skip = given(skip),
                        .tokens = given(tokens),
                        .batch = given(batch).value_or(1),
                        .indexBytes = given(indexBytes).value_or(4),
                        .ideal = ideal,
                        .json = asJson,
                        .printChip = printChip});
}

} // namespace
