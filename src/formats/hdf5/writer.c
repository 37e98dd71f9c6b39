/* Writes HDF5 as NeXus: the frames are the signal of an NXdata group. A file that is to grow is
 * written with SWMR, whose order of writes keeps it readable at every moment. */
#include "formats/chunked/series_writer.h"
#include "formats/hdf5/library.h"
#include "formats/units.h"
#include "formats/write/container_output.h"
#include "frame/tags.h"
#include "frame/values.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static const char USUAL_MEMBER[] = "entry/data/data";

typedef struct {
    GpSeriesWriter base;
    char *member, *log_group;
    hid_t file, datasets[1 + GP_LOG_ARRAYS]; /* 0 until they are made */
    size_t extents[1 + GP_LOG_ARRAYS];       /* their lengths as the library knows them */
    int library_fd;
    /* The library tells files apart by their inodes, so this keeps that of the file which it was
     * first given from being used again. */
    int first_fd;
    bool is_settled; /* all that was written has been published */
} Hdf5Writer;

static bool fail(const Hdf5Writer *self, GError **error) {
    gp_hdf5_set_error(error, "write");
    g_prefix_error(error, "%s: ", self->base.base.output.path);
    return false;
}

/* The library can only create a file that has a name. So it gets a hidden one, and then the
 * output's descriptor is put in the place of its own. */
static bool create_file(Hdf5Writer *self, GError **error) {
    GpOutput *output = &self->base.base.output;
    g_autofree char *hidden = gp_temporary_name(output->path);
    g_auto(GpHid) access = gp_hdf5_file_access(), creation = H5Pcreate(H5P_FILE_CREATE);
    (void)H5Pset_obj_track_times(creation, false);
    if (self->base.base.settings.grows)
        (void)H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    void *handle = NULL;
    self->file = H5Fcreate(hidden, H5F_ACC_EXCL, creation, access);
    bool ok = (self->file >= 0 && H5Fget_vfd_handle(self->file, H5P_DEFAULT, &handle) >= 0) ||
              fail(self, error);
    (void)unlink(hidden);
    if (!ok)
        return false;
    self->library_fd = *(int *)handle;
    self->first_fd = fcntl(self->library_fd, F_DUPFD_CLOEXEC, 1);
    char start[4096];
    ssize_t bytes = self->first_fd < 0 ? -1 : pread(self->first_fd, start, sizeof start, 0);
    return ((bytes >= 0 && dup3(output->fd, self->library_fd, O_CLOEXEC) >= 0) ||
            gp_fail_errno(error, "write", output->path)) &&
           gp_output_write_at(output, start, (size_t)bytes, 0, error);
}

/* One text if `count` is 0, and otherwise a list. */
static bool set_texts(hid_t object, const char *name, const char *const *texts, size_t count) {
    g_auto(GpHid) type = H5Tcopy(H5T_C_S1),
                  space =
                      count ? H5Screate_simple(1, &(hsize_t){count}, NULL) : H5Screate(H5S_SCALAR);
    if (H5Tset_size(type, H5T_VARIABLE) < 0 || H5Tset_cset(type, H5T_CSET_UTF8) < 0)
        return false;
    g_auto(GpHid) attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    return H5Awrite(attribute, type, texts) >= 0;
}

static bool set_text(hid_t object, const char *name, const char *text) {
    return set_texts(object, name, &text, 0);
}

static bool set_list(hid_t object, const char *name, const json_t *list) {
    enum { MOST_TEXTS = 4000 }; /* an attribute holds 64 KiB */
    size_t count = json_array_size(list);
    g_autofree const char **texts = g_new(const char *, count);
    for (size_t i = 0; i < count; i++)
        texts[i] = gp_json_text_at(list, i);
    return count == 0 || count > MOST_TEXTS || set_texts(object, name, texts, count);
}

/* Without times, the same frames give the same bytes. */
static hid_t timeless(hid_t class) {
    hid_t creation = H5Pcreate(class);
    (void)H5Pset_obj_track_times(creation, false);
    return creation;
}

static hid_t create_group(hid_t file, const char *path, const char *class) {
    g_auto(GpHid) creation = timeless(H5P_GROUP_CREATE),
                  group = H5Gcreate2(file, path, H5P_DEFAULT, creation, H5P_DEFAULT);
    return group >= 0 && set_text(group, "NX_class", class) ? gp_hid_steal(&group)
                                                            : H5I_INVALID_HID;
}

/* Each group on the way names the next as its default, and the last names the signal. */
static bool create_groups(const Hdf5Writer *self) {
    g_auto(GStrv) names = g_strsplit(self->member, "/", -1);
    g_auto(GpHid) group = H5Gopen2(self->file, "/", H5P_DEFAULT);
    for (char **name = names; group >= 0 && name[1]; name++) {
        g_auto(GpHid) parent = group;
        group = set_text(parent, "default", *name) ? create_group(parent, *name,
                                                                  !name[2]        ? "NXdata"
                                                                  : name == names ? "NXentry"
                                                                                  : "NXprocess")
                                                   : H5I_INVALID_HID;
    }
    g_auto(GpHid) log = create_group(self->file, self->log_group, "NXcollection");
    return log >= 0 && set_text(group, "signal", names[g_strv_length(names) - 1]);
}

static bool write_coordinates(hid_t group, const char *name, size_t count, GpMeasure step) {
    g_autofree double *values = g_new(double, count);
    for (size_t i = 0; i < count; i++)
        values[i] = (double)i * step.value;
    g_auto(GpHid)
        space = H5Screate_simple(1, &(hsize_t){count}, NULL),
        creation = timeless(H5P_DATASET_CREATE),
        list = H5Dcreate2(group, name, H5T_IEEE_F64LE, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    return H5Dwrite(list, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0 &&
           set_text(list, "units", step.symbol);
}

static bool describe_frames(const Hdf5Writer *self, hid_t dataset) {
    enum { MOST_COORDINATES = 1 << 20 };
    const GpSeriesWriter *writer = &self->base;
    const GpFileLayout *array = &writer->data.layout;
    const json_t *tags = gp_frame_tags(&writer->first);
    const char *labels[GP_MAX_FILE_AXES], *axes[GP_MAX_FILE_AXES];
    char names[GP_MAX_FILE_AXES][2];
    g_autofree char *parent = g_path_get_dirname(self->member);
    g_auto(GpHid) group = H5Gopen2(self->file, parent, H5P_DEFAULT);
    for (int i = 0; i < array->rank; i++) {
        GpMeasure step = gp_pixel_size(tags, array->axes[i]);
        labels[i] = gp_series_axis_name(writer, i, names[i]);
        bool has_list = i > 0 && step.symbol && array->shape[i] <= MOST_COORDINATES &&
                        H5Lexists(group, labels[i], H5P_DEFAULT) == 0;
        axes[i] = has_list ? labels[i] : ".";
        if (has_list && !write_coordinates(group, labels[i], array->shape[i], step))
            return false;
    }
    g_autoptr(json_t) record = gp_series_record(writer, self->log_group);
    g_autofree char *text = json_dumps(record, 0);
    const char *unit = gp_json_text_at(json_object_get(tags, "band_units"), 0);
    return set_texts(group, "axes", axes, (size_t)array->rank) &&
           set_texts(dataset, "DIMENSION_LABELS", labels, (size_t)array->rank) &&
           set_text(dataset, "gpipe", text) &&
           set_list(dataset, "columns", json_object_get(tags, "columns")) &&
           set_list(dataset, "channel_names", json_object_get(tags, "band_names")) &&
           (!*unit || json_object_get(tags, "band_scales") || set_text(dataset, "units", unit));
}

static size_t index_of(const GpSeriesWriter *writer, const GpNewArray *array) {
    return array->name ? 1 + (size_t)(array - writer->log) : 0;
}

static bool create_array(GpSeriesWriter *writer, GpNewArray *array, GError **error) {
    Hdf5Writer *self = (Hdf5Writer *)writer;
    const GpFileLayout *layout = &array->layout;
    hsize_t shape[GP_MAX_FILE_AXES], most[GP_MAX_FILE_AXES], chunk[GP_MAX_FILE_AXES];
    size_t bytes = gp_dtype_size(layout->dtype);
    for (int axis = 0; axis < layout->rank; axis++) {
        shape[axis] = axis ? layout->shape[axis] : 0;
        most[axis] = axis ? layout->shape[axis] : H5S_UNLIMITED;
        bytes *= chunk[axis] = array->chunk_shape[axis];
    }
    double fill = array->name ? 0 : gp_series_fill_value(writer);
    g_auto(GpHid) space = H5Screate_simple(layout->rank, shape, most),
                  type = gp_hdf5_type(layout->dtype), creation = timeless(H5P_DATASET_CREATE);
    bool ok = H5Pset_chunk(creation, layout->rank, chunk) >= 0 &&
              (fill == 0 || H5Pset_fill_value(creation, H5T_NATIVE_DOUBLE, &fill) >= 0);
    for (int i = 0; ok && i < array->codecs.count; i++)
        ok = gp_hdf5_add_filter(creation, &array->codecs.at[i], bytes);
    g_autofree char *path = array->name ? g_build_path("/", self->log_group, array->name, NULL)
                                        : g_strdup(self->member);
    hid_t *dataset = &self->datasets[index_of(writer, array)];
    return (ok &&
            (*dataset = H5Dcreate2(self->file, path, type, space, H5P_DEFAULT, creation,
                                   H5P_DEFAULT)) >= 0 &&
            (array->name || describe_frames(self, *dataset))) ||
           fail(self, error);
}

static bool extend(Hdf5Writer *self, const GpNewArray *array) {
    size_t index = index_of(&self->base, array);
    hsize_t shape[GP_MAX_FILE_AXES];
    for (int axis = 0; axis < array->layout.rank; axis++)
        shape[axis] = array->layout.shape[axis];
    bool is_longer = self->extents[index] != array->layout.shape[0];
    self->extents[index] = array->layout.shape[0];
    return !is_longer || H5Dset_extent(self->datasets[index], shape) >= 0;
}

static bool store_chunk(GpSeriesWriter *writer, GpNewArray *array, const GpBox *chunk,
                        GpBytes stored, GError **error) {
    Hdf5Writer *self = (Hdf5Writer *)writer;
    hsize_t start[GP_MAX_FILE_AXES];
    for (int axis = 0; axis < chunk->rank; axis++)
        start[axis] = chunk->start[axis];
    return (extend(self, array) &&
            H5Dwrite_chunk(self->datasets[index_of(writer, array)], H5P_DEFAULT, 0, start,
                           stored.bytes, stored.data) >= 0) ||
           fail(self, error);
}

static bool publish_array(GpSeriesWriter *writer, GpNewArray *array, GError **error) {
    Hdf5Writer *self = (Hdf5Writer *)writer;
    return !writer->base.output.is_named ||
           H5Dflush(self->datasets[index_of(writer, array)]) >= 0 || fail(self, error);
}

static GpCodecs codecs_for(GpCompression compression, size_t element_bytes) {
    GpCodecs codecs = {0};
    if (element_bytes > 1 && (compression == GP_DEFLATE || compression == GP_ZSTD))
        codecs.at[codecs.count++] =
            (GpCodec){.kind = GP_CODEC_SHUFFLE, .element_bytes = element_bytes};
    GpCodecKind kind = compression == GP_DEFLATE ? GP_CODEC_ZLIB
                       : compression == GP_ZSTD  ? GP_CODEC_ZSTD
                       : compression == GP_BLOSC ? GP_CODEC_BLOSC
                                                 : GP_CODEC_BITSHUFFLE_LZ4;
    codecs.at[codecs.count++] = (GpCodec){.kind = kind, .element_bytes = element_bytes};
    return codecs;
}

static bool write_hdf5(GpWriter *writer, const GpFrame *frame, GError **error) {
    static const GpSeriesFormat format = {.codecs = codecs_for,
                                          .create = create_array,
                                          .store = store_chunk,
                                          .publish = publish_array};
    Hdf5Writer *self = (Hdf5Writer *)writer;
    gp_hdf5_enter();
    self->is_settled = false;
    if (!self->member) {
        if (!(self->member = gp_container_member(writer, USUAL_MEMBER, error)))
            return false;
        self->log_group = strcmp(self->member, USUAL_MEMBER) == 0
                              ? g_strdup("/entry/frames")
                              : g_strconcat("/", self->member, "_frames", NULL);
        if (!create_file(self, error) || !(create_groups(self) || fail(self, error)))
            return false;
    }
    return gp_series_write(writer, &format, frame, error);
}

static bool publish_hdf5(GpWriter *writer, bool sync, GError **error) {
    Hdf5Writer *self = (Hdf5Writer *)writer;
    gp_hdf5_enter();
    self->is_settled = gp_series_publish(writer, error) &&
                       (H5Fflush(self->file, H5F_SCOPE_LOCAL) >= 0 || fail(self, error)) &&
                       gp_output_flush(&writer->output, sync, error);
    return self->is_settled;
}

static bool close_file(Hdf5Writer *self) {
    for (size_t i = 0; i < G_N_ELEMENTS(self->datasets); i++)
        gp_hid_clear(&self->datasets[i]);
    return self->file <= 0 || H5Fclose(gp_hid_steal(&self->file)) >= 0;
}

static bool commit_hdf5(GpWriter *writer, GpIfExists if_exists, bool sync, GError **error) {
    Hdf5Writer *self = (Hdf5Writer *)writer;
    return publish_hdf5(writer, false, error) &&
           ((writer->settings.grows ? H5Fstart_swmr_write(self->file) >= 0 : close_file(self)) ||
            fail(self, error)) &&
           gp_output_commit(&writer->output, if_exists, sync, error);
}

/* After a failure the library's last writes go to memory. The file then stays as it was last
 * published, and closing cannot fail for a full disk. */
static void close_hdf5(GpWriter *writer) {
    Hdf5Writer *self = (Hdf5Writer *)writer;
    if (self->file > 0) {
        int nowhere =
            self->is_settled || self->first_fd <= 0 ? -1 : memfd_create("gpipe", MFD_CLOEXEC);
        if (nowhere >= 0) {
            (void)dup3(nowhere, self->library_fd, O_CLOEXEC);
            close(nowhere);
        }
        gp_hdf5_enter();
        if (!close_file(self))
            gp_hdf5_set_error(NULL, "close it");
    }
    if (self->first_fd > 0)
        close(self->first_fd);
    gp_series_writer_close(writer);
    g_free(self->member);
    g_free(self->log_group);
}

const GpWriterType gp_hdf5_writer = {.extensions = {".h5", ".hdf5", ".nxs"},
                                     .size = sizeof(Hdf5Writer),
                                     .appends = true,
                                     .has_members = true,
                                     .holds = GP_HOLDS_ALL,
                                     .compressions = 1U << GP_DEFLATE | 1U << GP_ZSTD |
                                                     1U << GP_BLOSC | 1U << GP_BSLZ4,
                                     .accepts = gp_series_accepts,
                                     .admits = gp_series_admits,
                                     .write = write_hdf5,
                                     .commit = commit_hdf5,
                                     .publish = publish_hdf5,
                                     .close = close_hdf5,
                                     .records_for = gp_frames_read_back,
                                     .count_records = gp_count_frames};
