// The tile dialect's operations.

#ifndef HKC_TILE_OPS
#define HKC_TILE_OPS

include "hkc/Dialect/Tile/TileBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

def Tile_Scalar : AnyTypeOf<[AnyInteger, AnyFloat], "scalar">;
def Tile_Value : AnyTypeOf<[AnyInteger, AnyFloat, Tile_TileType], "scalar or tile">;
def Tile_Parameters : TypedArrayAttrBase<Tile_ParameterAttr, "parameters">;
def Tile_Axes : TypedArrayAttrBase<Tile_AxisAttr, "axes">;
def Tile_Settings : TypedArrayAttrBase<Tile_SettingAttr, "schedule settings">;

def Tile_KernelOp : Tile_Op<"kernel", [IsolatedFromAbove, Symbol, SingleBlock, NoTerminator]> {
  let summary = "One launch";
  let description = [{
    The block's arguments match `parameters`. The block holds scalar arithmetic on them, one
    `tile.shape` for each tensor, any `tile.require` and `tile.when`, and last of all exactly one
    `tile.grid`. Everything outside the grid can be evaluated by the host.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Tile_Parameters:$parameters, Tile_Axes:$axes,
                       Tile_Settings:$schedule);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
}

def Tile_ShapeOp : Tile_Op<"shape"> {
  let summary = "States a tensor's shape, which the launch checks";
  let arguments = (ins Tile_TensorType:$tensor, Variadic<I64>:$sizes);
  let assemblyFormat = "$tensor `[` $sizes `]` attr-dict `:` qualified(type($tensor))";
}

def Tile_RequireOp : Tile_Op<"require"> {
  let summary = "A condition on sizes and scalars, which the launch checks";
  let arguments = (ins I1:$condition, StrAttr:$text);
  let assemblyFormat = "$condition `,` $text attr-dict";
  let hasVerifier = 0;
}

def Tile_WhenOp : Tile_Op<"when", [HasParent<"KernelOp">]> {
  let summary = "Further schedule settings, for the launches that meet a condition";
  let description = [{
    Of a kernel's `tile.when` ops for one target (an empty `target` stands for all), the first whose
    condition holds adds its settings to the kernel's. The driver chooses among them and erases them.
  }];
  let arguments = (ins I1:$condition, StrAttr:$text, StrAttr:$target, Tile_Settings:$settings);
  let assemblyFormat = "$condition `,` $text attr-dict";
  let hasVerifier = 0;
}

def Tile_GridOp : Tile_Op<"grid", [SameVariadicOperandSize, SingleBlock, NoTerminator]> {
  let summary = "Runs its body once for each point, in parallel";
  let description = [{
    Argument `i` of the block takes `lower[i]`, `lower[i] + steps[i]`, ... below `upper[i]`, and
    the user calls it `names[i]`. A range whose step is not positive is empty.
  }];
  let arguments = (ins Variadic<I64>:$lower, Variadic<I64>:$upper, Variadic<I64>:$steps,
                       StrArrayAttr:$names);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $names `from` `(` $lower `)` `to` `(` $upper `)` `step` `(` $steps `)` attr-dict-with-keyword $region
  }];
}

def Tile_SizeOp : Tile_Op<"size", [Pure]> {
  let summary = "The tile size of an axis";
  let arguments = (ins StrAttr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$axis attr-dict";
  let hasVerifier = 0;
}

def Tile_AxisOp : Tile_Op<"axis"> {
  let summary = "Opens an axis, and gives its coordinates";
  let description = [{
    Position `p` of the result's one axis has the coordinate `begin + p`, and is live where that
    is below `limit`. Each axis has exactly one such op, which dominates all values that have the
    axis. It is not pure, because other ops depend on it through their types.

    ```mlir
    %step = tile.size "k"
    scf.for %k0 = %lo to %hi step %step : i64 {
      %k = tile.axis %k0, %hi : !tile.tile<[k], i64>
    } {tile.loop = "k"}
    ```
  }];
  let arguments = (ins I64:$begin, I64:$limit);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = "$begin `,` $limit attr-dict `:` qualified(type($result))";
}

def Tile_ConstantOp : Tile_Op<"constant", [Pure, ConstantLike, AllTypesMatch<["value", "result"]>]> {
  let summary = "A scalar constant";
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
}

def Tile_MapOp : Tile_Op<"map", [Pure]> {
  let summary = "An elementwise function; operands broadcast by name";
  let description = [{
    The result has the union of the operands' axes. Operands have one element type (after the
    condition of `select`): nothing is promoted. Floats narrower than `f32` and 4-bit integers
    meet only `select`, `convert` and `bitcast`.
  }];
  let arguments = (ins Tile_MapKind:$kind, Variadic<Tile_Value>:$inputs);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$kind $inputs attr-dict `:` functional-type($inputs, $result)";
  let hasFolder = 1;
  let hasCanonicalizer = 1;
}

def Tile_ExternOp : Tile_Op<"extern", [Pure]> {
  let summary = "Applies a user's own device function, elementwise";
  let arguments = (ins StrAttr:$callee, Variadic<Tile_Value>:$inputs);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$callee `(` $inputs `)` attr-dict `:` functional-type($inputs, $result)";
}

def Tile_BroadcastOp : Tile_Op<"broadcast", [Pure]> {
  let summary = "Gives a value more axes";
  let arguments = (ins Tile_Value:$input);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` qualified(type($result))";
}

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Reads a tensor at `i64` indices";
  let description = [{
    The result has the union of the indices' axes. An index outside the tensor gives all-zero bits.
  }];
  let arguments = (ins Arg<Tile_TensorType, "", [MemRead]>:$tensor, Variadic<Tile_Value>:$indices);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$tensor `[` $indices `]` attr-dict `:` functional-type(operands, results)";
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Writes a tensor at each live position inside it";
  let description = [{
    The value's axes are among those of the indices.
  }];
  let arguments = (ins Tile_Value:$value, Arg<Tile_TensorType, "", [MemWrite]>:$tensor,
                       Variadic<Tile_Value>:$indices);
  let assemblyFormat = "$value `,` $tensor `[` $indices `]` attr-dict `:` type(operands)";
}

def Tile_AtomicOp : Tile_Op<"atomic", [AttrSizedOperandSegments]> {
  let summary = "Updates a tensor once for each live position, and gives the old values";
  let description = [{
    The result has the union of all operands' axes, and is zero where the update was dropped.
    `values` holds one value, or for `cas` the expected value and then the new one. `load` takes
    none and changes nothing. `wait` changes nothing either, and goes on only once every element has
    reached its value; it gives zero.

    `print` and `fail` are what `tile-expand` makes of messages. The tensor is a log, in the form of
    hkc/Bundle/Log.h. Where the index is 0, they append their `values` to it as one record, and give
    nothing. `fail` also marks the log as failed, and may leave out all of its records but one.

    A release comes after all the earlier accesses of this point of the grid, and an acquire before
    all its later ones. An `inferred` order is both, if any other access could depend on it.
  }];
  let arguments = (ins Tile_AtomicKind:$kind, Arg<Tile_TensorType, "", [MemRead, MemWrite]>:$tensor,
                       Variadic<Tile_Value>:$indices, Variadic<Tile_Value>:$values,
                       DefaultValuedAttr<Tile_Order, "::hkc::tile::Order::Inferred">:$order,
                       DefaultValuedAttr<Tile_Scope, "::hkc::tile::Scope::Device">:$scope);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $kind $tensor `[` $indices `]` (`,` $values^)? (`order` $order^)? (`scope` $scope^)? attr-dict
    `:` functional-type(operands, results)
  }];
}

def Tile_FenceOp : Tile_Op<"fence"> {
  let summary = "Releases or acquires, for relaxed atomics after or before it";
  let arguments = (ins Tile_Order:$order, Tile_Scope:$scope);
  let assemblyFormat = "$order $scope attr-dict";
  let hasVerifier = 0;
}

def Tile_OnOp : Tile_Op<"on", [Pure, AllTypesMatch<["tensor", "result"]>]> {
  let summary = "Another rank's copy of a symmetric tensor";
  let description = [{
    Only loads, stores and atomics use the result. Unless `peer` lies in 0 .. `ranks`, every index
    is outside it. The tensor is a parameter whose `tile.shape` is marked `tile.symmetric`.
  }];
  let arguments = (ins Tile_TensorType:$tensor, I64:$peer, I64:$ranks);
  let results = (outs Tile_TensorType:$result);
  let assemblyFormat = "$tensor `,` $peer `of` $ranks attr-dict `:` qualified(type($result))";
  let hasVerifier = 0;
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "Reduces the live positions of some axes";
  let description = [{
    The element type stays, except that `argmax` gives `i32`. It is never a float narrower than
    `f32`, an integer narrower than 8 bits, or `i1`.
  }];
  let arguments = (ins Tile_ReduceKind:$kind, Tile_TileType:$input, StrArrayAttr:$axes);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$kind $axes $input attr-dict `:` functional-type($input, $result)";
}

def Tile_DotOp : Tile_Op<"dot", [Pure]> {
  let summary = "The sum of `lhs * rhs` over the live positions of some axes";
  let description = [{
    Both operands have all the summed axes. Their element types may differ; each converts to the
    result's before it is multiplied.
  }];
  let arguments = (ins Tile_TileType:$lhs, Tile_TileType:$rhs, StrArrayAttr:$axes);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$axes $lhs `,` $rhs attr-dict `:` functional-type(operands, results)";
}

def Tile_SparseOp : Tile_Op<"sparse", [Pure, AllTypesMatch<["dense", "values", "result"]>]> {
  let summary = "A tile that keeps two of every four values along an axis";
  let description = [{
    The result is `dense`, which is promised to be the expansion of `values` and `index` that
    Sparse.h describes. A dot over `axis` may use those two in its place.
  }];
  let arguments = (ins Tile_TileType:$dense, Tile_TileType:$values, Tile_TileType:$index,
                       StrAttr:$axis);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = [{
    $axis $dense `from` $values `,` $index attr-dict `:` functional-type(operands, results)
  }];
}

def Tile_ReindexOp : Tile_Op<"reindex", [Pure]> {
  let summary = "Reads a tile at other coordinates";
  let description = [{
    Each of `axes` is read at the matching `i64` coordinate. The result has the input's other axes
    and those of the coordinates, and is all-zero bits outside the live range.
  }];
  let arguments = (ins Tile_TileType:$input, StrArrayAttr:$axes, Variadic<Tile_Value>:$coordinates);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $input $axes `=` `(` $coordinates `)` attr-dict `:` functional-type(operands, results)
  }];
}

include "hkc/Dialect/Tile/ProgramOps.td"
include "hkc/Dialect/Tile/CompositeOps.td"

#endif
