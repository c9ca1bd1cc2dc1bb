// What the parts of `convert-linalg-to-tile` share. Only Functions.cpp includes linalg's headers.

#ifndef HKC_CONVERSION_LINALGTOTILE_CONVERSION_H
#define HKC_CONVERSION_LINALGTOTILE_CONVERSION_H

#include "hkc/Dialect/Tile/Builder.h"

#include "mlir/IR/AffineMap.h"
#include "llvm/ADT/StringSet.h"

namespace hkc::from_linalg {

using Values = llvm::SmallVector<mlir::Value>;

/// A tensor or a memref of the function, as the program has it so far.
struct Array {
  Values shape;
  mlir::Type element;
  /// A parameter, a temp or a view. Null until something has to hold its elements.
  mlir::Value storage;
  /// A scalar of the function that all its elements equal, though no kernel has stored it.
  mlir::Value fill;
};

/// The program that a function becomes.
class Program {
public:
  Program(mlir::ModuleOp module, mlir::Operation *function, llvm::StringRef name);

  /// Says why the function is left alone.
  mlir::InFlightDiagnostic refuse(mlir::Operation *op);

  mlir::Value addParameter(llvm::StringRef name, tile::Role role, mlir::Type type);
  /// Of a scalar of the function; null if it depends on elements.
  mlir::Value onHost(mlir::Value scalar);
  /// Each is a constant or a scalar of the function. Null ones after a failure.
  Values sizesOf(llvm::ArrayRef<mlir::OpFoldResult> sizes);
  /// What stands for all the sizes that are tied to this one.
  mlir::Value leaderOf(mlir::Value size) const;
  /// Has the launch check that two sizes are equal. Fails if they never are.
  mlir::LogicalResult tie(mlir::Value one, mlir::Value other);
  mlir::Value addTemp(const Array &array, llvm::StringRef stem = "temp");
  /// Its storage, with the fill in it.
  mlir::Value materialize(Array &array);
  /// Follows the accesses to parameters, which decide their roles.
  void noteAccess(mlir::Value storage, bool isWrite);
  /// Leaves a kernel in its place, if it has just one.
  void finish();

  mlir::ModuleOp module;
  mlir::Operation *function;
  tile::ProgramOp op;
  tile::Builder b;
  /// A `std::map`, since references to its elements last.
  std::map<void *, Array> arrays;
  llvm::DenseMap<mlir::Value, mlir::Value> scalars;
  bool hasFailed = false;

  Array &arrayOf(mlir::Value value) { return arrays[value.getAsOpaquePointer()]; }

private:
  std::string uniqueName(llvm::StringRef name);
  void becomeKernel(tile::CallOp call);

  llvm::SmallVector<std::pair<std::string, tile::Role>> parameters;
  llvm::DenseSet<mlir::Value> read;
  llvm::DenseMap<mlir::Value, mlir::Value> leaders;
  llvm::StringSet<> names;
};

/// One kernel of the program. It gets a parameter for each thing of the program's that it uses.
class KernelBuilder {
public:
  struct Loop {
    mlir::Value extent;
    std::string name;
    bool isTiled = false;
  };

  KernelBuilder(Program &program, mlir::Location place);

  /// Gives the coordinates of each.
  Values openGrid(llvm::ArrayRef<Loop> loops);
  /// With the last two of these dimensions in tiles.
  Values openGrid(mlir::ValueRange shape);
  /// Over its whole extent.
  mlir::Value openAxis(const Loop &loop);
  /// A scalar of the program.
  mlir::Value import(mlir::Value value, tile::Role role = tile::Role::Scalar);
  /// A scalar of the function or of one of its ops' regions, whose arguments are in `values`.
  mlir::Value translate(mlir::Value scalar);
  void check(mlir::Operation *assertion);
  mlir::Value load(const Array &array, mlir::ValueRange indices);
  void store(Array &array, mlir::ValueRange indices, mlir::Value value);
  /// Ends the kernel, and calls it.
  void call();

  Program &program;
  tile::Builder b;
  llvm::DenseMap<mlir::Value, mlir::Value> values;

private:
  mlir::Value tensorOf(const Array &array);
  mlir::StringAttr declareAxis(llvm::StringRef name, int64_t size);

  tile::KernelOp kernel;
  Values inputs;
  llvm::SmallVector<tile::Role> roles;
  llvm::DenseSet<mlir::Value> read;
};

/// One linalg op: a perfect nest of loops around a block on scalars.
struct Nest {
  mlir::Operation *op = nullptr;
  /// The inputs and then the outputs, each with its map and an argument of `body`.
  Values operands;
  llvm::SmallVector<mlir::AffineMap> maps;
  unsigned inputs = 0;
  mlir::Block *body = nullptr;
  /// By loop.
  llvm::SmallVector<bool> isReduction;
  /// The results of `linalg.index`, with their loops.
  llvm::DenseMap<mlir::Value, unsigned> indices;

  bool reduces() const { return llvm::is_contained(isReduction, true); }
};

mlir::LogicalResult convertNest(Program &program, const Nest &nest);

/// An op of the `tensor` dialect, or one of `arith` or `math` on tensors.
mlir::LogicalResult convertTensorOp(Program &program, mlir::Operation *op);

/// Stores `element` at each index.
void generate(Program &program, Array &array,
              llvm::function_ref<mlir::Value(KernelBuilder &, mlir::ValueRange)> element);

/// The type that a scalar has in the tile dialect; null if there is none.
mlir::Type convertScalarType(mlir::Type type);

/// The same for the elements of a tensor or a memref.
mlir::Type convertElementType(mlir::Type type);

/// Applies an op of `arith` or `math` to scalars or tiles; null if it has no translation.
mlir::Value translateScalarOp(tile::Builder &b, mlir::OpResult result, mlir::ValueRange operands);

/// The same for the ops that the standard library defines. Operands are widened already.
mlir::Value callLibrary(tile::Builder &b, mlir::OpResult result, mlir::ValueRange operands);

mlir::Value evaluate(tile::Builder &b, mlir::AffineExpr expr, mlir::ValueRange dimensions,
                     mlir::ValueRange symbols = {});

/// The same bits, as an unsigned or a signless integer.
mlir::Value withSignedness(tile::Builder &b, mlir::Value value, bool isUnsigned);

/// As `convert`, but by upstream's rules: an integer becomes `i1` by truncation, and an 8-bit float
/// overflows.
mlir::Value narrow(tile::Builder &b, mlir::Value value, mlir::Type to);

/// The type that arithmetic on `element` happens in.
mlir::Type computeType(mlir::Type element);

} // namespace hkc::from_linalg

#endif
