#include "codegen/cost.h"

#include <string.h>

typedef struct {
    double additions_per_s, per_byte, launch_s;
    double segment_bytes; /* lost at each break in a stretch of memory */
    double per_block, busy_blocks;
    double tile_bytes; /* with this much, blocks start to crowd each other out */
} Machine;

/* An H200, and a few cores with AVX2. */
static const Machine GPU = {29e12, 7, 2.5e-6, 110, 256 * 25, 300, 64 << 10},
                     CPU = {1e11, 5, 2e-5, 192, 2000, 4, 256 << 10};

enum { LINE_BYTES = 128, SECTOR_BYTES = 32, WARP = 32, CPU_LANES = 16, INTERPRETED = 8 };

/* A second read of the same bytes comes from a cache, and costs this share of the first. */
static const double CACHED = 0.3;

int gp_kernel_node_cost(const GpKernelIr *kernel, const GpIrNode *node) {
    if (node->op == GP_IR_CALL)
        return g_array_index(kernel->source->functions, GpFunction, node->index).cost;
    if (!gp_ir_is_arithmetic(node->op))
        return node->op == GP_IR_REDUCE;
    bool is_wide =
        gp_ir_type_size(node->type) + gp_ir_type_size(gp_kernel_node(kernel, node->args[0])->type) >
        8;
    return gp_ir_op_info(node->op)->cost * (is_wide ? 2 : 1);
}

/* Loads of one buffer that lie this close together fetch the same bytes. */
static bool is_near_earlier(const GpKernelIr *kernel, const GpPhase *phase, guint index) {
    const GpIrNode *load = gp_phase_node(kernel, phase, index);
    for (guint i = index; i-- > 0;) {
        const GpIrNode *other = gp_phase_node(kernel, phase, i);
        if (other->op == GP_IR_LOAD && other->index == load->index &&
            (other->args[0] || load->args[0] ||
             (memcmp(other->along, load->along, sizeof load->along) == 0 &&
              ABS(other->offset - load->offset) * gp_kernel_part_bytes(kernel, load->index) <
                  SECTOR_BYTES)))
            return true;
    }
    return false;
}

static double values_along(const GpKernelIr *kernel, const GpPhase *phase, uint32_t axes) {
    double values = 1;
    GP_FOR_AXES(axis, axes & phase->region.axes)
    values *= gp_phase_step(kernel, phase, axis);
    return values;
}

/* How many pieces of `size` bytes a warp touches, when its threads are `apart` bytes apart. */
static double pieces(double apart, double size) {
    return CLAMP(apart * WARP / size, 1, WARP);
}

static void add_load(const GpKernelIr *kernel, const GpPhase *phase, guint index,
                     GpWorkCost *cost) {
    const GpIrNode *load = gp_phase_node(kernel, phase, index);
    int width = gp_phase_load_width(kernel, phase, load),
        bytes = gp_kernel_part_bytes(kernel, load->index);
    if (width > 1 && is_near_earlier(kernel, phase, index))
        return;
    int64_t span = load->along[phase->order[0]];
    double values = values_along(kernel, phase, load->axes), count = values;
    if (width > 1) {
        GP_FOR_AXES(axis, phase->unrolled & load->axes)
        count /= load->along[axis] < span ? (double)kernel->size[axis] : 1;
        count *= (double)span / width;
    }
    cost->issue += 2.5 * count + (bytes < 4 && width > 1 ? values : 0);
    cost->cache += 4 * count * pieces((double)(span * phase->work.run * bytes), LINE_BYTES);
    cost->registers += (int)(count * MAX(width * bytes / 4, 1));
}

static void add_output(const GpKernelIr *kernel, const GpPhase *phase, const GpKernelOutput *output,
                       GpWorkCost *cost) {
    double values = cost->values * (output->value.im ? 2 : 1);
    if (output->count >= 0) {
        cost->issue += values;
        return;
    }
    double count = values / gp_phase_store_width(kernel, phase, output),
           apart = (double)(output->strides[phase->order[0]] * phase->work.run *
                            gp_kernel_part_bytes(kernel, output->buffer));
    cost->issue += 3 * count;
    cost->cache += 4 * count * pieces(apart, LINE_BYTES);
    cost->stores += 5 * count * pieces(apart, SECTOR_BYTES);
    cost->registers += (int)values;
}

/* Neighbouring values read the same cells of a tile, which a thread loads once. */
static void add_tile_reads(const GpKernelIr *kernel, const GpPhase *phase, int tile,
                           GpWorkCost *cost) {
    int window[GP_MAX_AXES] = {0}, radii[GP_MAX_AXES], lane = phase->order[0],
        run = phase->work.run;
    double taps = 0, box = 1;
    for (guint i = 0; i < phase->nodes->len; i++) {
        const GpIrNode *node = gp_phase_node(kernel, phase, i);
        if (gp_kernel_tile_read(kernel, node, radii) != tile)
            continue;
        double own = 1;
        for (int axis = 0; axis < kernel->rank; axis++) {
            window[axis] = MAX(window[axis], radii[axis]);
            own *= node->op == GP_IR_READER ? 2 * radii[axis] + 1 : 1;
        }
        taps += own;
    }
    uint32_t axes = gp_kernel_tile(kernel, tile)->region.axes;
    GP_FOR_AXES(axis, axes)
    box *= gp_phase_step(kernel, phase, axis) +
           2.0 * (double)gp_round_up((size_t)window[axis], axis == lane ? (size_t)run : 1);
    double cells = MIN(box, taps * values_along(kernel, phase, axes) * run);
    cost->issue += cells / run;
    cost->cache += 4 * cells;
}

/* A comparison of a tile's cells, as its pattern and its place. The pattern is 0 for other nodes.
 */
typedef struct {
    uint64_t pattern;
    int64_t place;
} Comparison;

static uint64_t mix_bits(uint64_t a, uint64_t b) {
    a = (a ^ a >> 31) * 0x9e3779b97f4a7c15 + b;
    return (a ^ a >> 29) * 0xbf58476d1ce4e5b9 | 1;
}

/* Offsets along the axes as one number, so that they can be added. */
static int64_t place_of(int axis, int64_t offset) {
    return offset * ((int64_t)1 << 7 * axis);
}

/* In a sorting network, neighbouring values need many of the same comparisons. Returns how many of
 * a thread's are such repeats, which the compiler removes. */
static int count_repeated_comparisons(const GpKernelIr *kernel, const GpPhase *phase) {
    int run = phase->work.run, values = run * phase->work.repeats, repeated = 0;
    g_autofree Comparison *of = g_new0(Comparison, kernel->scalars->nodes->len);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < phase->nodes->len; i++) {
        const GpIrNode *node = gp_phase_node(kernel, phase, i);
        Comparison *own = &of[g_array_index(phase->nodes, GpIr, i)], a = of[node->args[0]],
                   b = of[node->args[1]];
        if (node->op == GP_IR_TILE_READ) {
            own->pattern = mix_bits((uint64_t)node->index, 0);
            GP_FOR_AXES(axis, node->axes)
            own->place += place_of(axis, node->along[axis]);
        }
        if ((node->op != GP_IR_MIN && node->op != GP_IR_MAX) || !a.pattern || !b.pattern)
            continue;
        *own = (Comparison){mix_bits(mix_bits(a.pattern, node->op),
                                     mix_bits(b.pattern, (uint64_t)(b.place - a.place))),
                            a.place};
        for (int j = 0; j < values; j++) {
            int64_t place = own->place + place_of(phase->order[0], j % run) +
                            place_of(phase->work.axis, j / run);
            repeated +=
                !g_hash_table_add(seen, GSIZE_TO_POINTER(mix_bits(own->pattern, (uint64_t)place)));
        }
    }
    return repeated;
}

static GpWorkCost cost_on_cpu(const GpKernelIr *kernel, const GpPhase *phase) {
    GpWorkCost cost = {.issue = 2, .values = 1};
    for (guint i = 0; i < phase->nodes->len; i++) {
        const GpIrNode *node = gp_phase_node(kernel, phase, i);
        bool is_gathered = node->op == GP_IR_LOAD &&
                           (node->along[phase->order[0]] > 8 ||
                            gp_kernel_node(kernel, node->args[0])->axes >> phase->order[0] & 1);
        cost.issue += gp_kernel_node_cost(kernel, node) + (node->op == GP_IR_TILE_READ) +
                      (is_gathered ? CPU_LANES : 2 * (node->op == GP_IR_LOAD));
    }
    cost.issue += phase->region.transposes ? CPU_LANES : 0;
    cost.issue *= kernel->target == GP_TARGET_INTERPRETER ? INTERPRETED : 1;
    return cost;
}

GpWorkCost gp_cost_of_work(const GpKernelIr *kernel, const GpPhase *phase) {
    if (kernel->target != GP_TARGET_GPU)
        return cost_on_cpu(kernel, phase);
    GpWorkCost cost = {.issue = 8 * phase->rank, .values = (int)values_along(kernel, phase, ~0U)};
    bool has_loads = false,
         is_last = phase == gp_kernel_phase(kernel, gp_kernel_last_phase(kernel));
    for (guint i = 0; i < phase->nodes->len; i++) {
        const GpIrNode *node = gp_phase_node(kernel, phase, i);
        cost.issue += gp_kernel_node_cost(kernel, node) * values_along(kernel, phase, node->axes);
        if (node->op == GP_IR_LOAD)
            add_load(kernel, phase, i, &cost);
        has_loads |= node->op == GP_IR_LOAD;
    }
    cost.repeated = phase->reads_tiles ? count_repeated_comparisons(kernel, phase) : 0;
    cost.issue -= cost.repeated;
    cost.issue += has_loads || is_last ? 4 * phase->work.repeats : 0;
    for (guint i = 0; i < kernel->tiles->len; i++) {
        const GpTile *tile = gp_kernel_tile(kernel, i);
        add_tile_reads(kernel, phase, (int)i, &cost);
        if (tile->phase < 0 || gp_kernel_phase(kernel, tile->phase) != phase)
            continue;
        int width = phase->region.transposes ? 1 : MIN(phase->work.run, 4);
        cost.issue += (double)cost.values / width;
        cost.cache += 4 * cost.values;
        cost.registers += cost.values;
    }
    for (int i = 0; is_last && i < kernel->output_count; i++)
        add_output(kernel, phase, &kernel->outputs[i], &cost);
    return cost;
}

GpWorkCost gp_cost_of_phase(const GpKernelIr *kernel, const GpPhase *phase,
                            const GpWorkCost *work) {
    size_t items = 1;
    GP_FOR_AXES(axis, phase->region.axes)
    items *= (size_t)gp_phase_items(kernel, phase, axis);
    if (kernel->target != GP_TARGET_GPU) {
        size_t along = (size_t)gp_phase_items(kernel, phase, phase->order[0]), rows = items / along;
        double row = (double)(along + CPU_LANES) * values_along(kernel, phase, phase->unrolled);
        return (GpWorkCost){.issue = (double)rows * (row * work->issue + 10 * CPU_LANES)};
    }
    /* Other blocks use most of the time that idle warps leave. */
    double threads =
        0.7 * (double)gp_round_up(items, WARP) + 0.3 * (double)gp_round_up(items, GP_BLOCK_THREADS);
    return (GpWorkCost){.issue = threads * work->issue + 10 * GP_BLOCK_THREADS,
                        .cache = threads * work->cache,
                        .stores = (double)items * work->stores};
}

/* The bytes that an access moves for a box of these extents, with `loss` for each break in it. */
static double bytes_of_box(const int64_t *strides, uint32_t axes, const double *extents,
                           double element_bytes, int part_bytes, double loss) {
    double count = 1, fastest = 0, stretch = 1;
    GP_FOR_AXES(axis, axes) {
        count *= extents[axis];
        if (strides[axis] > 0 && (fastest == 0 || (double)strides[axis] < fastest))
            fastest = (double)strides[axis];
    }
    for (int pass = 0; pass < GP_MAX_AXES; pass++)
        GP_FOR_AXES(axis, axes)
    if ((double)strides[axis] == fastest * stretch)
        stretch *= extents[axis];
    return count * CLAMP(fastest * part_bytes, element_bytes, 2 * SECTOR_BYTES) +
           loss * count / stretch;
}

static double bytes_of(const GpKernelIr *kernel, int64_t buffer, const int64_t *strides,
                       uint32_t axes, const double *extents, double loss) {
    GpDtype dtype = gp_graph_buffer(kernel->source, buffer)->layout.dtype;
    return bytes_of_box(strides, axes, extents, (double)gp_dtype_size(dtype),
                        gp_kernel_part_bytes(kernel, buffer), loss);
}

/* Adds to `sums`, by the kernel's buffers, what the phase loads for a box of these extents. */
static void add_loaded_bytes(const GpKernelIr *kernel, const GpPhase *phase, const double *extents,
                             double loss, double *sums) {
    for (guint i = 0; i < phase->nodes->len; i++) {
        const GpIrNode *node = gp_phase_node(kernel, phase, i);
        if (node->op == GP_IR_LOAD && !is_near_earlier(kernel, phase, i))
            sums[gp_kernel_find_buffer(kernel, node->index)] += bytes_of(
                kernel, node->index, node->along, node->axes & phase->region.axes, extents, loss);
    }
}

void gp_cost_count_bytes(GpKernelIr *kernel) {
    double sizes[GP_MAX_AXES] = {0};
    for (int axis = 0; axis < kernel->rank; axis++)
        sizes[axis] = (double)kernel->size[axis];
    for (int i = 0; i <= gp_kernel_last_phase(kernel); i++)
        add_loaded_bytes(kernel, gp_kernel_phase(kernel, i), sizes, 0, kernel->read_bytes);
    for (int i = 0; i < kernel->buffer_count; i++) {
        const GpLayout *layout = &gp_graph_buffer(kernel->source, kernel->buffers[i])->layout;
        kernel->read_bytes[i] = MIN(kernel->read_bytes[i], (double)gp_layout_bytes(layout));
    }
    for (const GpKernelOutput *out = kernel->outputs; out < kernel->outputs + kernel->output_count;
         out++)
        if (out->count < 0)
            kernel->written_bytes +=
                (double)gp_layout_bytes(&gp_graph_buffer(kernel->source, out->buffer)->layout);
}

/* All that one block loads and stores, with what other blocks load too. */
static double bytes_of_block(const GpKernelIr *kernel, double loss) {
    double sums[GP_MAX_LAUNCH_BUFFERS] = {0}, extents[GP_MAX_AXES] = {0}, total = 0;
    const GpPhase *phase = NULL;
    for (int i = 0; i <= gp_kernel_last_phase(kernel); i++) {
        phase = gp_kernel_phase(kernel, i);
        for (int axis = 0; axis < kernel->rank; axis++)
            extents[axis] = kernel->block[axis] + 2 * phase->region.halo[axis];
        add_loaded_bytes(kernel, phase, extents, loss, sums);
    }
    for (int i = 0; i < kernel->buffer_count; i++)
        total += sums[i];
    for (const GpKernelOutput *out = kernel->outputs;
         phase && out < kernel->outputs + kernel->output_count; out++)
        if (out->count < 0)
            total +=
                bytes_of(kernel, out->buffer, out->strides, phase->region.axes, extents, 2 * loss);
    return total;
}

double gp_cost_seconds_of_reduction(const GpKernelIr *kernel) {
    const Machine *machine = kernel->target == GP_TARGET_GPU ? &GPU : &CPU;
    double bytes = kernel->written_bytes, issue = 0;
    for (int i = 0; i < kernel->buffer_count; i++)
        bytes += kernel->read_bytes[i];
    for (int index = 0; index < 2; index++) {
        const GpPhase *phase = gp_kernel_phase(kernel, index);
        double each = 2 * kernel->reduction.count;
        for (guint i = 0; i < phase->nodes->len; i++) {
            const GpIrNode *node = gp_phase_node(kernel, phase, i);
            each += node->op != GP_IR_LOAD ? gp_kernel_node_cost(kernel, node)
                    : node->args[0]        ? CPU_LANES
                                           : 2;
        }
        GP_FOR_AXES(axis, phase->region.axes)
        each *= index == 0 && axis == kernel->reduction.split_axis ? 1 : (double)kernel->size[axis];
        issue += each * (kernel->target == GP_TARGET_INTERPRETER ? INTERPRETED : 1);
    }
    double moving = bytes * machine->per_byte;
    return machine->launch_s +
           (MAX(moving, issue) + 0.1 * MIN(moving, issue)) / machine->additions_per_s;
}

double gp_cost_seconds(const GpKernelIr *kernel, const GpWorkCost *phases) {
    const Machine *machine = kernel->target == GP_TARGET_GPU ? &GPU : &CPU;
    double blocks = (double)kernel->blocks, once = kernel->written_bytes;
    for (int i = 0; i < kernel->buffer_count; i++)
        once += kernel->read_bytes[i];
    double in_block = bytes_of_block(kernel, machine->segment_bytes);
    /* A GPU needs many bytes in flight to reach the speed of its memory. */
    double bytes =
        (once + CACHED * MAX(in_block * blocks - once, 0)) * (1 + 1024 / MAX(in_block, 1));
    const double units[] = {bytes * machine->per_byte,
                            (phases->issue + machine->per_block) * blocks, phases->cache * blocks,
                            phases->stores * blocks};
    double most = 0, sum = 0, crowding = (double)kernel->tile_bytes / machine->tile_bytes;
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        most = MAX(most, units[i]);
        sum += units[i];
    }
    double overlapped = most + (kernel->tiles->len > 0 ? 0.3 : 0.1) * (sum - most);
    return machine->launch_s + overlapped * (1 + 0.3 * crowding * crowding) *
                                   (1 + machine->busy_blocks / blocks) / machine->additions_per_s;
}
