// The tile dialect's operations that stand outside kernels. Included by TileOps.td.

def Tile_ProgramOp : Tile_Op<"program", [IsolatedFromAbove, Symbol, SingleBlock, NoTerminator]> {
  let summary = "Calls kernels in order";
  let description = [{
    The block's arguments match `parameters`. The block holds scalar arithmetic on them, one
    `tile.shape` for each tensor parameter, and any `tile.require`, `tile.temp`, view and
    `tile.call`. An `scf.for` or `scf.if` that has no results may hold arithmetic, temps, views, calls,
    `tile.break` and `tile.continue`. The host can evaluate all of it, given what each `tile.read` finds.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Tile_Parameters:$parameters,
                       Tile_Settings:$schedule);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
}

def Tile_TempOp : Tile_Op<"temp"> {
  let summary = "A row-major scratch tensor, which the runtime provides";
  let description = [{
    Its elements are undefined until a kernel writes them: in a loop, anew in each iteration. Its
    sizes are computed outside every loop.
  }];
  let arguments = (ins StrAttr:$name, Variadic<I64>:$sizes);
  let results = (outs Tile_TensorType:$result);
  let assemblyFormat = "$name `[` $sizes `]` attr-dict `:` qualified(type($result))";
}

def Tile_ViewOp : Tile_Op<"view", [SameVariadicOperandSize, NoMemoryEffect]> {
  let summary = "Part of a tensor, for a program to pass to a kernel";
  let description = [{
    Along dimension `i` it holds `counts[i]` elements, `steps[i]` apart, from `starts[i]` on. The
    dimensions that are not `kept` have a count of 1, and the result lacks them. A negative step goes
    backwards. The launch checks that the view lies inside the tensor.
  }];
  let arguments = (ins Tile_TensorType:$tensor, Variadic<I64>:$starts, Variadic<I64>:$counts,
                       Variadic<I64>:$steps, DenseBoolArrayAttr:$kept);
  let results = (outs Tile_TensorType:$result);
  let assemblyFormat = [{
    $tensor `from` `(` $starts `)` `count` `(` $counts `)` `step` `(` $steps `)` attr-dict `:`
    qualified(type($tensor)) `->` qualified(type($result))
  }];
}

def Tile_ReshapeOp : Tile_Op<"reshape", [NoMemoryEffect]> {
  let summary = "A view with another shape";
  let description = [{
    It holds the tensor's elements in the same row-major order. The launch checks that they are as
    many, and that some strides reach them all.
  }];
  let arguments = (ins Tile_TensorType:$tensor, Variadic<I64>:$sizes);
  let results = (outs Tile_TensorType:$result);
  let assemblyFormat = [{
    $tensor `[` $sizes `]` attr-dict `:` qualified(type($tensor)) `->` qualified(type($result))
  }];
}

def Tile_PermuteOp : Tile_Op<"permute", [NoMemoryEffect, AllTypesMatch<["tensor", "result"]>]> {
  let summary = "A view whose dimension `i` is the tensor's dimension `order[i]`";
  let arguments = (ins Tile_TensorType:$tensor, DenseI64ArrayAttr:$order);
  let results = (outs Tile_TensorType:$result);
  let assemblyFormat = "$tensor $order attr-dict `:` qualified(type($result))";
}

def Tile_ReadOp : Tile_Op<"read"> {
  let summary = "Brings the element of a tensor with no dimensions to the host";
  let description = [{
    It waits for the program's earlier calls. The result decides only the next `scf.if` of its
    block, and nothing but arithmetic, views and reads stands between them.

    ```mlir
    %done = tile.read %view : !tile.tensor<i1, 0> -> i1
    scf.if %done {
      tile.break
    }
    ```
  }];
  let arguments = (ins Arg<Tile_TensorType, "", [MemRead]>:$tensor);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "$tensor attr-dict `:` qualified(type($tensor)) `->` type($result)";
}

def Tile_BreakOp : Tile_Op<"break"> {
  let summary = "Ends the innermost `scf.for` of a program";
  let assemblyFormat = "attr-dict";
}

def Tile_ContinueOp : Tile_Op<"continue"> {
  let summary = "Ends this iteration of the innermost `scf.for` of a program";
  let assemblyFormat = "attr-dict";
}

def Tile_CallOp : Tile_Op<"call", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Launches a kernel";
  let description = [{
    There is one input for each of the kernel's parameters, its sizes too. The kernel's shapes and
    requirements are checked as for any launch.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$inputs);
  let assemblyFormat = "$callee (`(` $inputs^ `)` `:` `(` type($inputs) `)`)? attr-dict";
  let hasVerifier = 0;
}

def Tile_ExternFnOp : Tile_Op<"extern_fn", [IsolatedFromAbove, Symbol]> {
  let summary = "A user's own device function, which `tile.extern` calls";
  let description = [{
    `hip` and `cuda` hold source that defines a function of this name and `signature`, and
    `hipPosition` and `cudaPosition` say where each begins. The region, if it is not empty, computes
    the same function on scalars for the interpreter.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$signature,
                       OptionalAttr<StrAttr>:$hip, OptionalAttr<StrAttr>:$cuda,
                       OptionalAttr<LocationAttr>:$hipPosition,
                       OptionalAttr<LocationAttr>:$cudaPosition);
  let regions = (region MaxSizedRegion<1>:$region);
  let assemblyFormat = "$sym_name `:` $signature attr-dict-with-keyword ($region^)?";
}
