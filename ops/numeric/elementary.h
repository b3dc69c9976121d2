// The elementary functions that come from SLEEF. Its "cinz" forms give the same bits on every CPU and at every vector
// width, which the system's libm does not.
#pragma once

// X(ScalarOp, SLEEF's name)
// clang-format off
#define ASSAY_SLEEF_FUNCTIONS(X)                                                                           \
  X(Exp, exp) X(Exp2, exp2) X(Exp10, exp10) X(Log, log) X(Log2, log2) X(Log10, log10) X(Log1p, log1p)      \
  X(Sin, sin) X(Cos, cos) X(Tan, tan) X(Asin, asin) X(Acos, acos) X(Atan, atan) X(Sinh, sinh)              \
  X(Cosh, cosh) X(Tanh, tanh) X(Asinh, asinh) X(Acosh, acosh) X(Atanh, atanh) X(Erf, erf) X(Expm1, expm1)
// clang-format on
