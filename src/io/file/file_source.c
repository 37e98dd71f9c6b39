#include "io/file/file_source.h"

#include "formats/hdf5/hdf5.h"
#include "formats/pairs.h"
#include "io/file/file_frames.h"
#include "io/file/pipe_source.h"
#include "io/file_list.h"

#include <math.h>

static const GpOption options[] = {{GP_OPTION(GpFileOptions, path, PATTERNS), .required = true,
                                    .help = "The files. A glob's matches come in natural order. "
                                            "`-` is raw frames on the standard input."},
                                   GP_FILE_OPTIONS,
                                   GP_FRAME_CHOICE_OPTIONS,
                                   {0}};

typedef struct {
    GpFileFrames frames;
    GPtrArray *files;
    size_t next_file;
    GpShard shard;
    GHashTable *skipped; /* see gp_file_source_skip; may be NULL */
    bool has_state;
    uint64_t version; /* of the latest input */
} FileSource;

/* A glob such as * matches both halves of a pair, sidecars, and the data files of an HDF5 master.
 * This leaves one path for each input: the header's, the image's or the master's. */
static void remove_parts(GPtrArray *files) {
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) parts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < files->len; i++)
        g_hash_table_add(listed, files->pdata[i]);
    for (guint i = 0; i < files->len; i++) {
        const char *path = files->pdata[i];
        g_autofree char *owner = gp_sidecar_owner(path);
        char *data = gp_is_header_file(path) ? gp_companion_file(path) : NULL;
        if (data)
            g_hash_table_add(parts, data);
        if (owner && g_hash_table_contains(listed, owner))
            g_hash_table_add(parts, g_strdup(path));
        g_autoptr(GPtrArray) linked = files->len > 1 ? gp_hdf5_linked_files(path) : NULL;
        for (guint j = 0; linked && j < linked->len; j++) {
            const char *name = linked->pdata[j];
            name += g_str_has_prefix(name, "./") && !g_str_has_prefix(path, "./") ? 2 : 0;
            if (strcmp(name, path) != 0)
                g_hash_table_add(parts, g_strdup(name));
        }
    }
    for (guint i = files->len; i-- > 0;)
        if (g_hash_table_contains(parts, files->pdata[i]))
            g_ptr_array_remove_index(files, i);
}

static GpSource *open_source(const void *parsed, const GpIoSetup *setup, GError **error) {
    if (gp_file_options_name_pipe(parsed))
        return gp_pipe_source_open(parsed, setup, error);
    FileSource *source = g_new0(FileSource, 1);
    gp_file_frames_init(&source->frames, &gp_file_source, parsed);
    source->shard = setup->context->shard;
    source->has_state = setup->has_state;
    source->files = g_ptr_array_new_with_free_func(g_free);
    const GpNode *patterns = source->frames.options->path;
    for (size_t i = 0; i < gp_node_length(patterns); i++) {
        GPtrArray *matches = gp_list_matches(gp_node_item(patterns, i), setup->pipeline_name,
                                             gp_warner(setup->warnings, "source"));
        for (guint j = 0; setup->path_guard && j < matches->len; j++)
            gp_path_guard_protect(setup->path_guard, g_ptr_array_index(matches, j));
        remove_parts(matches);
        g_ptr_array_extend_and_steal(source->files, matches);
    }
    return &source->frames.base;
}

/* Advances to this shard's next file, and returns whether there is one. Other shards' frames are
 * counted on the way, so that each frame has the seq that it has in a whole run. */
static bool find_own_file(FileSource *source) {
    GpShard shard = source->shard;
    size_t own = source->next_file +
                 (shard.index + shard.count - source->next_file % shard.count) % shard.count;
    for (; own < source->files->len && source->next_file < own; source->next_file++)
        gp_file_frames_skip(&source->frames, g_ptr_array_index(source->files, source->next_file));
    return own < source->files->len;
}

void gp_file_source_skip(GpSource *source, GHashTable *skipped) {
    ((FileSource *)source)->skipped = skipped;
}

static GpNext next_frame(GpSource *base, GpFrame *frame, GError **error) {
    FileSource *source = (FileSource *)base;
    if (gp_file_frames_remain(&source->frames))
        return gp_file_frames_next(&source->frames, frame, error);
    while (find_own_file(source)) {
        const char *path = g_ptr_array_index(source->files, source->next_file++);
        const size_t *frames = source->skipped ? g_hash_table_lookup(source->skipped, path) : NULL;
        if (frames) {
            source->frames.seq += *frames;
            continue;
        }
        /* Behind a stage with state, a result is made from all earlier inputs too. */
        uint64_t version = gp_input_version(path, NULL).id;
        source->version = source->has_state && source->version
                              ? gp_digest_number(source->version, version)
                              : version;
        return gp_file_frames_first(&source->frames, path, source->version, frame, error);
    }
    return GP_NEXT_END;
}

static bool has_next(GpSource *base) {
    const FileSource *source = (FileSource *)base;
    return gp_file_frames_has_next(base) || source->next_file < source->files->len;
}

static void close_source(GpSource *base) {
    FileSource *source = (FileSource *)base;
    gp_file_frames_clear(&source->frames);
    g_ptr_array_unref(source->files);
    g_clear_pointer(&source->skipped, g_hash_table_unref);
    g_free(source);
}

const GpSourceType gp_file_source = {
    {"file", "Reads TIFF, HDF5, Zarr, ENVI, SigMF, PNG, .npy, CSV and raw files.", options,
     sizeof(GpFileOptions)},
    .declare_layout = gp_file_declare_layout,
    .check = gp_pipe_source_check,
    .open = open_source,
    .origin = gp_file_origin,
    .next = next_frame,
    .has_next = has_next,
    .read = gp_file_frames_read,
    .read_several = gp_file_frames_read_several,
    .read_packed = gp_file_frames_read_packed,
    .read_rows = gp_file_frames_read_rows,
    .close = close_source,
};
