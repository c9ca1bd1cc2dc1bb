// The hkc dialect: the attributes that say what a kernel is compiled for, and how.

#ifndef HKC_HKC_OPS
#define HKC_HKC_OPS

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Hkc_Dialect : Dialect {
  let name = "hkc";
  let cppNamespace = "::hkc";
  let summary = "A kernel's target, facts and schedule";
  let description = [{
    The dialect has no ops. Its attributes stand on a kernel at every level:

    | Name | Holds | Set by |
    |---|---|---|
    | `hkc.target` | `#hkc.target` | `hkc-set-target` |
    | `hkc.facts` | `#hkc.facts`; without it, nothing is assumed | `hkc-set-target` |
    | `hkc.schedule` | `#hkc.schedule` | `hkc-read-directives`, then `hkc-schedule` |
    | `hkc.launch` | `#hkc.launch` | `tile-map-grid` |
    | `hkc.choices` | `#hkc.choices` | Each pass that carries out a part of the schedule |
    | `hkc.preferred` | An `#hkc.schedule` of the tiles, waves and stages that the scheduler tries first | The caller |
    | `hkc.task` | Nothing. The kernel is a task of a persistent program, which hands it its points. | The caller |
    | `hkc.pieces` | Nothing. Exchanges that would not fit shared memory go through it in pieces. | `hkc-schedule` |
    | `hkc.reasons` | Why each choice was made. Passes add to it only if it is there. | The caller |
  }];
  let dependentDialects = ["::hkc::tile::TileDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

class Hkc_Enum<string name, string summary, list<string> symbols, list<string> cases> :
    I32EnumAttr<name, summary,
                !foreach(i, !range(cases), I32EnumAttrCase<symbols[i], i, cases[i]>)> {
  let cppNamespace = "::hkc";
  let genSpecializedAttr = 0;
}

def Hkc_Overlap : Hkc_Enum<"Overlap", "how a loop overlaps its loads with its arithmetic",
  ["Open", "None", "Interleave", "PingPong", "Producer"],
  ["open", "none", "interleave", "pingpong", "producer"]>;

def Hkc_GridOrder : Hkc_Enum<"GridOrder", "the order in which workgroups take a grid's points",
  ["Open", "Linear", "Chiplet", "HeadFirst", "NaiveHeadFirst", "BlockFirst", "SwizzledBlockFirst",
   "Ragged"],
  ["open", "linear", "chiplet", "head_first", "naive_head_first", "block_first",
   "swizzled_block_first", "ragged"]>;

def Hkc_Accumulate : Hkc_Enum<"Accumulate", "how a lossy atom's long sums are kept",
  ["Open", "Precise", "Fast"], ["open", "precise", "fast"]>;

class Hkc_Open<EnumInfo enum> : EnumParameter<enum> {
  let defaultValue = enum.cppNamespace # "::" # enum.className # "::Open";
}
class Hkc_Number<string absent = "0"> : DefaultValuedParameter<"int64_t", absent>;
def Hkc_Flag : DefaultValuedParameter<"bool", "false">;
def Hkc_Table : DefaultValuedParameter<"::mlir::DictionaryAttr", "$_builder.getDictionaryAttr({})">;

class Hkc_Attr<string name, string word> : AttrDef<Hkc_Dialect, name> {
  let mnemonic = word;
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Hkc_TargetAttr : Hkc_Attr<"Target", "target"> {
  let summary = "The architecture to compile for";
  let description = [{
    ```mlir
    #hkc.target<"gfx950">
    ```
  }];
  let parameters = (ins StringRefParameter<>:$name);
  let assemblyFormat = "`<` $name `>`";
  let genVerifyDecl = 0;
}

def Hkc_TensorFactsAttr : Hkc_Attr<"TensorFacts", "tensor"> {
  let summary = "What may be assumed of one tensor";
  let description = [{
    | Field | Meaning |
    |---|---|
    | `unit_dim` | This dimension's stride is one element. |
    | `aligned` | The tensor is not empty. Its address, its rows and its other strides are whole multiples of 16 bytes. |
    | `small` | No stride is negative, and the tensor spans less than 2 GiB. |
  }];
  let parameters = (ins Hkc_Number<"-1">:$unit_dim, Hkc_Flag:$aligned, Hkc_Flag:$small);
}

def Hkc_FactsAttr : Hkc_Attr<"Facts", "facts"> {
  let summary = "What a variant may assume of its arguments, which the launch checks";
  let description = [{
    With `narrow`, sizes are below 2^30, and there are fewer than 2^31 threads.

    ```mlir
    #hkc.facts<narrow = true, tensors = {A = #hkc.tensor<unit_dim = 1, aligned = true>}>
    ```
  }];
  let parameters = (ins Hkc_Flag:$narrow, Hkc_Table:$tensors);
}

def Hkc_LoopAttr : Hkc_Attr<"Loop", "loop"> {
  let summary = "What the loops of one name must do";
  let parameters = (ins StringRefParameter<>:$name, Hkc_Number<>:$stages,
                        Hkc_Open<Hkc_Overlap>:$overlap);
}

def Hkc_GridAttr : Hkc_Attr<"Grid", "grid"> {
  let summary = "How workgroups take the grid's points";
  let description = [{
    `window` and `chunk` belong to the chiplet order, and `heads`, the name of an index, to the
    orders by heads. `ordered` is the author's promise that a point waits only for earlier ones.
    `shares` has each role's share of the workgroups.
  }];
  let parameters = (ins Hkc_Open<Hkc_GridOrder>:$order, Hkc_Number<>:$window, Hkc_Number<>:$chunk,
                        OptionalParameter<"::mlir::StringAttr">:$heads,
                        OptionalParameter<"::mlir::BoolAttr">:$persistent, Hkc_Flag:$ordered,
                        OptionalParameter<"::mlir::DenseI64ArrayAttr">:$shares);
}

def Hkc_ScheduleAttr : Hkc_Attr<"Schedule", "schedule"> {
  let summary = "The choices that the pipeline carries out";
  let description = [{
    A field that is left out is open, and `hkc-schedule` settles those that the pipeline needs.

    | Field | Meaning |
    |---|---|
    | `tiles` | By id, the size of each axis that the kernel leaves open |
    | `waves`, `split` | The computing waves; by name, how many of them an axis must be split among |
    | `stages`, `overlap` | For a loop with a dot. They give way where the loop cannot follow them. |
    | `joined_stages` | The stages of a loop whose dots ping-pong joins, if it has more |
    | `exchange_slots` | 2 if a tile that waves write for each other's dot has a second slot |
    | `loops` | For loops by name. What a loop cannot follow is an error. |
    | `grid` | `#hkc.grid` |
    | `occupancy` | The waves that each SIMD must be able to hold |
    | `accumulate` | `fast` leaves long sums inside an atom that loses bits |

    ```mlir
    #hkc.schedule<tiles = {m = 256, n = 256, k = 64}, waves = 8, stages = 2, overlap = pingpong,
                  grid = <order = chiplet, window = 8, chunk = 32, persistent = false>>
    ```
  }];
  let parameters = (ins Hkc_Table:$tiles, Hkc_Number<>:$waves, Hkc_Table:$split,
                        Hkc_Number<>:$stages, Hkc_Open<Hkc_Overlap>:$overlap,
                        Hkc_Number<>:$joined_stages, Hkc_Number<"1">:$exchange_slots,
                        OptionalParameter<"::mlir::ArrayAttr">:$loops,
                        OptionalParameter<"GridAttr">:$grid, Hkc_Number<>:$occupancy,
                        Hkc_Open<Hkc_Accumulate>:$accumulate);
}

def Hkc_LaunchAttr : Hkc_Attr<"Launch", "launch"> {
  let summary = "What a kernel asks of its launch";
  let description = [{
    | Field | Meaning |
    |---|---|
    | `loops` | Workgroups loop over the grid, so any positive number of them is right |
    | `per_unit` | If not 0, this many for each compute unit are best, or as many as it holds |
    | `resident`, `points_resident` | All workgroups must be resident at once; so must all points |
    | `roles` | The workgroups are divided among this many roles |
    | `peers` | The kernel reaches other ranks' memory |
  }];
  let parameters = (ins Hkc_Flag:$loops, Hkc_Number<>:$per_unit, Hkc_Flag:$resident,
                        Hkc_Flag:$points_resident, Hkc_Number<"1">:$roles, Hkc_Flag:$peers);
}

def Hkc_ChoicesAttr : Hkc_Attr<"Choices", "choices"> {
  let summary = "What the pipeline did, as the directives that would make it do so again";
  let parameters = (ins OptionalArrayRefParameter<"::hkc::tile::SettingAttr">:$settings);
  let assemblyFormat = "`<` (`>`) : ($settings^ `>`)?";
  let genVerifyDecl = 0;
}

#endif
