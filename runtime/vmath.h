// The functions that a model may use, on every lane at once.
#ifndef CODEGEN_VMATH_H
#define CODEGEN_VMATH_H

#include "lanes.h"

INLINE vreal truth(vmask condition) { return choose(condition, splat(1), splat(0)); }
INLINE vreal vnot(vreal a) { return truth(a == 0); }
INLINE vreal vand(vreal a, vreal b) { return truth((a != 0) & (b != 0)); }
INLINE vreal vor(vreal a, vreal b) { return truth((a != 0) | (b != 0)); }
INLINE vreal vsign(vreal x) { return choose(x > 0, splat(1), choose(x < 0, splat(-1), x)); }
INLINE vreal vfmax(vreal a, vreal b) { return choose(b == b, vlarger(a, b), a); }
INLINE vreal vfmin(vreal a, vreal b) { return choose(b == b, vsmaller(a, b), a); }

#define BY_LANE(name) OUTLINE vreal v##name(vreal x) { for (int i = 0; i < LANES; i++) LANE(x, i) = LIBM(name)(LANE(x, i)); return x; }
#define BY_LANE2(name) OUTLINE vreal v##name(vreal x, vreal y) { for (int i = 0; i < LANES; i++) LANE(x, i) = LIBM(name)(LANE(x, i), LANE(y, i)); return x; }
BY_LANE(sin) BY_LANE(cos) BY_LANE(tan) BY_LANE(asin) BY_LANE(acos) BY_LANE(atan) BY_LANE(sinh) BY_LANE(cosh)
BY_LANE(tanh) BY_LANE(asinh) BY_LANE(acosh) BY_LANE(atanh) BY_LANE(exp) BY_LANE(expm1) BY_LANE(log) BY_LANE(log1p)
BY_LANE(erf) BY_LANE(floor) BY_LANE(ceil)
BY_LANE2(atan2) BY_LANE2(pow) BY_LANE2(hypot) BY_LANE2(fmod) BY_LANE2(remainder) BY_LANE2(copysign)
INLINE void vsincos(vreal *sine, vreal *cosine, vreal x) { *sine = vsin(x), *cosine = vcos(x); }

#endif
