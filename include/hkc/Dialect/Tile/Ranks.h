// How the tile dialect marks what concerns several ranks.
//
// An entry that depends on its rank has the two scalar parameters below, which the launch fills in.
// Everything else is an attribute of an ordinary op.

#ifndef HKC_DIALECT_TILE_RANKS_H
#define HKC_DIALECT_TILE_RANKS_H

#include "hkc/Dialect/Tile/Tile.h"

namespace hkc::tile {

/// The driver checks that the runtime agrees on these four.
inline constexpr const char *rankParameter = "hkc_rank", *ranksParameter = "hkc_ranks";
constexpr int mostSharingRanks = 64, flagCountBits = 20;

/// On a `tile.shape` or a `tile.temp`: the tensor is symmetric; its elements are flags.
constexpr llvm::StringLiteral kSymmetric = "tile.symmetric", kFlags = "tile.flags";
/// On a `tile.shape`: a kernel that runs beside this one may write the tensor.
constexpr llvm::StringLiteral kWrittenBeside = "tile.written_beside";
/// On a kernel: it can begin and end a run, and hold a barrier. On a call: a barrier follows it.
constexpr llvm::StringLiteral kMeets = "tile.meets";
/// On calls that run at the same time: the number that they have in common, and each one's share.
constexpr llvm::StringLiteral kTeam = "tile.team", kShare = "tile.share";
/// On a grid whose first index is a role: each role's share of the workgroups. If all are 0 they
/// are left to the schedule, which knows the roles by their names.
constexpr llvm::StringLiteral kRoles = "tile.roles", kRoleNames = "tile.role_names";
constexpr int64_t largestShare = 1 << 16;
/// On a kernel: a `bundle::Collective`, as its three numbers.
constexpr llvm::StringLiteral kCollective = "tile.collective";

inline bool releases(Order order) { return order == Order::Release || order == Order::AcqRel; }
inline bool acquires(Order order) { return order == Order::Acquire || order == Order::AcqRel; }

/// The parameter or temp that a tensor is, or is a view of.
inline mlir::Value baseOf(mlir::Value tensor) {
  while (llvm::isa_and_present<OnOp, ViewOp, ReshapeOp, PermuteOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// The `tile.shape` or `tile.temp` that describes a tensor.
inline mlir::Operation *declarationOf(mlir::Value tensor) {
  tensor = baseOf(tensor);
  for (mlir::Operation *user : tensor.getUsers())
    if (llvm::isa<ShapeOp>(user))
      return user;
  return tensor.getDefiningOp();
}

inline bool isMarked(mlir::Value tensor, llvm::StringRef mark) {
  mlir::Operation *declaration = declarationOf(tensor);
  return declaration && declaration->hasAttr(mark);
}

} // namespace hkc::tile

#endif
