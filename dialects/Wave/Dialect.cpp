// The wave dialect's registration, and what TableGen writes for it.

#include "hkc/Dialect/Wave/Wave.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace hkc::wave;

#include "hkc/Dialect/Wave/WaveDialect.cpp.inc"
#include "hkc/Dialect/Wave/WaveEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "hkc/Dialect/Wave/WaveAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "hkc/Dialect/Wave/WaveTypes.cpp.inc"
#define GET_OP_CLASSES
#include "hkc/Dialect/Wave/WaveOps.cpp.inc"

void WaveDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "hkc/Dialect/Wave/WaveAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "hkc/Dialect/Wave/WaveTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "hkc/Dialect/Wave/WaveOps.cpp.inc"
      >();
}
