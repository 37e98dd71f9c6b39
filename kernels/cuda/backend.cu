// CUDA devices, memory, streams and events, and the module's one exported symbol.
#include "kernels/cuda/cuda.cuh"

extern "C" {
#include "kernels/device.h"
}

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name)
#define nvtxRangePop()
#endif

extern "C" const GpBackend gp_cuda_module;

// An operation's own file defines these. A definition of another type fails the module's link.
#define CUDA_DECLARE(type, name) type cuda_##name;
GP_OPERATIONS(CUDA_DECLARE)

bool cuda_check(cudaError_t status, const char *action, GError **error) {
    if (status == cudaSuccess)
        return true;
    cudaGetLastError(); // or the next launch would report it again
    GpErrorCode code = status == cudaErrorMemoryAllocation ? GP_ERROR_MEMORY : GP_ERROR_DEVICE;
    return gp_fail(error, code, "CUDA cannot %s: %s", action, cudaGetErrorString(status));
}

// An integrated GPU, such as a Jetson's, allocates from the host's memory. CUDA counts the page
// cache as used there, although Linux gives it up on demand, so the host's own figure counts too.
static bool measure_free_bytes(const char *action, size_t *bytes, GError **error) {
    size_t total = 0;
    int index = 0, is_integrated = 0;
    if (!cuda_check(cudaMemGetInfo(bytes, &total), action, error) ||
        !cuda_check(cudaGetDevice(&index), action, error) ||
        !cuda_check(cudaDeviceGetAttribute(&is_integrated, cudaDevAttrIntegrated, index), action,
                    error))
        return false;
    if (is_integrated)
        *bytes = std::max(*bytes, std::min(gp_host_free_bytes(), total));
    return true;
}

bool cuda_still_works(const char *action, size_t *free_bytes, GError **error) {
    cudaGetLastError();
    return measure_free_bytes(action, free_bytes, error);
}

// The driver knows only the card's own limit, so a lower one is enforced here. It then refuses
// any launch that asks for more than was allowed.
bool cuda_allow_shared_bytes(const GpDevice *device, const void *kernel, size_t bytes,
                             GError **error) {
    const char *action = "set a kernel's shared memory";
    cudaFuncAttributes attributes;
    if (!cuda_check(cudaFuncGetAttributes(&attributes, kernel), action, error))
        return false;
    size_t needed = attributes.sharedSizeBytes + bytes,
           most = cuda_device(device)->max_shared_bytes;
    if (needed > most)
        return gp_fail(error, GP_ERROR_DEVICE, "CUDA cannot %s: it needs %zu bytes, of at most %zu",
                       action, needed, most);
    return cuda_check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(bytes)),
        action, error);
}

namespace {

// Freeing has no caller to fail. After a device error it only repeats what was reported.
void check_cleanup(cudaError_t status, const char *action) {
    g_autoptr(GError) error = nullptr;
    if (!cuda_check(status, action, &error))
        g_debug("%s", error->message);
}

__global__ void probe() {}

bool count_devices(int *devices, GError **error) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
        return gp_fail(error, GP_ERROR_DEVICE, "no NVIDIA driver is installed");
    return cuda_check(cudaGetDeviceCount(devices), "find a GPU", error);
}

bool bind_thread(GpDevice *device, GError **error) {
    return cuda_check(cudaSetDevice(cuda_device(device)->index), "use the GPU", error);
}

// GPIPE_CUDA_SHARED_KB lowers a block's shared memory, so that a large card takes the paths of a
// small one. Any kernel may use 48 KiB without asking, so the limit cannot be lower than that.
bool limit_shared_bytes(size_t *bytes, GError **error) {
    const char *text = g_getenv("GPIPE_CUDA_SHARED_KB");
    guint64 kib = 0;
    if (!text || !*text)
        return true;
    if (!g_ascii_string_to_unsigned(text, 10, 48, INT32_MAX, &kib, nullptr))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "GPIPE_CUDA_SHARED_KB is '%s'; give a whole number from 48 up", text);
    *bytes = std::min<size_t>(*bytes, kib << 10);
    return true;
}

// Also says where the code that runs, or its shared memory, is not the card's own.
void describe(CudaDevice *device, const cudaDeviceProp &card, int code_version) {
    g_autoptr(GString) text = g_string_new(card.name);
    g_string_append_printf(text, ", sm_%d%d", card.major, card.minor);
    if (code_version != card.major * 10 + card.minor)
        g_string_append_printf(text, ", code for sm_%d", code_version);
    if (device->max_shared_bytes != card.sharedMemPerBlockOptin)
        g_string_append_printf(text, ", %zu KiB of shared memory", device->max_shared_bytes >> 10);
    g_strlcpy(device->base.description, text->str, sizeof device->base.description);
}

GpDevice *open_device(int index, GError **error) {
    int devices = 0;
    if (!count_devices(&devices, error))
        return nullptr;
    if (index >= devices) {
        gp_set_error(error, GP_ERROR_DEVICE, "there is no cuda:%d; the last GPU is cuda:%d", index,
                     devices - 1);
        return nullptr;
    }
    cudaDeviceProp card;
    cudaFuncAttributes attributes;
    if (!cuda_check(cudaGetDeviceProperties(&card, index), "describe the GPU", error) ||
        !cuda_check(cudaSetDevice(index), "use the GPU", error) ||
        !cuda_check(cudaFuncGetAttributes(&attributes, probe), "run this build on the GPU", error))
        return nullptr;
    size_t shared_bytes = card.sharedMemPerBlockOptin;
    if (!limit_shared_bytes(&shared_bytes, error))
        return nullptr;
    auto *device = g_new0(CudaDevice, 1);
    device->base.backend = &gp_cuda_module;
    g_snprintf(device->base.name, sizeof device->base.name, "cuda:%d", index);
    device->base.direct_taps = 143;
    device->base.architecture = card.major * 10 + card.minor;
    device->base.reads_pinned_memory = card.canUseHostPointerForRegisteredMem;
    device->base.input_alignment = GP_ALIGNMENT;
    device->base.sharing_unit = cuda_sharing_unit(index);
    for (size_t i = 0; i < sizeof card.uuid.bytes; i++)
        g_snprintf(device->base.uuid + 2 * i, 3, "%02x", uint8_t(card.uuid.bytes[i]));
    device->index = index;
    device->multiprocessors = card.multiProcessorCount;
    device->max_shared_bytes = shared_bytes;
    describe(device, card, attributes.ptxVersion);
    return &device->base;
}

void close_device(GpDevice *device) {
    g_free(device);
}

bool free_bytes(GpDevice *, size_t *bytes, GError **error) {
    return measure_free_bytes("measure free memory", bytes, error);
}

void *allocate(GpDevice *, size_t bytes, GError **error) {
    void *memory = nullptr;
    return cuda_check(cudaMalloc(&memory, bytes), "allocate device memory", error) ? memory
                                                                                   : nullptr;
}

void release(GpDevice *, void *memory, size_t) {
    check_cleanup(cudaFree(memory), "free device memory");
}

bool pin(GpDevice *, void *host, size_t bytes, GError **error) {
    cudaError_t status = cudaHostRegister(host, bytes, cudaHostRegisterPortable);
    size_t available = 0;
    return status == cudaSuccess ||
           (cuda_still_works("pin host memory", &available, error) &&
            gp_fail(error, GP_ERROR_MEMORY, "CUDA cannot pin host memory: %s",
                    cudaGetErrorString(status)));
}

void unpin(GpDevice *, void *host) {
    check_cleanup(cudaHostUnregister(host), "unpin host memory");
}

// A copy from pageable memory can return before it has arrived, hence the wait.
bool store(GpDevice *, void *memory, const void *host, size_t bytes, GError **error) {
    return cuda_check(
               cudaMemcpyAsync(memory, host, bytes, cudaMemcpyHostToDevice, cudaStreamPerThread),
               "upload", error) &&
           cuda_check(cudaStreamSynchronize(cudaStreamPerThread), "upload", error);
}

GpStream *new_stream(GpDevice *device, GError **error) {
    cudaStream_t handle;
    if (!cuda_check(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), "create a stream",
                    error))
        return nullptr;
    return &(new CudaStream{{device}, handle, handle, nullptr})->base;
}

void free_stream(GpStream *stream) {
    auto *self = reinterpret_cast<CudaStream *>(stream);
    check_cleanup(cudaStreamDestroy(self->own), "destroy a stream");
    if (self->left)
        check_cleanup(cudaEventDestroy(self->left), "destroy an event");
    delete self;
}

bool finish(GpStream *stream, GError **error) {
    return cuda_check(cudaStreamSynchronize(cuda_handle(stream)), "finish its work", error);
}

const cudaMemcpyKind COPY_KINDS[] = {cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
                                     cudaMemcpyDeviceToDevice};

bool copy(GpStream *stream, void *to, const void *from, size_t bytes, GpDirection direction,
          GError **error) {
    return bytes == 0 ||
           cuda_check(cudaMemcpyAsync(to, from, bytes, COPY_KINDS[direction], cuda_handle(stream)),
                      "copy", error);
}

bool copy_rows(GpStream *stream, GpRows to, GpRows from, size_t row_bytes, size_t rows,
               GpDirection direction, GError **error) {
    return cuda_check(cudaMemcpy2DAsync(to.data, to.stride, from.data, from.stride, row_bytes, rows,
                                        COPY_KINDS[direction], cuda_handle(stream)),
                      "copy", error);
}

cudaEvent_t event_handle(GpEvent *event) {
    return reinterpret_cast<cudaEvent_t>(event);
}

GpEvent *new_event(GpDevice *, GError **error) {
    cudaEvent_t event;
    bool ok = cuda_check(cudaEventCreate(&event), "create an event", error);
    return ok ? reinterpret_cast<GpEvent *>(event) : nullptr;
}

void free_event(GpEvent *event) {
    check_cleanup(cudaEventDestroy(event_handle(event)), "destroy an event");
}

bool record(GpStream *stream, GpEvent *event, GError **error) {
    return cuda_check(cudaEventRecord(event_handle(event), cuda_handle(stream)), "record an event",
                      error);
}

bool wait(GpStream *stream, GpEvent *event, GError **error) {
    return cuda_check(cudaStreamWaitEvent(cuda_handle(stream), event_handle(event)),
                      "wait for an event", error);
}

bool elapsed_ms(GpEvent *start, GpEvent *end, double *ms, GError **error) {
    float elapsed = 0;
    cudaError_t status = cudaEventElapsedTime(&elapsed, event_handle(start), event_handle(end));
    *ms = elapsed;
    return cuda_check(status, "time an event", error);
}

// A graph's parts are shared out among this many chains, which run side by side.
constexpr int CHAINS = 4;

// Each chain forks from `origin`, which is capturing, and joins it again.
bool capture_chains(GpStream *origin, int parts, GpEnqueuePart *enqueue, void *data,
                    std::vector<GpStream *> &chains, GpEvent *event, GError **error) {
    if (!record(origin, event, error))
        return false;
    for (GpStream *chain : chains)
        if (!wait(chain, event, error))
            return false;
    bool ok = true;
    for (int part = 0; ok && part < parts; part++)
        ok = enqueue(data, part, chains[part % chains.size()], error);
    for (GpStream *chain : chains)
        ok = record(chain, event, ok ? error : nullptr) &&
             wait(origin, event, ok ? error : nullptr) && ok;
    return ok;
}

// The capture has streams of its own, so that a failure cannot spoil the caller's.
GpReplay *capture(GpStream *stream, int parts, GpEnqueuePart *enqueue, void *data, GError **error) {
    const char *action = "capture a graph";
    GpEvent *event = new_event(stream->device, error);
    GpStream *origin = event ? new_stream(stream->device, error) : nullptr;
    std::vector<GpStream *> chains;
    bool ok = origin;
    while (ok && chains.size() < CHAINS)
        if (GpStream *chain = new_stream(stream->device, error); (ok = chain))
            chains.push_back(chain);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    if (ok &&
        cuda_check(cudaStreamBeginCapture(cuda_handle(origin), cudaStreamCaptureModeThreadLocal),
                   action, error)) {
        ok = capture_chains(origin, parts, enqueue, data, chains, event, error);
        if (!cuda_check(cudaStreamEndCapture(cuda_handle(origin), &graph), action,
                        ok ? error : nullptr) ||
            !ok || !cuda_check(cudaGraphInstantiateWithFlags(&runnable, graph, 0), action, error))
            runnable = nullptr;
    }
    if (graph)
        check_cleanup(cudaGraphDestroy(graph), "destroy a graph");
    std::for_each(chains.begin(), chains.end(), free_stream);
    if (origin)
        free_stream(origin);
    if (event)
        free_event(event);
    return reinterpret_cast<GpReplay *>(runnable);
}

bool replay(GpStream *stream, GpReplay *replay, GError **error) {
    return cuda_check(
        cudaGraphLaunch(reinterpret_cast<cudaGraphExec_t>(replay), cuda_handle(stream)),
        "launch a graph", error);
}

void free_replay(GpReplay *replay) {
    check_cleanup(cudaGraphExecDestroy(reinterpret_cast<cudaGraphExec_t>(replay)),
                  "destroy a graph");
}

void begin_range([[maybe_unused]] const char *name) {
    nvtxRangePushA(name);
}

void end_range() {
    nvtxRangePop();
}

} // namespace

#define CUDA_MEMBER(type, name) .name = cuda_##name,

const GpBackend gp_cuda_module = {.build_hash = gp_build_hash,
                                  .count = count_devices,
                                  .open = open_device,
                                  .close = close_device,
                                  .bind = bind_thread,
                                  .free_bytes = free_bytes,
                                  .allocate = allocate,
                                  .release = release,
                                  .pin = pin,
                                  .unpin = unpin,
                                  .store = store,
                                  .new_stream = new_stream,
                                  .free_stream = free_stream,
                                  .finish = finish,
                                  .copy = copy,
                                  .copy_rows = copy_rows,
                                  .capture = capture,
                                  .replay = replay,
                                  .free_replay = free_replay,
                                  .new_event = new_event,
                                  .free_event = free_event,
                                  .record = record,
                                  .wait = wait,
                                  .elapsed_ms = elapsed_ms,
                                  .begin_range = begin_range,
                                  .end_range = end_range,
                                  GP_OPERATIONS(CUDA_MEMBER)};
