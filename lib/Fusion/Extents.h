// What is known of lengths that are products of sizes, and of the indices that stay within them.

#ifndef HKC_LIB_FUSION_EXTENTS_H
#define HKC_LIB_FUSION_EXTENTS_H

#include "Graph.h"

namespace hkc::fusion {

bool areEqual(mlir::Value one, mlir::Value other);
/// Whether it is a variable that runs over exactly that length.
inline bool spans(mlir::Value index, mlir::Value length) {
  return isVariable(index) && areEqual(extentOf(index), length);
}
/// What prices take a scalar of the program to be: its default, or else a usual size.
int64_t usualValueOf(mlir::Value scalar);

Values shapeOf(Graph &graph, mlir::Value tensor);

/// An element of a temp or a parameter.
struct Element {
  Values indices;
  /// Null if it always is.
  mlir::Value isInside;
};

/// Looks through the views of a tensor. Nothing unless the launch is sure to accept them.
std::optional<Element> resolve(Graph &graph, mlir::Value tensor, mlir::ValueRange indices);

/// Whether the indices name each element of the temp or parameter once.
bool covers(Graph &graph, mlir::Value tensor, mlir::ValueRange indices);

} // namespace hkc::fusion

#endif
