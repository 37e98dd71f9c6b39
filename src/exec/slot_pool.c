#include "exec/slot_pool.h"

#include "util/host_memory.h"

void gp_slot_pool_init(GpSlotPool *pool, const GpExecutorSetup *setup, GpStageStates *states) {
    *pool = (GpSlotPool){.setup = setup, .next_unused = setup->fills_every_slot ? 0 : setup->slots};
    for (int i = 0; i < setup->slots; i++)
        pool->slots[i] = (GpSlot){.device = setup->device,
                                  .states = states,
                                  .share_groups = setup->share_groups,
                                  .is_untimed = setup->is_untimed};
}

void gp_slot_pool_clear(GpSlotPool *pool) {
    for (int i = 0; i < pool->setup->slots; i++)
        gp_slot_clear(&pool->slots[i]);
    pool->crowded = NULL;
}

static bool wait_for_release(const GpSlotPool *pool) {
    if (pool->setup->wait_for_release)
        pool->setup->wait_for_release(pool->setup->caller);
    return pool->setup->wait_for_release != NULL;
}

bool gp_slot_pool_wait_until_idle(GpSlotPool *pool) {
    while (pool->busy_count > 0)
        if (!wait_for_release(pool))
            return false;
    return true;
}

/* An idle slot with room if there is one, else one that may grow, else -1. */
static int choose_slot(const GpSlotPool *pool, const GpPlan *plan, int lanes) {
    int choice = -1;
    for (int i = pool->setup->slots - 1; i >= 0; i--) {
        if (pool->busy[i])
            continue;
        if (gp_slot_has_room(&pool->slots[i], plan, lanes))
            return i;
        if (plan != pool->crowded || pool->busy_count == 0)
            choice = i;
    }
    return choice;
}

/* `is_only` says whether the frame has no other slot to turn to if this one cannot grow. */
static GpSlot *wait_for_slot(GpSlotPool *pool, const GpPlan *plan, int lanes, bool *is_only) {
    int index = pool->next_unused;
    bool is_unused = index < pool->setup->slots && plan != pool->crowded;
    while (!is_unused && (index = choose_slot(pool, plan, lanes)) < 0)
        if (!wait_for_release(pool))
            return NULL;
    pool->busy[index] = true;
    pool->next_unused = MAX(pool->next_unused, index + 1);
    *is_only = ++pool->busy_count == 1 && !(is_unused && index > 0);
    return &pool->slots[index];
}

/* Overlap is not worth the host's last memory, which the files being written also need. */
static bool can_spare_a_slot(const GpSlotPool *pool, const GpPlan *plan, int lanes) {
    size_t bytes =
        plan->host_bytes + (pool->setup->device->uses_host_memory ? plan->device_bytes : 0);
    return (size_t)lanes * bytes <= gp_host_free_bytes() / 2;
}

GpSlot *gp_slot_pool_take(GpSlotPool *pool, GpPlan *plan, int lanes, GError **error) {
    for (;;) {
        bool is_only = false;
        GpSlot *slot = wait_for_slot(pool, plan, lanes, &is_only);
        if (!slot) {
            gp_set_error(error, GP_ERROR_MEMORY, "no slot is free; release a job first");
            return NULL;
        }
        g_autoptr(GError) problem = NULL;
        if ((is_only || gp_slot_has_room(slot, plan, lanes) ||
             can_spare_a_slot(pool, plan, lanes)) &&
            gp_slot_fit(slot, plan, lanes, &problem))
            return slot;
        gp_slot_clear(slot);
        gp_slot_pool_give_back(pool, slot);
        if (problem && (is_only || problem->code != GP_ERROR_MEMORY)) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return NULL;
        }
        pool->crowded = plan;
    }
}

void gp_slot_pool_give_back(GpSlotPool *pool, GpSlot *slot) {
    pool->busy[slot - pool->slots] = false;
    pool->busy_count--;
}
