#include "kernels/logarithm.hpp"

#include <array>
#include <cstddef>

#include "kernels/functions.hpp"

namespace hornbeam {

double natural_logarithm(double x) { return logarithm(broadcast(x))[0]; }

double times_logarithm(double x) {
  // Most weights are small counts.
  static const auto table = [] {
    std::array<double, 4096> products{};
    for (std::size_t i = 0; i < products.size(); ++i) {
      products[i] = static_cast<double>(i) * natural_logarithm(static_cast<double>(i));
    }
    return products;
  }();
  if (x >= 0 && x < static_cast<double>(table.size())) {
    const auto whole = static_cast<int>(x);
    if (whole == x) return table[whole];
  }
  return x * natural_logarithm(x);
}

}  // namespace hornbeam
