#pragma once

namespace hornbeam {

// These give the same bits on every machine, which the C library's do not promise.
double natural_logarithm(double x);

// x ln(x), and 0 at 0.
double times_logarithm(double x);

}  // namespace hornbeam
