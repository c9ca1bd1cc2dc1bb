// Places a launch under the roof of its chip.

#include "Roofline.h"

#include "hkc/Plot/Chart.h"

#include "llvm/Support/FormatVariadic.h"

std::optional<std::string> hkc::driver::drawRoofline(const llvm::json::Object &launch) {
  auto number = [&](llvm::StringRef key) { return launch.getNumber(key).value_or(0); };
  double peak = number("peak_tflops"), speed = number("estimated_tflops");
  if (peak <= 0 || speed <= 0 || number("hbm_bytes") <= 0)
    return std::nullopt;
  double intensity = number("flops") / number("hbm_bytes");
  double ridge = peak * 1e12 / number("peak_hbm_bytes_per_second");
  double first = std::min(intensity / 2, ridge / 8), last = 8 * std::max(intensity, ridge);
  Chart::Curve roof{.points = {{first, peak * first / ridge},
                               {ridge, peak, llvm::formatv("peak {0:f0}", peak)},
                               {last, peak}}};
  Chart::Curve own{.colour = 1, .points = {{intensity, speed, llvm::formatv("{0:f1}", speed)}}};
  return Chart{.xLabel = "FLOP for each byte of HBM",
               .yLabel = "TFLOP/s",
               .curves = {roof, own},
               .width = 360,
               .height = 170,
               .isLogarithmic = true}
      .toSvg();
}
