/* The passes that make a plan, for src/plan alone. */
#pragma once

#include "plan/plan.h"

/* Adds the source's value, a step for each stage with the adapters that its ports call for, and
 * the value that each sink takes. */
bool gp_plan_add_steps(GpPlan *plan, const GpFrame *frame, GError **error);

/* Has heavy steps take over the steps after them, where they can. Call it before they are prepared.
 */
void gp_plan_absorb_epilogues(GpPlan *plan);

/* Likewise for the steps before them. */
void gp_plan_offer_prologues(GpPlan *plan);

/* Makes the program, and lists the launches and the memory that each uses. */
bool gp_plan_add_launches(GpPlan *plan, GpTarget target, GError **error);

bool gp_plan_upload_arrays(GpPlan *plan, GError **error);

/* Whether the frame leads to the plan's files, perhaps leaving out those that are inputs. */
bool gp_plan_has_files(const GpPlan *plan, const GpFrame *frame, bool skips_inputs);

/* Reads the frame's files, where they are inputs and differ from the plan's. */
GpFit gp_plan_take_files(GpPlan *plan, const GpFrame *frame, GError **error);

/* Sets each value's storage, every offset, and the sizes of a slot. */
void gp_plan_place_arrays(GpPlan *plan);

/* Starts `error` with the place and id of stage `node` and the layout of its input. Returns false.
 */
bool gp_plan_blame_node(const GpPlan *plan, int node, GError **error);

/* A value's meta.gpipe for this frame, borrowed, or NULL. */
const json_t *gp_plan_value_tags(GpPlan *plan, const GpFrame *frame, int value);

void gp_plan_forget_result_meta(GpPlan *plan);
