#include "exec/plan_cache.h"

#include "frame/tags.h"

enum { CACHED_PLANS = 8 };

static const GpProperties *properties_of(GpPlanCache *cache, const GpFrame *frame) {
    if (cache->has_properties && cache->meta == frame->meta)
        return &cache->properties;
    if (!cache->has_properties ||
        !gp_tags_equal(json_object_get(cache->meta, "gpipe"), gp_frame_tags(frame))) {
        gp_properties_clear(&cache->properties);
        cache->properties = gp_properties_read(gp_frame_tags(frame));
    }
    json_decref(cache->meta);
    cache->meta = json_incref(frame->meta);
    cache->has_properties = true;
    return &cache->properties;
}

bool gp_plan_cache_fits(GpPlanCache *cache, const GpPlan *plan, const GpFrame *frame) {
    return gp_plan_fits(plan, frame, properties_of(cache, frame));
}

GpPlan *gp_plan_cache_find(GpPlanCache *cache, const GpFrame *frame, bool *is_new, GError **error) {
    const GpProperties *properties = properties_of(cache, frame);
    const GpExecutorSetup *setup = cache->setup;
    for (GList *link = cache->plans.head; link; link = link->next) {
        GpFit fit = gp_plan_adapt(link->data, frame, properties, error);
        if (fit == GP_DOES_NOT_FIT)
            continue;
        if (fit == GP_FIT_FAILED)
            return NULL;
        if (fit == GP_FITS_WITH_NEW_FILES && setup->on_plan)
            setup->on_plan(setup->caller, link->data, frame);
        g_queue_unlink(&cache->plans, link);
        g_queue_push_head_link(&cache->plans, link);
        return link->data;
    }
    GpSinkSet device_sinks = setup->results_follow_input && frame->buffer.domain == GP_MEMORY_DEVICE
                                 ? GP_ALL_SINKS
                                 : setup->device_sinks;
    setup->device->backend->begin_range("plan");
    GpPlan *plan = gp_plan_new(&(GpPlanSetup){.pipeline = setup->pipeline,
                                              .device = setup->device,
                                              .warnings = setup->warnings,
                                              .has_data = true,
                                              .device_sinks = device_sinks},
                               frame, error);
    setup->device->backend->end_range();
    if (!plan)
        return NULL;
    if (setup->on_plan)
        setup->on_plan(setup->caller, plan, frame);
    g_queue_push_head(&cache->plans, plan);
    if (cache->plans.length > CACHED_PLANS)
        gp_plan_unref(g_queue_pop_tail(&cache->plans));
    *is_new = true;
    return plan;
}

void gp_plan_cache_clear(GpPlanCache *cache) {
    g_queue_clear_full(&cache->plans, (GDestroyNotify)gp_plan_unref);
    g_clear_pointer(&cache->meta, json_decref);
    gp_properties_clear(&cache->properties);
    cache->has_properties = false;
}
