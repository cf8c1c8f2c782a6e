// The interior point that box-QP DDP hands over to, for trajectory.c.
#include "sizes.h"

#if BOX_DDP && INTERIOR
#include "desktop/trajectory.h"

Status linked_take_over(Interior *ip, Plan *plan, const Options *options, real guess_cost) {
  return interior_take_over(ip, plan, options, guess_cost);
}
Status linked_resume(Interior *ip, Plan *plan, const Options *options) {
  return interior_resume(ip, plan, options);
}
Status linked_iterate(Interior *ip, Plan *plan) { return interior_iterate(ip, plan); }
Status linked_finish(Interior *ip, Plan *plan, Status status) {
  return interior_finish(ip, plan, status);
}
#endif
