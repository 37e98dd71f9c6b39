/* A value is stored as a reference: its length, the address of a collection, and the number of an
 * object in that. A collection has a head with its size, and then its objects, each with a head
 * that has its number and size. Both kinds of head are 8 bytes and then the size. Heads and objects
 * are padded to 8 bytes, numbers are little-endian, and object 0 is the free space at the end. */
#include "formats/hdf5/heap.h"

#include "formats/stored.h"

enum { MOST_NUMBER_BYTES = 32, MOST_COLLECTION_BYTES = 64 << 20 };

typedef struct {
    int fd;
    hsize_t base; /* where addresses count from */
    size_t address_bytes, size_bytes;
    /* The collection that was read last. */
    uint64_t address;
    uint8_t *data;
    size_t bytes;
    bool is_cut; /* it goes on past the limit */
} Heap;

static void clear_heap(Heap *heap) {
    g_free(heap->data);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Heap, clear_heap)

static bool open_heap(Heap *heap, hid_t file) {
    g_auto(GpHid) creation = H5Fget_create_plist(file);
    void *fd = NULL;
    if (H5Fget_vfd_handle(file, H5P_DEFAULT, &fd) < 0 ||
        H5Pget_userblock(creation, &heap->base) < 0 ||
        H5Pget_sizes(creation, &heap->address_bytes, &heap->size_bytes) < 0)
        return false;
    heap->fd = *(int *)fd;
    return MAX(heap->address_bytes, heap->size_bytes) <= MOST_NUMBER_BYTES;
}

static uint64_t number_at(const uint8_t *at, size_t bytes) {
    uint64_t number = 0;
    memcpy(&number, at, MIN(bytes, sizeof number));
    return GUINT64_FROM_LE(number);
}

static size_t head_bytes(const Heap *heap) {
    return gp_round_up(8 + heap->size_bytes, 8);
}

static bool load_collection(Heap *heap, uint64_t address) {
    uint8_t head[8 + MOST_NUMBER_BYTES];
    if (heap->data && heap->address == address)
        return true;
    if (address > INT64_MAX / 2 ||
        !gp_read_at(heap->fd, head, head_bytes(heap), heap->base + address, NULL) ||
        memcmp(head, "GCOL\1", 5) != 0)
        return false;
    heap->address = address;
    heap->bytes = MIN(number_at(head + 8, heap->size_bytes), MOST_COLLECTION_BYTES);
    g_free(heap->data);
    heap->data = g_try_malloc(heap->bytes);
    bool ok =
        heap->data && gp_read_at(heap->fd, heap->data, heap->bytes, heap->base + address, NULL);
    heap->is_cut = ok && heap->bytes == MOST_COLLECTION_BYTES;
    return ok;
}

/* NULL unless the collection has that object, with just that many bytes. */
static GBytes *find_object(const Heap *heap, uint64_t number, uint64_t bytes) {
    for (size_t at = head_bytes(heap); at + head_bytes(heap) <= heap->bytes;) {
        uint64_t own = number_at(heap->data + at, 2),
                 size = number_at(heap->data + at + 8, heap->size_bytes);
        at += head_bytes(heap);
        if (own == 0 || size > heap->bytes - at)
            break;
        if (own == number)
            return size == bytes ? g_bytes_new(heap->data + at, size) : NULL;
        at += gp_round_up(size, 8);
    }
    return NULL;
}

/* A length can be damaged too, so the limit is only applied to one that its object bears out. */
GPtrArray *gp_hdf5_heap_read(hid_t object, size_t count, size_t element_bytes, size_t most_bytes,
                             bool *is_damaged) {
    g_auto(GpHid) file = H5Iget_file_id(object);
    g_auto(Heap) heap = {0};
    if (!open_heap(&heap, file))
        return NULL;
    size_t step = 4 + heap.address_bytes + 4, total = 0;
    g_auto(GpHid) type = gp_hdf5_heap_reference_type(step);
    g_autofree uint8_t *references = g_malloc0_n(count, step);
    if (!gp_hdf5_read_all(object, type, references)) {
        *is_damaged |= H5Iget_type(object) == H5I_ATTR; /* a dataset may only lack its filter */
        return NULL;
    }
    g_autoptr(GPtrArray) values = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (const uint8_t *at = references; values->len < count; at += step) {
        uint64_t bytes = number_at(at, 4) * element_bytes;
        GBytes *value = bytes == 0 ? g_bytes_new("", 0)
                        : load_collection(&heap, number_at(at + 4, heap.address_bytes))
                            ? find_object(&heap, number_at(at + step - 4, 4), bytes)
                            : NULL;
        if (!value) {
            *is_damaged |= !heap.is_cut;
            return NULL;
        }
        g_ptr_array_add(values, value);
        if ((total += bytes) > most_bytes)
            return NULL;
    }
    return g_steal_pointer(&values);
}
