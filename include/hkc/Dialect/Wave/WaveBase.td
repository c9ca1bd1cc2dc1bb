// The wave dialect's types, attributes and effects.

#ifndef HKC_WAVE_BASE
#define HKC_WAVE_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Wave_Dialect : Dialect {
  let name = "wave";
  let cppNamespace = "::hkc::wave";
  let summary = "What one lane executes";
  let description = [{
    No decision is left at this level, and it prints as HIP or CUDA line by line. Arithmetic is
    `tile.map` and `tile.extern` on scalars; an `exact` attribute promises that nothing overflows.
    Control flow is `scf` with no results: what changes lives in a `wave.variable`.

    Offsets in global memory are in bytes, and shared memory is named by `ui32` addresses. A target
    has only those ops that belong to its atoms, and printing refuses the others.
  }];
  let dependentDialects = ["::hkc::tile::TileDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

//===- Enumerations ------------------------------------------------------------------------===//

class Wave_CamelCase<string word> {
  string ret = !foldl("", !range(!size(word)), text, i,
      !cond(!eq(!substr(word, i, 1), "_"): text,
            !eq(!substr("_" # word, i, 1), "_"): text # !toupper(!substr(word, i, 1)),
            true: text # !substr(word, i, 1)));
}

class Wave_Enum<string name, string summary, list<string> cases> : I32EnumAttr<name, summary,
    !foreach(n, !range(cases), I32EnumAttrCase<Wave_CamelCase<cases[n]>.ret, n, cases[n]>)> {
  let cppNamespace = "::hkc::wave";
}

def Wave_Access : Wave_Enum<"Access", "who writes a tensor", ["written", "read", "constant"]>;
def Wave_ArgumentKind : Wave_Enum<"ArgumentKind", "what a launch passes",
  ["pointer", "stride", "value", "workgroups", "tensor_map", "world", "duties", "bound", "page",
   "point"]>;
def Wave_TaskLevel : Wave_Enum<"TaskLevel", "what runs one point of a task",
  ["workgroup", "wave", "seat"]>;
def Wave_IdKind : Wave_Enum<"IdKind", "a number of the hardware's",
  ["lane", "wave", "workgroup", "task_lane", "task_wave"]>;
def Wave_MathKind : Wave_Enum<"MathKind", "a function that the language lacks",
  ["fused", "plus", "minus", "quiet", "opaque", "larger_number", "quick_exp", "quick_exp2",
   "quick_sigmoid", "quick_exp2_unless", "divide", "remainder_of", "cdiv", "upper_word", "lower_word"]>;
def Wave_RepackKind : Wave_Enum<"RepackKind", "a move among the parts of registers",
  ["convert_pair", "part_of", "nibble_at", "pack_nibbles", "unpack_nibbles", "nibble_pair",
   "subtract_pairs", "multiply_pairs", "bits_as"]>;
def Wave_DisguiseKind : Wave_Enum<"DisguiseKind", "a value that compilers must not see through",
  ["afresh", "one_unless", "lowest_after"]>;
def Wave_PinKind : Wave_Enum<"PinKind", "what is pinned",
  ["values", "accumulators", "sparse_index"]>;
def Wave_HintKind : Wave_Enum<"HintKind", "a word to the compiler",
  ["rare_path", "end_block", "settle_matrices"]>;
def Wave_BarrierKind : Wave_Enum<"BarrierKind", "who meets, and what has finished by then",
  ["shared", "global", "wave_shared", "wave_global", "with_producer", "to_compute", "to_load",
   "to_load_after_reads", "opens_page"]>;
def Wave_FenceKind : Wave_Enum<"FenceKind", "the side of a fence", ["acquire", "release"]>;
def Wave_Scope : Wave_Enum<"Scope", "who can rely on an ordering",
  ["workgroup", "device", "system"]>;
def Wave_AtomicKind : Wave_Enum<"AtomicKind", "an atomic access",
  ["add", "max", "min", "and", "or", "xor", "xchg", "cas", "load", "wait"]>;
def Wave_Exchange : Wave_Enum<"Exchange", "how lanes exchange what they read or write",
  ["plain", "matrices", "transposed"]>;
def Wave_Counter : Wave_Enum<"Counter", "a kind of work in flight",
  ["copies", "tma_stores", "mma"]>;

//===- Types -------------------------------------------------------------------------------===//

class Wave_Type<string name, string word> : TypeDef<Wave_Dialect, name> { let mnemonic = word; }

def Wave_VariableType : Wave_Type<"Variable", "variable"> {
  let summary = "An array of `count` scalars or vectors in registers; with a count of 0, one";
  let parameters = (ins "int64_t":$count, "::mlir::Type":$valueType);
  let assemblyFormat = "`<` $count `,` $valueType `>`";
  let genVerifyDecl = 1;
}

def Wave_PointerType : Wave_Type<"Pointer", "pointer"> {
  let summary = "An address in a tensor";
  let description = [{
    The tensor is `written` by this kernel, or only `read` by it, or `constant` while it runs.
  }];
  let parameters = (ins "::mlir::Type":$elementType, EnumParameter<Wave_Access>:$access);
  let assemblyFormat = "`<` $elementType `,` $access `>`";
  let genVerifyDecl = 1;
}

def Wave_DescriptorType : Wave_Type<"Descriptor", "descriptor"> {
  let summary = "A tensor, in which an offset of 2^31 or more loads zero and stores nothing";
}

def Wave_TensorMapType : Wave_Type<"TensorMap", "tensor_map"> {
  let summary = "What TMA knows of a tensor";
  let description = [{
    The tensor's dimensions, innermost first; how much of each one copy moves; and the bytes of a
    swizzled row, or 0.

    ```mlir
    !wave.tensor_map<dims [1, 0], box [64, 128], swizzle 128>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$dims, ArrayRefParameter<"int64_t">:$box,
                        "int64_t":$swizzle);
  let assemblyFormat = [{
    `<` `dims` ` ` `[` $dims `]` `,` `box` ` ` `[` $box `]` `,` `swizzle` $swizzle `>`
  }];
  let genVerifyDecl = 1;
}

def Wave_WorldType : Wave_Type<"World", "world"> {
  let summary = "The block in which a rank finds the others, and its limit for waits";
}

def Wave_Scalar : Type<CPred<"::hkc::wave::isScalar($_self)">, "a scalar of the language">;
def Wave_Data : Type<CPred<"::hkc::wave::isData($_self)">, "a scalar, or a vector of them">;
def Wave_WrittenPointer : Type<And<[Wave_PointerType.predicate, CPred<
    "::llvm::cast<::hkc::wave::PointerType>($_self).getAccess() == ::hkc::wave::Access::Written">]>,
    "a pointer to a written tensor", "::hkc::wave::PointerType">;
def Wave_Array : Type<And<[Wave_VariableType.predicate,
    CPred<"::llvm::cast<::hkc::wave::VariableType>($_self).getCount() > 0">]>,
    "an array of registers", "::hkc::wave::VariableType">;

//===- Attributes --------------------------------------------------------------------------===//

class Wave_Range<int least, int most>
    : ConfinedAttr<I64Attr, [IntMinValue<least>, IntMaxValue<most>]>;

def Wave_ArgumentAttr : AttrDef<Wave_Dialect, "Argument"> {
  let mnemonic = "argument";
  let summary = "What a launch passes for one argument";
  let description = [{
    | `kind` | Type | Is |
    |---|---|---|
    | `pointer`, `tensor_map` | as named | the tensor `parameter` |
    | `stride` | `i64` | its stride along `dim`, in elements |
    | `value` | a scalar | the scalar or size `parameter` |
    | `workgroups` | `ui32` | how many were launched |
    | `world` | `!wave.world` | this rank's block |
    | `duties` | `ui64` | word `dim` of the launch's part in the meetings of ranks |
    | `bound` | `i64` | by `dim % 3`, the lower bound, upper bound or step of range `dim / 3` |
    | `point` | `ui32` | a task's last argument: the point to compute |

    ```mlir
    #wave.argument<stride of "A" dim 1>
    ```
  }];
  let parameters = (ins EnumParameter<Wave_ArgumentKind>:$kind,
                        OptionalParameter<"::mlir::StringAttr">:$parameter,
                        DefaultValuedParameter<"int64_t", "0">:$dim);
  let assemblyFormat = "`<` $kind (`of` $parameter^)? (`dim` $dim^)? `>`";
  let genVerifyDecl = 1;
}

def Wave_WorkgroupAttr : AttrDef<Wave_Dialect, "Workgroup"> {
  let mnemonic = "workgroup";
  let summary = "The size of a workgroup";
  let description = [{
    `threads` counts a producer's too, and `waves` only those that compute. Each SIMD must be able
    to hold `occupancy` waves.
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$waves,
                        DefaultValuedParameter<"int64_t", "0">:$shared_bytes,
                        DefaultValuedParameter<"int64_t", "1">:$occupancy);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

//===- Effects -----------------------------------------------------------------------------===//

def Wave_Global : Resource<"::hkc::wave::GlobalMemory">;
def Wave_Shared : Resource<"::hkc::wave::SharedMemory">;
def Wave_Order : Resource<"::hkc::wave::ProgramOrder">;

// The op must stay where it is: it needs all lanes, or counts work in flight, or steers a compiler.
defvar Wave_Stays = [MemWrite<Wave_Order>];
// No access to memory may cross the op.
defvar Wave_Orders = [MemRead<Wave_Global>, MemWrite<Wave_Global>, MemRead<Wave_Shared>,
                      MemWrite<Wave_Shared>, MemWrite<Wave_Order>];

class Wave_Op<string mnemonic, list<Trait> traits = []> : Op<Wave_Dialect, mnemonic, traits>;
class Wave_EffectOp<string mnemonic, list<MemoryEffect> effects, list<Trait> traits = []>
    : Wave_Op<mnemonic, traits # [MemoryEffects<effects>]>;

#endif
