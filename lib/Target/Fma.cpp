// Dots of `f32` on chips whose matrix units take none.

#include "Targets.h"

namespace hkc {

MatrixAtom outerProduct() {
  MatrixAtom atom{&kFma, "outer_product", "f32", "f32"};
  Layout whole;
  addBits(whole.registers, kSumAxis, 1, 4);
  addBits(whole.registers, kInnerAxis, 4, 8);
  addBits(whole.lanes, kInnerAxis, 1, 4);
  addBits(whole.lanes, kOuterAxis, 1, 8);
  atom.accumulator = whole.restrictedTo({kOuterAxis, kInnerAxis});
  atom.outer = whole.restrictedTo({kOuterAxis, kSumAxis});
  atom.inner = whole.restrictedTo({kInnerAxis, kSumAxis});
  return atom;
}

static Helper defineOuterProduct(const MatrixForm &form) {
  return {form.atom->name,
          "HK_DEVICE void outer_product(vec<f32, 2> &sum, vec<f32, 4> outer, vec<f32, 8> inner) {\n"
          "#pragma unroll\n"
          "  for (int i = 0; i < 8; ++i)\n"
          "    sum[i / 4] = __builtin_fmaf(outer[i % 4], inner[i], sum[i / 4]);\n}\n"};
}

constinit const MatrixUnit kFma{{"FMA"}, defineOuterProduct, /*permutes=*/false, /*isLanes=*/true};

} // namespace hkc
