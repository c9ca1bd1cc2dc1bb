// The tile dialect's types and attributes.

#ifndef HKC_TILE_BASE
#define HKC_TILE_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::hkc::tile";
  let summary = "What a kernel computes, on tiles with named axes";
  let description = [{
    The tile dialect knows tiles, tensors, the grid and loops. It knows nothing of lanes, shared
    memory or vendors. The interpreter defines its meaning.

    A value is a scalar or a tile. Element types are `i1`, signless integers (which are signed),
    unsigned integers, and floats. Control flow is `scf.for`, `scf.while` and `scf.if` on scalars;
    a loop's `tile.loop` attribute holds the name that a schedule calls it by. A value that the
    user named has a `NameLoc` around its position.
  }];
  let dependentDialects = ["::mlir::scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
}

def Tile_TileType : TypeDef<Tile_Dialect, "Tile"> {
  let mnemonic = "tile";
  let summary = "A value with one or more named axes";
  let description = [{
    Axes are a set, kept sorted by name. Their sizes stand in the kernel's `axes`, so choosing a
    tile size changes no type. The layout is absent until the block level.

    ```mlir
    !tile.tile<[m, n], f32>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"::mlir::StringAttr">:$axes,
                        "::mlir::Type":$elementType,
                        OptionalParameter<"::mlir::Attribute">:$layout);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Tile_TensorType : TypeDef<Tile_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "A kernel's argument in global memory, with any strides";
  let parameters = (ins "::mlir::Type":$elementType, "unsigned":$rank);
  let assemblyFormat = "`<` $elementType `,` $rank `>`";
}

class Tile_Enum<string name, string summary, list<string> cases> : I32EnumAttr<name, summary,
    !foreach(i, !range(cases),
             I32EnumAttrCase<!toupper(!substr(cases[i], 0, 1)) # !substr(cases[i], 1), i, cases[i]>)> {
  let cppNamespace = "::hkc::tile";
}

def Tile_Role : Tile_Enum<"Role", "what a parameter is", ["in", "out", "inout", "scalar", "size"]>;

def Tile_MapKind : Tile_Enum<"MapKind", "an elementwise function", [
  "add", "sub", "mul", "div", "rem", "cdiv", "max", "min", "and", "or", "xor", "shl", "shr",
  "eq", "ne", "lt", "le", "gt", "ge", "not", "neg", "abs", "floor", "exp", "exp2", "log", "log2",
  "sqrt", "rsqrt", "tanh", "erf", "sigmoid", "sin", "cos", "select", "convert", "bitcast",
  "log1p", "expm1", "erfc"]>;

def Tile_ReduceKind : Tile_Enum<"ReduceKind", "a reduction", ["sum", "max", "min", "argmax"]>;

def Tile_AtomicKind : Tile_Enum<"AtomicKind", "an atomic update",
  ["add", "max", "min", "and", "or", "xor", "xchg", "cas", "load", "wait", "print", "fail"]>;
def Tile_Scope : Tile_Enum<"Scope", "who can rely on an ordering", ["workgroup", "device", "system"]>;
def Tile_Order : I32EnumAttr<"Order", "what an atomic or a fence orders", [
  I32EnumAttrCase<"Inferred", 0, "inferred">, I32EnumAttrCase<"Relaxed", 1, "relaxed">,
  I32EnumAttrCase<"Acquire", 2, "acquire">, I32EnumAttrCase<"Release", 3, "release">,
  I32EnumAttrCase<"AcqRel", 4, "acq_rel">]> {
  let cppNamespace = "::hkc::tile";
}

def Tile_ParameterAttr : AttrDef<Tile_Dialect, "Parameter"> {
  let mnemonic = "parameter";
  let summary = "The name and role of one argument of a kernel or program";
  let description = [{
    Sizes follow the user's parameters, are `i64`, and are solved from the tensors' shapes.
  }];
  let parameters = (ins "::mlir::StringAttr":$name, EnumParameter<Tile_Role>:$role,
                        OptionalParameter<"::mlir::TypedAttr">:$defaultValue);
  let assemblyFormat = "`<` $name `,` $role (`,` $defaultValue^)? `>`";
}

def Tile_AxisAttr : AttrDef<Tile_Dialect, "Axis"> {
  let mnemonic = "axis";
  let summary = "One axis of a kernel";
  let description = [{
    `id` is unique in the kernel, is a C identifier, and is what types use. `name` is what the
    user wrote and what a schedule refers to; several axes may share it. A size of 0 is left to
    the schedule. `extent` is the size padded to what layouts hold, once the schedule is bound.
  }];
  let parameters = (ins "::mlir::StringAttr":$id, "::mlir::StringAttr":$name, "int64_t":$size,
                        DefaultValuedParameter<"int64_t", "0">:$extent);
  let builders = [AttrBuilder<(ins "::mlir::StringAttr":$id, "::mlir::StringAttr":$name,
                                   "int64_t":$size), "return $_get($_ctxt, id, name, size, 0);">];
  let assemblyFormat = "`<` $id `,` $name `,` $size (`,` $extent^)? `>`";
}

def Tile_SettingAttr : AttrDef<Tile_Dialect, "Setting"> {
  let mnemonic = "setting";
  let summary = "One `key = value` of a schedule";
  let description = [{
    | Source | directive | subject | key | value | options |
    |---|---|---|---|---|---|
    | `tile m = 192` | tile | | m | 192 | |
    | `loop k: stages = 2` | loop | k | stages | 2 | |
    | `grid: order = chiplet(window = 8)` | grid | | order | "chiplet" | {window = 8} |
    | `grid: order = head_first(h)` | grid | | order | "head_first" | {h} |
    | `launch = persistent` | launch | | | "persistent" | |

    `target` is empty where the setting holds for every target. Of two settings for one key, the
    later wins. The front end checks only the syntax; the passes check the meaning.
  }];
  let parameters = (ins StringRefParameter<>:$target, StringRefParameter<>:$directive,
                        StringRefParameter<>:$subject, StringRefParameter<>:$key,
                        "::mlir::Attribute":$value, "::mlir::DictionaryAttr":$options,
                        "::mlir::LocationAttr":$position);
  let assemblyFormat = "`<` params `>`";
}

#endif
